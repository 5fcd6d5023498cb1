"""What becomes of a run's work afterwards: `tfx commit`, `tfx pr` and `tfx drop`."""

import contextlib
import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.git import commits, secrets
from tfx_plugin.git.command import as_text, find_root, git, is_repository
from tfx_plugin.git.partial_commit import MixedLines, Version, commit_changes, edited_hooks
from tfx_plugin.git.worktrees import free_branch_name
from tfx_plugin.runs import branch_runs, lookup
from tfx_plugin.runs.context import try_to_lock_tree
from tfx_plugin.runs.records import BRANCH_FLOW, QUEUE_FLOW, RunRecord, decode, encode
from tfx_plugin.runs.run import Run, report_fields, shared_files
from tfx_plugin.runs.store import Store
from tfx_plugin.runs.worktrees import base_ref_of, remove_worktree, worktree_of
from tfx_plugin.snapshots import Snapshots
from tfx_plugin.state.errors import Misuse, StillRunning, TfxError
from tfx_plugin.state.text import some_of
from tfx_plugin.steps import pulls
from tfx_plugin.steps.github import github_of

_COMMITTING, _COMMITTED = "committing", "committed"
_NO_COMMIT = "none"
_RECENT_RUNS = 50


@dataclass(frozen=True)
class Committed:
    id: str
    commit: str
    branch: str | None
    subject: str
    changed: list[str]
    notices: list[str]


@dataclass(frozen=True)
class Published:
    id: str
    commit: str
    branch: str
    pull_request: int
    pull_request_url: str
    notices: list[str]


@dataclass(frozen=True)
class DroppedBranch:
    name: str
    commit: str | None


@dataclass(frozen=True)
class Dropped:
    id: str
    branches: list[DroppedBranch]
    notices: list[str]


def _ended(store: Store, name: str | None, cwd: Path) -> RunRecord:
    record = lookup.current(store, branch_runs.latest_of(store, lookup.find(store, name, find_root(cwd))))
    lookup.require_ended(record)
    if not is_repository(Path(record.root)):
        raise Misuse(
            f"run {record.id} worked in {record.root}, which is not a git repository", fix="run `git init` there"
        )
    return record


def commit_run(name: str | None, cwd: Path, *, message: str | None = None, trusts_hooks: bool = False) -> Committed:
    with Store() as store:
        record = _ended(store, name, cwd)
        root, records = Path(record.root), _runs_to_commit(store, record)
        commits.require_merging(root)
        if not (lock := try_to_lock_tree(store, root)):
            raise StillRunning(f"another run is writing in {root}", fix="wait for it with `tfx wait`, or cancel it")
        with lock:
            if not trusts_hooks:
                _refuse_edited_hooks(records, f"read `tfx diff {record.id}`, then pass --trust-hooks")
            notices, head = list[str](), commits.resolve(root, "HEAD")
            edits = [_edit_of(store, each, head, notices) for each in records]
            text = message or pulls.commit_message(store, branch_runs.undelivered(store, record))
            interrupted = _interrupted_commit(store, record, {name for names, _, _ in edits for name in names})
            if not interrupted:
                store.save_step(record.id, _COMMITTING, head or _NO_COMMIT)
            try:
                made = commit_changes(root, edits, text, made=interrupted)
            except MixedLines as mixed:
                if earlier := _uncommitted_before(store, records[0], mixed.files):
                    steps = " && ".join(f"tfx commit {each.id}" for each in [*earlier, record])
                    raise TfxError(mixed.message, fix=f"commit the runs in order, with `{steps}`") from None
                raise
            if not made:
                why = "its changes are committed already" if any(names for names, _, _ in edits) else "; ".join(notices)
                raise TfxError(f"run {record.id} has nothing to commit: {why}", fix="`git status` shows what is left")
        if not record.verified:
            notices.append("the work is not verified")
        changed = _changed_by(root, made)
        result = Committed(record.id, made, commits.current_branch(root), text.partition("\n")[0], changed, notices)
        for each in records:
            store.save_step(each.id, _COMMITTED, encode(result))
        return result


def _interrupted_commit(store: Store, record: RunRecord, names: set[str]) -> str | None:
    """The commit that an earlier `tfx commit` made, if that stopped before it had recorded it."""
    root, parent = Path(record.root), store.step(record.id, _COMMITTING)
    if not parent or store.step(record.id, _COMMITTED) or not commits.resolve(root, "HEAD"):
        return None
    since = [] if parent == _NO_COMMIT else [f"^{parent}"]
    later = as_text(git(root, "rev-list", "--first-parent", "--ignore-missing", "HEAD", *since)).split()
    return later[-1] if later and names.intersection(_changed_by(root, later[-1])) else None


