"""The front door: from what the user asked to a request that can run."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.config import approvals, settings
from tfx_plugin.config.text import MAX_BYTES
from tfx_plugin.git.workspace import find_root
from tfx_plugin.routing.candidates import lane_name
from tfx_plugin.routing.choice import Choice
from tfx_plugin.routing.intent import find_intent
from tfx_plugin.routing.table import Role, table
from tfx_plugin.runs import environment
from tfx_plugin.runs.records import Check, Request
from tfx_plugin.runs.roster import Roster
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.words import Access

MAX_NESTING = 2


@dataclass(frozen=True)
class Asked:
    """The task and its flags, as given."""

    task: str
    cli: str = "auto"
    role: str | None = None
    check: str | None = None
    access: Access | None = None
    retry: str = "1"
    skill: str | None = None
    context: str = ""
    notices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Plan:
    request: Request
    root: Path
    roster: Roster
    choice: Choice
    role_reason: str
    notices: tuple[str, ...]


def plan(asked: Asked, cwd: Path, *, approve: Callable[[str], bool] = lambda _: False) -> Plan:
    """`approve` may ask the user about a command from the project's file that they have not yet approved."""
    refuse_deep_nesting()
    root = find_root(cwd)
    roster = Roster(settings.load(root))
    role, role_reason = _role(asked)
    access = _access(role, role_reason, asked.access)
    lane = _named_lane(asked, roster)
    skill = _skill(asked.skill, root)
    require_sendable(asked.task, skill, asked.context)
    choice = roster.pick(role.name, lane)
    check, check_notices = _check(asked.check, access, cwd, root, roster.settings.project_check, approve)
    request = Request("quick", asked.task, str(cwd), role.name, access, lane, check, asked.retry, skill, asked.context)
    notices = (*asked.notices, *roster.settings.warnings, *choice.notices, *check_notices)
    return Plan(request, root, roster, choice, role_reason, notices)


def refuse_deep_nesting() -> None:
    if len(jobs := environment.lineage()) >= MAX_NESTING:
        message = f"this is already a worker's worker (jobs {', '.join(jobs)}), and triflux nests no deeper"
        raise TfxError(message, fix="do the task yourself")


def require_sendable(task: str, *material: str) -> None:
    if not task.strip():
        raise Misuse("the task is empty", fix='say what to do, as in: tfx auto "fix the failing test"')
    try:
        size = sum(len(text.encode()) for text in (task, *material))
    except UnicodeEncodeError:
        raise Misuse("the task is not UTF-8 text", fix="pass it as UTF-8") from None
    if size > MAX_BYTES:
        raise Misuse(
            "the task, its context and its skill are over 1 MB",
            fix="put long material in a file, and name it",
        )


def _role(asked: Asked) -> tuple[Role, str]:
    if asked.role and asked.role.lower() not in table().lane_roles:
        return table().role(asked.role.lower()), "named by --role"
    if intent := find_intent(asked.task):
        return intent.role, f"the request says '{intent.verb}'"
    return table().role(table().default_role), "the default, as no verb in the request asks for another"


def _access(role: Role, role_reason: str, wanted: Access | None) -> Access:
    if role.access == "read" and wanted not in (None, "read"):
        raise Misuse(
            f"--access {wanted} does not go with the read-only role {role.name} ({role_reason})",
            fix=f"drop --access, or pass --role {table().default_role}",
        )
    return wanted or role.access


def _named_lane(asked: Asked, roster: Roster) -> str | None:
    if asked.cli.lower() != "auto":
        return lane_name(asked.cli, roster.settings)
    return table().lane_roles.get((asked.role or "").lower())


def _skill(name: str | None, root: Path) -> str:
    if not name:
        return ""
    from tfx_plugin.config.skill_files import read_skill

    return read_skill(name, root)


def _check(
    given: str | None,
    access: Access,
    cwd: Path,
    root: Path,
    projects: str | None,
    approve: Callable[[str], bool],
) -> tuple[Check | None, list[str]]:
    if given is not None:
        if not given.strip() or "\0" in given:
            raise Misuse("--check is not a command", fix="give the command that proves the work, or drop the flag")
        return Check(given, str(cwd)), []
    if projects is None or access == "read":
        return None, []
    if not approvals.is_approved(root, projects):
        if not approve(projects):
            return None, [f"the project's check `{projects}` did not run: approve it once with `tfx approve`"]
        approvals.approve(root, projects)
    return Check(projects, str(root)), []
