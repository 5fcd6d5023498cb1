"""Who is in a team or a race, settled and checked before anything is paid for."""

from pathlib import Path

from tfx_plugin.config.settings import Settings
from tfx_plugin.flows.intake.asked import Asked
from tfx_plugin.flows.intake.requests import Approve, is_allowed, require_sendable
from tfx_plugin.git.command import git, is_repository
from tfx_plugin.git.commits import require_merging
from tfx_plugin.routing.choice import Obstacle, lane_name, usable
from tfx_plugin.routing.intent import find_intent
from tfx_plugin.routing.roles import role_table
from tfx_plugin.runs.records import Fleet, Subtask, Team
from tfx_plugin.runs.roster import Roster
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.text import one_line


def staff(
    asked: Asked, role: str, root: Path, roster: Roster, approve: Approve, *, writes: bool
) -> tuple[Team, list[str]]:
    """The team, and what to tell the user about it."""
    if not is_repository(root):
        raise Misuse(f"worktrees need a git repository, and {root} is none", fix="run `git init` there")
    require_merging(root)
    settings = roster.settings
    lanes = list(dict.fromkeys(lane_name(name.strip(), settings) for name in asked.agents.split(",") if name.strip()))
    assigned = [_assignment(number, text, asked, roster) for number, text in enumerate(asked.assign, start=1)]
    for lane in [*lanes, *(task.lane for task in assigned)]:
        roster.pick(role, lane)
    notices = []
    if asked.race and not lanes:
        passed: list[Obstacle] = []
        lanes = [candidate.lane for candidate in usable(roster.options(role), roster, passed, named=False)]
        notices = [f"{obstacle.reason}, so it does not race" for obstacle in passed if not obstacle.expected]
    setup = approved_setup(root, settings, approve) if writes else None
    if asked.on_fleet:  # Nothing runs in the worktrees here.
        return Team(asked.parallel, lanes, assigned), notices
    return Team(asked.parallel, lanes, assigned, list(settings.worktree_copy), setup), notices


def charter(asked: Asked, root: Path, settings: Settings, approve: Approve, *, writes: bool) -> tuple[Fleet, list[str]]:
    """How the work gets to the fleet, and what to tell the user about it."""
    from tfx_plugin.fleet.depot import reachable

    if not is_repository(root):
        raise Misuse(f"code goes to the fleet by git, and {root} is no repository", fix="run `git init` there")
    require_merging(root)
    if git(root, "rev-parse", "--is-shallow-repository").strip() == b"true":
        raise Misuse("git cannot send a shallow clone to the fleet", fix="run `git fetch --unshallow`")
    remote = reachable(asked.fleet_remote or settings.fleet.remote)
    stays = [*settings.worktree_copy, *["submodules"] * (root / ".gitmodules").exists()]
    notices = [f"the fleet does not get {', '.join(stays)}; the worktree setup can provide that"] if stays else []
    return Fleet(remote, approved_setup(root, settings, approve) if writes else None), notices


def approved_setup(root: Path, settings: Settings, approve: Approve) -> str | None:
    setup = settings.worktree_setup
    if setup and not is_allowed(root, setup, approve):
        raise Misuse(f"the project's worktree setup `{setup}` is not approved", fix="read it, then run `tfx approve`")
    return setup


def _assignment(number: int, text: str, asked: Asked, roster: Roster) -> Subtask:
    """`cli:prompt:role`. What follows the last colon is the role only if it names one."""
    cli, colon, prompt = text.partition(":")
    if not colon:
        raise Misuse(f"--assign '{one_line(text, 40)}' names no CLI", fix="write it as 'codex:the task:executor'")
    before, _, last = prompt.rpartition(":")
    if last.strip().lower() in role_table().roles and before:
        prompt, role = before, last.strip().lower()
    else:
        role = asked.role or (intent.role.name if (intent := find_intent(prompt)) else role_table().default_role)
    require_sendable(prompt)
    lane = None if cli.strip().lower() == "auto" else lane_name(cli.strip(), roster.settings)
    return Subtask(f"worker-{number}", one_line(prompt, 72), prompt, role_table().role(role.lower()).name, lane)
