"""Transactions: a change that reaches the base branch only once it is verified.

Opening, showing and aborting one are here. The steps that are runs (plan, apply, verify, close) have a module each.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.checks.discover import find_check
from tfx_plugin.config import settings
from tfx_plugin.config.files import require_sendable
from tfx_plugin.config.settings import approved_sandbox, is_allowed
from tfx_plugin.flows.tx import openspec, repo
from tfx_plugin.flows.tx.git_hooks import GitHooks
from tfx_plugin.flows.tx.record import Transaction, Verdict, stored_transactions
from tfx_plugin.git import commits
from tfx_plugin.git.command import GitFailed, as_text, git
from tfx_plugin.git.commits import resolve
from tfx_plugin.runs.process import given_check
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.literals import CheckAccess
from tfx_plugin.steps.github import GitHub, remote_of

_SLUG = re.compile(r"(?!archive$)(?=.{1,60}$)[a-z0-9]+(-[a-z0-9]+)*")
_MAX_GOAL_CHARS = 20_000

_NEXT = {
    "opened": "plan",
    "planned": "apply",
    "rejected": "apply",
    "applied": "verify",
    "changed since verify": "verify",
    "verified": "close",
    "merged": "close",
}


@dataclass(frozen=True)
class TxStatus:
    name: str
    title: str
    branch: str
    base: str
    check: str
    stage: str
    verdict: Verdict | None
    objection: str
    pull_request: int | None
    next: str


def open_transaction(cwd: Path, slug: str, goal: str, *, kind: str, base: str | None, check: str | None) -> Transaction:
    root, goal = repo.require_root(cwd), goal.strip()
    if not _SLUG.fullmatch(slug):
        raise Misuse(f"'{slug}' cannot name a transaction", fix="use up to 60 small letters, digits and hyphens")
    if not goal or len(goal) > _MAX_GOAL_CHARS or "\0" in goal:
        fix = f'say what to change, as in: tfx tx open {slug} "let users log out"'
        raise Misuse(f"the goal must be text of 1 to {_MAX_GOAL_CHARS:,} characters", fix=fix)
    require_sendable(goal)
    commits.require_merging(root)
    with repo.tree_lock(root):
        onto, (command, is_found) = _base(root, base), _check(root, check)
        tx = Transaction(slug, goal, kind, *onto, command, is_check_found=is_found, ignored=repo.ignored_now(root))
        if tx.remote:
            # Otherwise the problem would first show at close, after all the work has been paid for.
            GitHub(root, tx.remote).require_reachable()
        start = _starting_point(root, tx)
        tree = openspec.tree_with_new_change(root, start, slug, goal)
        seed = as_text(git(root, "commit-tree", tree, "-p", start, "-m", f"Open {slug}"))
        tx.save(root)
        repo.switch(root, "--create", tx.branch, seed)
    return tx


def abort_transaction(cwd: Path, check_access: CheckAccess | None = None) -> tuple[str, list[str]]:
    """Returns the name of the branch that keeps the work, and any notices."""
    root = repo.require_root(cwd)
    with repo.tree_lock(root):
        tx = repo.unfinished(root)
        if tx.merged:
            raise Misuse(f"{tx.slug} is merged already", fix="`tfx tx close` finishes cleaning up")
        repo.switch(root, tx.branch)
        current = settings.load(root)
        granted = approved_sandbox(root, current, lambda _: False, [], at_least=check_access or "write")
        hooks = GitHooks(root, tx, granted, current.limits)
        notices = repo.checkpoint(root, tx, f"Abort {tx.slug}", hooks.pre_commit)
        kept = f"aborted/{tx.branch}-{repo.tip(root)[:7]}"
        try:
            repo.delete_remote_branch(root, tx)
        except GitFailed as failure:
            notices.append(f"{tx.branch} is still on {tx.remote}: {failure.message}")
        repo.return_to(root, tx.base)
        git(root, "branch", "--move", tx.branch, kept)
        tx.forget(root)
    return kept, notices


def _base(root: Path, named: str | None) -> tuple[str, str | None]:
    """The base branch and its remote."""
    here = repo.branch(root)
    origin = remote_of(root, named or here)
    base = named or (origin and repo.default_branch(root, origin)) or here
    if not here or here != base or (here.startswith("tx-") and not named):
        fix = "switch to the base first, or pass --base with the name of the branch that you are on"
        raise Misuse(f"a transaction starts on its base, and this is {here or 'a detached HEAD'}", fix=fix)
    return base, origin


def _check(root: Path, given: str | None) -> tuple[str, bool]:
    """The command, and whether triflux found it. It is fixed now, so that no worker can change it."""
    if given is not None:
        return given_check(given, root).command, False
    if projects := settings.load(root).project_check:
        if is_allowed(root, projects, lambda _: False):
            return projects, False
        raise Misuse(f"the project's check `{projects}` is not approved", fix="read it, then run `tfx approve`")
    if found := find_check(root, root):
        return found[0], True
    raise Misuse("a transaction needs a check, and none was found", fix="pass --check 'YOUR TEST COMMAND'")


def _starting_point(root: Path, tx: Transaction) -> str:
    head = repo.tip(root)
    repo.require_clean(root, tx)
    if commits.resolve(root, tx.ref):
        raise Misuse(f"there is a branch {tx.branch} already", fix="switch to it, or choose another name")
    if git(root, "check-ignore", f"{openspec.FOLDER}/changes/{tx.slug}/tasks.md", ok=(0, 1)):
        raise Misuse(f"git ignores {openspec.FOLDER}/, where the plan goes", fix="take it out of .gitignore")
    start = repo.latest_base(root, tx)
    if not commits.contains(root, start, head):
        raise Misuse(f"{tx.base} has commits that {tx.remote} lacks", fix="push them, or move them to a branch")
    return start


def statuses(cwd: Path) -> list[TxStatus]:
    root = repo.require_root(cwd)
    return [status_of(root, tx) for tx in stored_transactions(root) if tx.merged or resolve(root, tx.ref)]


def status_of(root: Path, tx: Transaction) -> TxStatus:
    stage = _stage(root, tx)
    command = f"tfx tx {_NEXT[stage]}"
    if repo.branch(root) != tx.branch and not tx.merged:
        command = f"git switch {tx.branch} && {command}"
    return TxStatus(tx.slug, tx.title, tx.branch, tx.base, tx.check, stage, tx.verdict, tx.objection, tx.pull, command)


def _stage(root: Path, tx: Transaction) -> str:
    if tx.merged:
        return "merged"
    if tx.objection:
        return "rejected"
    if tx.verdict:
        return "verified" if tx.verdict.commit == resolve(root, tx.ref) else "changed since verify"
    tasks = git(root, "cat-file", "blob", f"{tx.ref}:{openspec.FOLDER}/changes/{tx.slug}/tasks.md", ok=(0, 128))
    return "planned" if b" [ ]" in tasks else "applied" if tasks else "opened"
