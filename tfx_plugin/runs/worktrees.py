"""A run's worktrees: made from the user's tree as it is, on record while they exist, removed only once merged."""

import contextlib
import glob
import math
import os
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tfx_plugin.checks import dependencies
from tfx_plugin.config.settings import Limits
from tfx_plugin.git import commits
from tfx_plugin.git.checkout import copy_file
from tfx_plugin.git.command import GitFailed, git, list_ignored
from tfx_plugin.git.landing import BaseRef, base_refs
from tfx_plugin.git.worktrees import Worktree, free_branch_name
from tfx_plugin.runs.process import run_check
from tfx_plugin.runs.records import (
    BRANCH_FLOW,
    FLEET_ATTEMPT,
    QUEUE_FLOW,
    SCRATCH,
    Branch,
    Check,
    CheckResult,
    RunRecord,
    WorktreeSettings,
    decode,
    encode,
)
from tfx_plugin.runs.run import NotDone, Run
from tfx_plugin.runs.store import Store
from tfx_plugin.state import paths
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import some_of

_IGNORED, _HEAD = "ignored", "head"


def note_start(run: Run) -> None:
    """Record which branch the work is for, and what git ignores. Only a run's first call counts."""
    if run.request.flow == FLEET_ATTEMPT:
        return
    if run.store.step(run.id, _HEAD) is None:
        run.store.save_step(run.id, _HEAD, commits.current_branch(run.root) or str(commits.resolve(run.root, "HEAD")))
    if run.store.step(run.id, _IGNORED) is None:
        run.store.save_step(run.id, _IGNORED, encode(list_ignored(run.root)))


def ignored_at_start(run: Run) -> list[str]:
    """A merge goes on with the work of an earlier run, which may have changed .gitignore."""
    saved = (run.store.step(each, _IGNORED) for each in (run.id, run.record.merges) if each)
    return [name for names in saved for name in decode(list[str], names or "[]")]


def require_same_branch(run: Run, then: str) -> None:
    """`then` is the command that lands the work later."""
    began, branch = run.store.step(run.id, _HEAD), commits.current_branch(run.root)
    if began in (None, branch):
        return
    was_detached = began and commits.resolve(run.root, began) == began
    if began and was_detached and not branch and commits.contains(run.root, "HEAD", began):
        return
    message = f"nothing has landed: the work is for {began}, and you are now on {branch or 'a detached HEAD'}"
    raise NotDone("conflict", message, fix=f"switch back, then run `{then}`")


def open_worktree(run: Run, name: str, start: str, limits: Limits) -> Worktree:
    """A resumed run finds it as it was left."""
    folder = worktree_folder(run, name)
    known = next((branch for branch in run.record.branches if branch.worktree == str(folder)), None)
    branch = known or Branch(free_branch_name(run.root, f"{run.id}/{name}"), str(folder))
    return open_branch(run, name, branch, start, limits)


def worktree_folder(run: Run, name: str) -> Path:
    return Path(paths.private_state_dir("worktrees"), f"{run.id}-{name}")


@contextlib.contextmanager
def scratch_worktree(run: Run, name: str, start: str, limits: Limits, *, borrows: bool) -> Iterator[Worktree]:
    """A new one that is thrown away with all that is in it. It `borrows` the user's untracked files, or not."""
    name = f"{SCRATCH}-{name}"
    branch = Branch(free_branch_name(run.root, f"{run.id}/{name}"), str(worktree_folder(run, name)))
    try:
        yield open_branch(run, name, branch, start, limits, borrows=borrows)
    finally:
        _discard(run, branch)


def discard_scratch_worktrees(run: Run) -> None:
    """Those that a run left when it lost its supervisor."""
    for branch in run.record.branches:
        if branch.short_name.startswith(SCRATCH):
            _discard(run, branch)


def _discard(run: Run, branch: Branch) -> None:
    worktree_of(run, branch).remove()
    run.update(branches=[other for other in run.record.branches if other != branch])


def open_branch(run: Run, name: str, branch: Branch, start: str, limits: Limits, *, borrows: bool = True) -> Worktree:
    settings, folder = run.request.worktrees or WorktreeSettings(), branch.worktree
    note_start(run)
    worktree = worktree_of(run, branch)
    with run.editing() as record:
        if branch not in record.branches:
            run.update(branches=[*record.branches, branch])
    if not worktree.is_ready:
        with _creating(run, worktree, worktree.tip() or start, settings, borrows=borrows):
            result = _run_setup(run, f"setup-{name}", Check(settings.setup, folder), limits) if settings.setup else None
            if result and not result.passed:
                message = f"the worktree's setup command failed with exit {result.exit_code}"
                raise NotDone("failed", message, fix=f"read {result.log_path}, then `tfx resume {run.id}`")
    worktree.unlock()
    return worktree


