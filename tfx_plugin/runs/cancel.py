"""Stopping a run, and confirming that it has stopped."""

import contextlib
import os

from tfx_plugin.runs import fleet_query, lookup
from tfx_plugin.runs.lookup import ANSWER_BYTES, Receipt, seen_receipt
from tfx_plugin.runs.records import RunRecord
from tfx_plugin.runs.run import Run, cancel_request
from tfx_plugin.runs.store import Store
from tfx_plugin.state.errors import TfxError

_STOP_SECONDS = 12


def cancel(store: Store, record: RunRecord) -> RunRecord:
    """A run that has ended is left as it is, unless it still has jobs on the fleet."""
    if record.is_live:
        record = _stop(store, record)
    return _cancel_on_fleet(store, record) if record.remote_job_files and record.status != "done" else record


def _cancel_on_fleet(store: Store, record: RunRecord) -> RunRecord:
    with lookup.record_lock(record):
        run = Run(store, store.get(record.id))
        lookup.require_ended(run.record)
        if fleet_query.ask("cancel", run.id):
            run.notice(f"the fleet's partial work has not been applied; `tfx resume {run.id}` continues from it")
        run.finish("cancelled")
    return run.record


def _stop(store: Store, record: RunRecord) -> RunRecord:
    cancel_request(record).touch()
    record = lookup.wait(store, record, _STOP_SECONDS)
    if record.is_live:
        _kill_supervisor(record)
        record = lookup.wait(store, record, _STOP_SECONDS)
    if record.is_live:
        raise TfxError(f"run {record.id} has not stopped yet", fix=f"watch for its end with `tfx wait {record.id}`")
    return record


def _kill_supervisor(record: RunRecord) -> None:
    import psutil

    with contextlib.suppress(psutil.Error):
        process = psutil.Process(record.pid)
        # In another pid namespace this number is someone else, who does not have the run's files open.
        if record.pid and any(record.id in file.path.split(os.sep) for file in process.open_files()):
            process.kill()


def cancel_run(record: RunRecord) -> Receipt:
    with Store() as store:
        return seen_receipt(store, cancel(store, record), ANSWER_BYTES)
