"""Whether a run is waiting for the user, and for what."""

from collections.abc import Sequence
from typing import Literal

from tfx_plugin.runs import branch_runs
from tfx_plugin.runs.lookup import undone_by
from tfx_plugin.runs.records import BRANCH_FLOW, FLEET_ATTEMPT, QUEUE_FLOW, RunRecord
from tfx_plugin.runs.store import Store
from tfx_plugin.steps.proof.review import awaited_approvals

Need = Literal["question", "test edits", "conflict", "unmerged branch"]


def need_of(store: Store, record: RunRecord, followers: Sequence[RunRecord]) -> Need | None:
    """`followers` are its replies and merges, oldest first. A queue needs nothing, since each task has its own run."""
    if record.is_live or record.flow in (QUEUE_FLOW, FLEET_ATTEMPT) or store.step(record.id, branch_runs.DROPPED):
        return None
    is_answered = any(later.status == "done" or not later.merges for later in followers)
    if record.status == "needs_input" and not (is_answered or undone_by(store, record.id)):
        if awaited_approvals(store, record.id):
            return "test edits"
        if not record.merges:
            return "question"
    if not branch_runs.waiting_branches(store, record):
        return None
    if [record, *followers][-1].status == "conflict":
        return "conflict"
    is_empty = record.flow == BRANCH_FLOW and not record.changed
    is_settled = record.status == "cancelled" or is_empty or branch_runs.pull_of(store, record)
    return None if is_settled else "unmerged branch"
