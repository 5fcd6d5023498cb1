"""Reading runs truthfully: every read asks whether the supervisor is still alive."""

import contextlib
import os
import time
from pathlib import Path
from typing import BinaryIO

from tfx_plugin.runs.records import Problem, RunRecord
from tfx_plugin.runs.run import Run, cancel_request
from tfx_plugin.runs.store import Store
from tfx_plugin.state import locks, paths, watchlist
from tfx_plugin.state.errors import Misuse, StillRunning, TfxError


def find(store: Store, name: str | None, root: Path) -> RunRecord:
    """The run with this id, id prefix or job id; without one, the latest in `root`."""
    if not name:
        for record in store.latest(root, 1):
            return current(store, record)
        raise Misuse(f"there is no run in {root} yet", fix="start one with `tfx auto`, or see `tfx status --all`")
    prefix = name.lower().partition(".")[0]
    matches = store.with_prefix(prefix) if prefix.isalnum() else []
    if not matches:
        raise Misuse(f"there is no run '{name}'", fix="`tfx status --all` lists the runs")
    if len(matches) > 1:
        raise Misuse(f"'{name}' fits several runs: {', '.join(run.id for run in matches)}", fix="give more of the id")
    return current(store, matches[0])


def current(store: Store, record: RunRecord) -> RunRecord:
    """The record as it is now. A run whose supervisor has died is settled as lost, here."""
    if not record.is_live or watchlist.is_alive(record.id):
        return record
    with settling(record):
        run = Run(store, store.get(record.id))
        if run.record.is_live and not watchlist.is_alive(record.id):
            _settle(run)
        return run.record


def settling(record: RunRecord) -> BinaryIO:
    """The lock for changing a run that no supervisor owns."""
    return locks.hold(os.path.join(paths.private_state_dir("runs", record.id), "settle.lock"))


def require_ended(record: RunRecord) -> None:
    if record.is_live:
        fix = f"wait for it with `tfx wait {record.id}`, or stop it with `tfx cancel {record.id}`"
        raise StillRunning(f"run {record.id} is still {record.status}", fix=fix)


def wait(store: Store, record: RunRecord, seconds: float | None) -> RunRecord:
    started = time.monotonic()
    while watchlist.is_alive(record.id):
        waited = time.monotonic() - started
        if seconds is not None and waited >= seconds:
            break
        time.sleep(0.004 if waited < 2 else 0.05)
    return current(store, store.get(record.id))


def _settle(run: Run) -> None:
    from tfx_plugin.runs import follower, strays, tree

    strays.end_owned(run.id)
    follower.close_open(run)
    if run.record.after is None:
        with contextlib.suppress(TfxError):
            tree.note_changes(run)
        if run.record.changed:
            run.notice("the changes are those up to when the loss was noticed, so they may include your own")
    if cancel_request(run.record).exists():
        run.finish("cancelled")
    else:
        fix = f"its log is {run.record.log_path}; `tfx resume {run.id}` takes the work up again"
        if run.record.errands:
            fix += f"; its jobs in the fleet go on, unless you `tfx cancel {run.id}`"
        run.finish("lost", Problem("the run's supervisor died", fix))
