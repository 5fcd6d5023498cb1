"""Opening a transaction, and giving one up."""

import re
from pathlib import Path

from tfx_plugin.config import settings
from tfx_plugin.flows.intake.requests import given_check, is_allowed, require_sendable
from tfx_plugin.flows.tx import checkout, github, openspec, remote
from tfx_plugin.flows.tx.record import Transaction
from tfx_plugin.flows.work.proof import suggest_check
from tfx_plugin.git import commits
from tfx_plugin.git.command import GitFailed, as_text, git
from tfx_plugin.state.errors import Misuse

_SLUG = re.compile(r"(?!archive$)(?=.{1,60}$)[a-z0-9]+(-[a-z0-9]+)*")
_MAX_GOAL_CHARS = 20_000


def begin(cwd: Path, slug: str, goal: str, *, kind: str, base: str | None, check: str | None) -> Transaction:
    root, goal = checkout.repository(cwd), goal.strip()
    if not _SLUG.fullmatch(slug):
        raise Misuse(f"'{slug}' cannot name a transaction", fix="use up to 60 small letters, digits and hyphens")
    if not goal or len(goal) > _MAX_GOAL_CHARS or "\0" in goal:
        fix = f'say what to change, as in: tfx tx open {slug} "let users log out"'
        raise Misuse(f"the goal must be text of 1 to {_MAX_GOAL_CHARS:,} characters", fix=fix)
    require_sendable(goal)
    commits.require_merging(root)
    with checkout.owning(root):
        tx = Transaction(slug, goal, kind, *_base(root, base), _check(root, check))
        if tx.remote:
            # Or close would be the first to say so, with all the work paid for.
            github.GitHub(root, tx).require_answer()
        start = _starting_point(root, tx)
        tree = openspec.seeded(root, start, slug, goal)
        seed = as_text(git(root, "commit-tree", tree, "-p", start, "-m", f"Open {slug}"))
        tx.save(root)
        checkout.switch(root, "--create", tx.branch, seed)
    return tx


def abort(cwd: Path) -> tuple[str, list[str]]:
    """The branch that keeps the work, and notices."""
    root = checkout.repository(cwd)
    with checkout.owning(root):
        tx = checkout.unfinished(root)
        if tx.merged:
            raise Misuse(f"{tx.slug} is merged already", fix="`tfx tx close` finishes cleaning up")
        checkout.switch(root, tx.branch)
        left = checkout.checkpoint(root, f"Abort {tx.slug}")
        notices = [f"{name} looks like a secret, so it stays here, uncommitted" for name in left]
        kept = f"aborted/{tx.branch}-{checkout.tip(root)[:7]}"
        try:
            remote.withdraw(root, tx)
        except GitFailed as failure:
            notices.append(f"{tx.branch} is still on {tx.remote}: {failure.message}")
        checkout.return_to(root, tx.base)
        git(root, "branch", "--move", tx.branch, kept)
        tx.forget(root)
    return kept, notices


def _base(root: Path, named: str | None) -> tuple[str, str | None]:
    """With its remote."""
    here = checkout.branch(root)
    origin = remote.of_branch(root, named or here)
    base = named or (origin and remote.default_branch(root, origin)) or here
    if not here or here != base or (here.startswith("tx-") and not named):
        fix = "switch to the base first, or pass --base with the name of the branch that you are on"
        raise Misuse(f"a transaction starts on its base, and this is {here or 'a detached HEAD'}", fix=fix)
    return base, origin


def _check(root: Path, given: str | None) -> str:
    """Settled now, so that no worker can change it."""
    if given is not None:
        return given_check(given, root).command
    projects = settings.load(root).project_check
    if projects and is_allowed(root, projects, lambda _: False):
        return projects
    fix = f"pass --check '{suggest_check(root) or 'YOUR TEST COMMAND'}'"
    raise Misuse("a transaction needs a check", fix="approve the project's with `tfx approve`" if projects else fix)


def _starting_point(root: Path, tx: Transaction) -> str:
    head = checkout.tip(root)
    checkout.require_clean(root)
    if commits.resolve(root, tx.ref):
        raise Misuse(f"there is a branch {tx.branch} already", fix="switch to it, or choose another name")
    if git(root, "check-ignore", f"{openspec.FOLDER}/changes/{tx.slug}/tasks.md", ok=(0, 1)):
        raise Misuse(f"git ignores {openspec.FOLDER}/, where the plan goes", fix="take it out of .gitignore")
    start = remote.latest_base(root, tx)
    if not commits.contains(root, start, head):
        raise Misuse(f"{tx.base} has commits that {tx.remote} lacks", fix="push them, or move them to a branch")
    return start
