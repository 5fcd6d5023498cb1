"""Removing old runs, with their logs and snapshots. A run with unmerged or uncollected work stays."""

import contextlib
import os
import shutil
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin import sandbox
from tfx_plugin.git.command import is_repository
from tfx_plugin.runs import lookup, worktrees
from tfx_plugin.runs.branch_runs import latest_of
from tfx_plugin.runs.fixed_findings import reopen_for_good
from tfx_plugin.runs.records import Branch, RunRecord
from tfx_plugin.runs.run import Run
from tfx_plugin.runs.store import Store
from tfx_plugin.snapshots import Snapshots
from tfx_plugin.state import files, paths, watchlist
from tfx_plugin.state.errors import TfxError

KEPT_DAYS = 30
MAX_STORE_BYTES = 5_000_000_000
"""Of snapshots and logs. Beyond it, younger runs go too, but none of the last day."""
MAX_CACHE_BYTES = 10_000_000_000
"""For the checks of one repository."""

_SHORTER_DAYS = (14, 7, 3, 1)


@dataclass(frozen=True)
class GcResult:
    removed: list[str]
    kept: list[Branch]
    kept_for_fleet: list[str]
    """Runs with a job or check that was sent to the fleet and never collected."""
    dry_run: bool


def collect_unasked() -> None:
    for days in (KEPT_DAYS, *_SHORTER_DAYS):
        try:
            collect(days, dry_run=False, unasked=True)
        except (TfxError, OSError) as error:
            print(error)
        if sum(_measure(Path(paths.state_dir(), part))[0] for part in ("snapshots", "runs")) <= MAX_STORE_BYTES:
            break


def collect(days: float, *, dry_run: bool, unasked: bool = False) -> GcResult:
    cutoff = time.time() - days * 86400
    with Store() as store:
        runs = [lookup.current(store, record) for record in store.started_before(cutoff)]
        old = [run for run in runs if run.ended is not None and run.ended < cutoff]
        kept = {run.id: _unmerged(store, run) for run in old}
        for_fleet = [run.id for run in old if run.remote_job_files]
        removable = [run for run in old if not (kept[run.id] or run.remote_job_files)]
        if unasked:
            # What a worker wrote in ignored files of its worktree is nowhere else.
            removable = [run for run in removable if not any(run.folder.glob("ignored-*"))]
        # A branch's first run has its task, and is how a queue finds the replies that went on with it.
        going = {run.id for run in removable}
        removable = [run for run in removable if latest_of(store, run).id in going]
        if not dry_run:
            _remove_caches(store, time.time() - KEPT_DAYS * 86400 if unasked else cutoff)
            _remove_refs(store)
            reopen_for_good(store, removable)
            _remove_all(store, removable)
    unmerged = [branch for branches in kept.values() for branch in branches]
    return GcResult([run.id for run in removable], unmerged, for_fleet, dry_run)


def _unmerged(store: Store, record: RunRecord) -> list[Branch]:
    try:
        return [branch for branch in record.branches if worktrees.has_unmerged_work(Run(store, record), branch)]
    except TfxError:
        # Its repository has moved or gone, so a worktree may be the last copy.
        return [branch for branch in record.branches if Path(branch.worktree).exists()]


def _remove_all(store: Store, runs: list[RunRecord]) -> None:
    by_root = defaultdict(list)
    for run in runs:
        by_root[run.root].append(run)
    failures = []
    for root, group in by_root.items():
        try:
            # One may have been resumed while the others were looked at.
            group = [run for run in group if store.with_prefix(run.id) == [run]]
            # The record goes last, so that an interrupted gc is finished by the next.
            Snapshots(Path(root)).forget([run.id for run in group])
            for run in group:
                _remove(Run(store, run))
        except TfxError as failure:
            failures.append(failure)
    if failures:
        raise failures[0]


def _remove(run: Run) -> None:
    if run.request.worktrees and is_repository(run.root):
        worktrees.remove_merged(run)
        worktrees.base_ref_of(run.record).forget()
    watchlist.drop(run.id)
    shutil.rmtree(run.record.folder, ignore_errors=True)
    run.store.delete(run.id)


def _remove_refs(store: Store) -> None:
    for root in filter(is_repository, store.roots()):
        with contextlib.suppress(TfxError):
            worktrees.forget_unneeded_refs(store, root)


def _remove_caches(store: Store, cutoff: float) -> None:
    in_use = {sandbox.cache_folder(root).name for root in store.roots() if store.live(root)}
    for cache in Path(paths.state_dir(), "caches").glob("*"):
        size, written = _measure(cache)
        if cache.name not in in_use and (written < cutoff or size > MAX_CACHE_BYTES):
            _remove_folder(cache)
    for results in Path(paths.state_dir(), "checks").glob("*"):
        if files.modified(str(results)) < cutoff:
            files.discard(str(results))


def _measure(top: Path) -> tuple[int, float]:
    """A folder's size, and when anything in it was last written."""
    size, written = 0, 0.0
    for folder, _, names in os.walk(top):
        for name in (".", *names):
            with contextlib.suppress(OSError):
                status = os.lstat(os.path.join(folder, name))
                size, written = size + status.st_size, max(written, status.st_mtime)
    return size, written


def _remove_folder(top: Path) -> None:
    """Go makes the folders of its modules read-only. A check wrote all of this, so no link is followed."""
    for folder, subfolders, _ in os.walk(top):
        for path in (Path(folder, name) for name in subfolders):
            if not path.is_symlink():
                with contextlib.suppress(OSError):
                    path.chmod(0o700)
    shutil.rmtree(top, ignore_errors=True)


if __name__ == "__main__":
    collect_unasked()
