"""Finding runs, and reading their logs and diffs. Every read asks whether the supervisor is still alive."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from tfx_plugin.git.command import find_root
from tfx_plugin.runs.records import Problem, RunRecord
from tfx_plugin.runs.run import Run, cancel_request, snapshot_after
from tfx_plugin.runs.store import Store
from tfx_plugin.snapshots import Snapshots
from tfx_plugin.state import paths, watchlist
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
    with record_lock(record):
        run = Run(store, store.get(record.id))
        if run.record.is_live and not watchlist.is_alive(record.id):
            _mark_lost(run)
        return run.record


def record_lock(record: RunRecord) -> contextlib.AbstractContextManager[object]:
    """The lock for changing a run that no supervisor owns."""
    from filelock import FileLock

    return FileLock(os.path.join(paths.private_state_dir("runs", record.id), "settle.lock"))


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


def _mark_lost(run: Run) -> None:
    from tfx_plugin.runs import job, orphans

    orphans.stop_owned(run.id)
    job.close_unfinished_jobs(run)
    if run.record.after is None:
        with contextlib.suppress(TfxError):
            snapshot_after(run)
        if run.record.changed:
            run.notice("the changes are those up to when the loss was noticed, so they may include your own")
    if cancel_request(run.record).exists():
        run.finish("cancelled")
    else:
        fix = f"its log is {run.record.log_path}; `tfx resume {run.id}` takes the work up again"
        if run.record.remote_job_files:
            fix += f"; its jobs in the fleet go on, unless you `tfx cancel {run.id}`"
        run.finish("lost", Problem("the run's supervisor died", fix))


def find_run(name: str | None, cwd: Path) -> RunRecord:
    with Store() as store:
        return find(store, name, find_root(cwd))


def log_lines(record: RunRecord, *, follow: bool) -> Iterator[str]:
    with record.log_path.open("a+", encoding="utf-8", errors="replace") as log:
        log.seek(0)
        while follow and watchlist.is_alive(record.id):
            yield from log
            time.sleep(0.1)
        if follow:
            with Store() as store:
                current(store, record)  # A lost run's last lines are written now.
            watchlist.drop(record.id)
        yield from log


def write_diff(record: RunRecord, out: IO[bytes]) -> None:
    """For a run that is still going, what has changed so far."""
    if record.before:
        snapshots = Snapshots(Path(record.root))
        after = record.after or snapshots.take(f"{record.id}/glance", since=record.before).id
        snapshots.write_diff(record.before, after, out)