def _creating(
    run: Run, worktree: Worktree, start: str, settings: WorktreeSettings, *, borrows: bool = True
) -> contextlib.AbstractContextManager[None]:
    borrows = borrows and run.request.flow not in (BRANCH_FLOW, QUEUE_FLOW)
    if run.request.fleet or run.request.flow == FLEET_ATTEMPT:
        return worktree.creating(start, settings.copy, ignored=ignored_at_start(run), borrows=borrows)
    is_untrusted = run.request.worktrees and run.request.worktrees.is_untrusted
    copy = [] if is_untrusted else [*settings.copy, *map(glob.escape, dependencies.included(run.root))]
    # A setup command installs the worktree's own dependencies.
    return worktree.creating(
        start,
        copy,
        list if settings.setup else lambda: dependencies.link(run.root, worktree.path),
        ignored_at_start(run),
        borrows=borrows,
    )


def _run_setup(run: Run, step: str, setup: Check, limits: Limits) -> CheckResult:
    """The user has approved the command, and it may use the network."""
    granted = run.request.sandbox
    return run_check(
        run, step, setup, limits, replace(granted, access="full" if granted.access == "full" else "network")
    )


def restore_worktree(run: Run, worktree: Worktree, copy: Sequence[str]) -> None:
    """Check its branch out again, if its folder is gone or half made."""
    if not worktree.is_ready:
        with _creating(run, worktree, str(worktree.tip()), WorktreeSettings(list(copy))):
            run.log(f"made {worktree.path} again")


def inside(worktree: Worktree, path: str) -> Path:
    """The worktree's counterpart of a folder in the user's tree."""
    folder = worktree.path / Path(path).relative_to(worktree.root)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def worktree_of(run: Run, branch: Branch) -> Worktree:
    return Worktree(run.root, Path(branch.worktree), branch.name)


def base_ref_of(record: RunRecord) -> BaseRef:
    return BaseRef(Path(record.root), record.id)


def has_unmerged_work(run: Run, branch: Branch) -> bool:
    """Whether removing it would lose anything."""
    worktree = worktree_of(run, branch)
    tip = worktree.tip()
    return bool((tip and not base_ref_of(run.record).has(tip)) or worktree.uncommitted())


def remove_merged(run: Run, *, keeping: Container[str] = ()) -> None:
    for branch in run.record.branches:
        if branch.short_name not in keeping and not has_unmerged_work(run, branch):
            remove_worktree(run, worktree_of(run, branch))


def try_remove_merged(run: Run, *, keeping: Container[str] = (), may_resume: bool = False) -> None:
    """Work that has landed is no less done where another git's lock keeps its branch from going."""
    try:
        remove_merged(run, keeping=keeping)
    except GitFailed as refusal:
        run.notice(f"its merged branches are left for `tfx gc`: {refusal.message.splitlines()[0]}")
    if not (may_resume or run.record.branches):
        with contextlib.suppress(GitFailed):
            base_ref_of(run.record).forget()
    forget_unneeded_refs(run.store, run.root)


def forget_unneeded_refs(store: Store, root: Path) -> None:
    """Remove each base ref that no merge or resume can need. Those of the first release hold untracked files."""
    for base_ref in base_refs(root):
        if not _is_needed(store, base_ref):
            with contextlib.suppress(GitFailed):
                base_ref.forget()


def _is_needed(store: Store, base_ref: BaseRef) -> bool:
    # The ref of a fleet's job has a suffix after its run's id.
    for run_id in filter(None, (base_ref.run_id, base_ref.run_id.rpartition("-")[0])):
        with contextlib.suppress(TfxError):
            record = store.get(run_id)
            return record.status != "done" or bool(record.branches or record.remote_job_files)
    # Its run may be in another state folder.
    return bool(git(base_ref.root, "for-each-ref", "--count=1", f"refs/heads/tfx*/{base_ref.run_id}/*"))


def remove_worktree(run: Run, worktree: Worktree) -> None:
    name = worktree.branch.rpartition("/")[2]
    began = min((job.started for job in run.store.jobs(run.id) if job.step.startswith(name)), default=math.inf)
    set_aside_unsaved(run, worktree, name, began)
    worktree.remove()
    run.update(branches=[branch for branch in run.record.branches if branch.name != worktree.branch])


def set_aside_unsaved(run: Run, worktree: Worktree, name: str, began: float) -> None:
    """What a worker wrote in ignored files, or behind a filter, is on no branch, so it moves to the run's folder."""
    since = max(began, worktree.ready_since)
    filtered = worktree.filtered_since(since)
    if files := [*worktree.ignored_since(since), *filtered]:
        folder = run.record.folder / f"ignored-{name}"
        why = "ignores or filters" if filtered else "ignores"
        run.notice(f"git {why} {some_of(files, 3)}, so what {name} wrote there has not landed; it is in {folder}")
        for file in files:
            if file in filtered:
                # Moving it would look like a deletion, if the removal is cut short.
                copy_file(worktree.path / file, folder / file)
            else:
                os.renames(worktree.path / file, folder / file)