def _changed_by(root: Path, commit: str) -> list[str]:
    parent = commits.resolve(root, f"{commit}^")
    return sorted(commits.changes(root, parent, commit) if parent else commits.entries(root, commit))


def _runs_to_commit(store: Store, record: RunRecord) -> list[RunRecord]:
    """A reply is proven together with the unfinished runs before it, so it is committed with them."""
    if record.flow in (BRANCH_FLOW, QUEUE_FLOW):
        fix = "`tfx pr RUN` opens a pull request for a branch, and `tfx merge RUN` brings it into your tree"
        raise Misuse(f"run {record.id} commits its work itself, on a branch", fix=fix)
    if lookup.undone_by(store, record.id):
        raise Misuse(f"run {record.id} has been undone", fix=f"`tfx redo {record.id}` brings it back")
    records = [
        each
        for each in branch_runs.undelivered(store, record)
        if each.changed and each.before and each.after and not lookup.undone_by(store, each.id)
    ]
    if not records:
        raise Misuse(f"run {record.id} changed nothing in your tree", fix="name another; `tfx status` lists the runs")
    return records


def _uncommitted_before(store: Store, record: RunRecord, files: Sequence[str]) -> list[RunRecord]:
    """Oldest first, the earlier runs since the last commit that changed any of these files in the user's tree."""
    root = Path(record.root)
    committed = as_text(git(root, "log", "-1", "--no-show-signature", "--format=%ct", "--", ok=(0, 128)))
    return [
        each
        for each in reversed(store.latest(root, _RECENT_RUNS))
        if int(committed or 0) <= each.started < record.started
        and each.status == "done"
        and each.flow not in (BRANCH_FLOW, QUEUE_FLOW, "undo")
        and set(each.changed).intersection(files)
        and not (store.step(each.id, _COMMITTED) or lookup.undone_by(store, each.id))
    ]


def _edit_of(
    store: Store, record: RunRecord, head: str | None, notices: list[str]
) -> tuple[list[str], Version, Version]:
    root, then, now = Path(record.root), str(record.before), str(record.after)
    snapshots, tracked = Snapshots(root), commits.entries(root, head) if head else {}
    names = snapshots.changed(then, now)
    if shared := sorted(set(names).intersection(shared_files(store, record.id))):
        message = f"git or another session also wrote {some_of(shared)} while run {record.id} did"
        raise TfxError(message, fix="choose the lines yourself with `git add -p`")
    if unseen := sorted(set(record.changed).difference(names)):
        notices.append(f"left out, as ignored by git or too large: {some_of(unseen)}")
    if secret := [name for name in names if name not in tracked and secrets.is_secret_name(name)]:
        notices.append(f"left out, as it looks like a secret: {some_of(secret)}")
    kept = sorted(set(names).difference(secret))
    return kept, functools.partial(snapshots.file, then), functools.partial(snapshots.file, now)


def _refuse_edited_hooks(records: Sequence[RunRecord], fix: str) -> None:
    """Hooks run outside any sandbox."""
    for record in records:
        if not (record.before and record.after):
            continue
        snapshots = Snapshots(Path(record.root))
        packages = {
            name: (_json(snapshots.file(record.before, name)), _json(snapshots.file(record.after, name)))
            for name in record.changed
            if name.rpartition("/")[2] == "package.json"
        }
        if edited := edited_hooks(Path(record.root), record.changed, packages):
            raise TfxError(f"run {record.id} edited a git hook or its settings: {some_of(edited)}", fix=fix)


def _json(file: tuple[int, bytes] | None) -> object:
    with contextlib.suppress(ValueError, RecursionError):
        return file and json.loads(file[1])
    return None


def open_pull_request(name: str | None, cwd: Path) -> Published:
    with Store() as store:
        record = _ended(store, name, cwd)
        if record.flow == QUEUE_FLOW:
            raise Misuse(f"run {record.id} is a queue", fix="run the same queue again with --pr, or name a task's run")
        return (_publish_branch if record.flow == BRANCH_FLOW else _publish_commit)(store, record)


