"""Removing old runs, with their logs and snapshots."""

import shutil
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.git.snapshots import Snapshots
from tfx_plugin.runs import lookup
from tfx_plugin.runs.store import Store
from tfx_plugin.state import watchlist


@dataclass(frozen=True)
class Swept:
    removed: list[str]
    dry_run: bool


def collect(days: float, *, dry_run: bool) -> Swept:
    cutoff = time.time() - days * 86400
    with Store() as store:
        runs = [lookup.current(store, record) for record in store.started_before(cutoff)]
        old = [run for run in runs if run.ended is not None and run.ended < cutoff]
        by_root = defaultdict(list)
        for run in [] if dry_run else old:
            by_root[run.root].append(run)
        for root, group in by_root.items():
            # The record goes last, so that an interrupted sweep is finished by the next.
            Snapshots(Path(root)).forget([run.id for run in group])
            for run in group:
                watchlist.drop(run.id)
                shutil.rmtree(run.folder, ignore_errors=True)
                store.delete(run.id)
    return Swept([run.id for run in old], dry_run)
