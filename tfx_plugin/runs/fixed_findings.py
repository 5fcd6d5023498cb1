"""A finding that a run has fixed stays closed only while that run's work stands."""

from collections.abc import Sequence

from tfx_plugin.runs.branch_runs import DELIVERED, DROPPED, LAST_MERGE, latest_of
from tfx_plugin.runs.lookup import undone_by
from tfx_plugin.runs.records import RunRecord
from tfx_plugin.runs.store import Store

_FIXED_BY = "json_extract(record, '$.fixed_by')"


def is_taken_back(store: Store, run_id: str) -> bool:
    """A fix on a branch shares the fate of the last reply, which has taken that branch over."""
    last = next((latest_of(store, record).id for record in store.with_prefix(run_id)), run_id)
    is_given_up = store.step(last, DROPPED) and not store.step(last, DELIVERED)
    return bool(is_given_up or undone_by(store, store.step(last, LAST_MERGE) or last))


def reopen_for_good(store: Store, runs: Sequence[RunRecord]) -> None:
    """Call it before these runs are removed, since only their journals say that they were taken back."""
    fixers = set(store.query(f"SELECT {_FIXED_BY} FROM findings"))
    reopened = "json_set(record, '$.state', 'open', '$.fixed_by', NULL)"
    for run in runs:
        if run.id in fixers and is_taken_back(store, run.id):
            store.query(f"UPDATE findings SET record = {reopened} WHERE {_FIXED_BY} = ?", run.id)
