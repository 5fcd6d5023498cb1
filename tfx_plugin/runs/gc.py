"""Removing old runs, with their logs and snapshots. A run with unmerged or uncollected work stays."""

import shutil
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.git.command import is_repository
from tfx_plugin.runs import lookup, worktrees
from tfx_plugin.runs.records import Branch, RunRecord
from tfx_plugin.runs.run import Run
from tfx_plugin.runs.store import Store
from tfx_plugin.snapshots import Snapshots
from tfx_plugin.state import watchlist
from tfx_plugin.state.errors import TfxError


@dataclass(frozen=True)
class GcResult:
    removed: list[str]
    kept: list[Branch]
    kept_for_fleet: list[str]
    """Runs with a job or check that was sent to the fleet and never collected."""
    dry_run: bool


def collect(days: float, *, dry_run: bool) -> GcResult:
    cutoff = time.time() - days * 86400
    with Store() as store:
        runs = [lookup.current(store, record) for record in store.started_before(cutoff)]
        old = [run for run in runs if run.ended is not None and run.ended < cutoff]
        kept = {run.id: _unmerged(store, run) for run in old}
        for_fleet = [run.id for run in old if run.remote_job_files]
        removable = [run for run in old if not (kept[run.id] or run.remote_job_files)]
        if not dry_run:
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
    for root, group in by_root.items():
        # The record goes last, so that an interrupted gc is finished by the next.
        Snapshots(Path(root)).forget([run.id for run in group])
        for run in group:
            _remove(Run(store, run))


def _remove(run: Run) -> None:
    if run.request.worktrees and is_repository(run.root):
        worktrees.remove_merged(run)
        worktrees.base_ref_of(run.record).forget()
    watchlist.drop(run.id)
    shutil.rmtree(run.record.folder, ignore_errors=True)
    run.store.delete(run.id)