def _publish_branch(store: Store, record: RunRecord) -> Published:
    branch_runs.require_open(store, record)
    if not record.branches:
        raise Misuse(f"run {record.id} no longer has a branch", fix="`tfx status` lists the runs")
    if not (saved := store.step(record.id, branch_runs.COMMIT)):
        fix = f'finish it with `tfx reply {record.id} "…"` or `tfx resume {record.id}`'
        raise Misuse(f"the work of run {record.id} is unfinished ({record.status})", fix=fix)
    commit, branch = decode(str, saved), record.branches[0].name
    pull = pulls.publish_branch(store, record, commit)
    has_moved = commits.resolve(Path(record.root), f"refs/heads/{branch}") != commit
    notices = [f"{branch} has moved since the run; only the run's own commit was pushed"] * has_moved
    return Published(record.id, commit, branch, pull.number, pull.url, notices)


def _publish_commit(store: Store, record: RunRecord) -> Published:
    """The default branch is never pushed to: a commit on it goes out on a new branch."""
    if not (saved := store.step(record.id, _COMMITTED)):
        raise Misuse(f"run {record.id} has not been committed", fix=f"run `tfx commit {record.id}` first")
    root, made = Path(record.root), decode(Committed, saved)
    if not commits.contains(root, f"refs/heads/{made.branch}" if made.branch else "HEAD", made.commit):
        fix = "push it yourself, and run `gh pr create`"
        raise Misuse(f"the commit of run {record.id} has been amended, rebased or removed", fix=fix)
    github = github_of(root, made.branch)
    branch, base = made.branch, github.default_branch()
    if branch in (None, base) and commits.resolve(root, "HEAD") == made.commit:
        branch = commits.current_branch(root)  # The user may have made a branch for the commit since.
    if branch is None or branch == base:
        slug = pulls.slug_of(made.subject)
        include = f"to include them, run `git switch -c {slug} {made.commit[:12]} && tfx pr {record.id}`"
        leave_out = f"to leave them out, push them first with `git push {github.remote} {made.commit[:12]}~:{base}`"
        pulls.pull_base(root, base, f"{made.commit}^", if_ahead=f"{include}; {leave_out}")
        branch = free_branch_name(root, f"{record.id}/{slug}")
    pull = pulls.publish(store, record, github, made.commit, branch, base)
    return Published(record.id, made.commit, branch, pull.number, pull.url, [])


def drop_run(name: str, cwd: Path) -> Dropped:
    with Store() as store:
        record = _ended(store, name, cwd)
        tasks = report_fields(record).get("tasks", []) if record.flow == QUEUE_FLOW else []
        runs = [
            record,
            *(_ended(store, task["run"], cwd) for task in tasks if task["run"] and store.with_prefix(task["run"])),
        ]
        runs = [each for each in runs if each.branches or (each.flow == BRANCH_FLOW and each is record)]
        if not runs:
            fix = f"`tfx undo {record.id}` takes back what it changed in your tree"
            raise Misuse(f"run {record.id} has no branch or worktree", fix=fix)
        for each in runs:
            if each.remote_job_files:
                raise Misuse(f"run {each.id} has jobs in the fleet", fix=f"stop them with `tfx cancel {each.id}`")
            for branch in each.branches:
                if worktree_of(Run(store, each), branch).is_in_use:
                    raise Misuse(f"you have {branch.name} checked out", fix="switch to another branch, then try again")
        notices = [f"{pull.url} stays as it is" for each in runs if (pull := branch_runs.pull_of(store, each))]
        return Dropped(record.id, [branch for each in runs for branch in _drop(store, each)], notices)


def _drop(store: Store, record: RunRecord) -> list[DroppedBranch]:
    dropped = []
    with lookup.record_lock(record):
        run = Run(store, store.get(record.id))
        lookup.require_ended(run.record)
        if _is_delivered(run):
            store.save_step(run.id, branch_runs.DELIVERED, "true")
        store.save_step(run.id, branch_runs.DROPPED, "true")
        for branch in run.record.branches:
            worktree = worktree_of(run, branch)
            if worktree.tip() and worktree.is_ready:
                worktree.unlock()
                worktree.commit("What was left when the run was dropped")
            dropped.append(DroppedBranch(branch.name, worktree.tip()))
            remove_worktree(run, worktree)
        base_ref_of(run.record).forget()
    return dropped


def _is_delivered(run: Run) -> bool:
    head, tips = commits.resolve(run.root, "HEAD"), [worktree_of(run, branch).tip() for branch in run.record.branches]
    is_merged = any(head and tip and commits.contains(run.root, head, tip) for tip in tips)
    return is_merged or branch_runs.pull_of(run.store, run.record) is not None
