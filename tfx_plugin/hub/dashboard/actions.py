"""What the page can do to a run. Each action calls the function behind the command of its name.

The page gives a run's id, an answer's text and the name of a kept branch, and never a check or an access level.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin import flows
from tfx_plugin.flows import merge
from tfx_plugin.hub import limits
from tfx_plugin.hub.dashboard.needs import Need
from tfx_plugin.launch import resume
from tfx_plugin.launch.start import start_run
from tfx_plugin.runs import branch_runs, lookup, undo
from tfx_plugin.runs.cancel import cancel_run
from tfx_plugin.runs.records import FLEET_ATTEMPT, QUEUE_FLOW, RunRecord
from tfx_plugin.runs.store import Store
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.teams import watcher

_STARTS_WORK = ("reply", "accept", "resume", "merge")


@dataclass(frozen=True)
class Offer:
    verb: str
    branch: str = ""
    refusal: str | None = None
    """Why this has to be done in a terminal."""


@dataclass(frozen=True)
class Done:
    run: str
    """The one to look at next."""
    notices: Sequence[str] = ()


def offers(store: Store, record: RunRecord, need: Need | None) -> list[Offer]:
    if record.is_live:
        return [Offer("cancel")]
    if record.flow == FLEET_ATTEMPT:
        return []
    is_undone, kept = lookup.undone_by(store, record.id) is not None, branch_runs.waiting_branches(store, record)
    # A transaction commits each step, so an undo would leave a tree that its next step refuses.
    is_in_tree = bool(record.changed and record.before and record.after) and not record.flow.startswith(("tx.", "undo"))
    applies = {
        "reply": need in ("question", "test edits") and any(job.session for job in store.jobs(record.id)),
        "accept": need == "test edits",
        "resume": not is_undone and _can_resume(store, record),
        "merge": bool(kept) and record.flow != QUEUE_FLOW,
        "undo": is_in_tree and not is_undone,
        "redo": is_in_tree and is_undone,
    }
    verbs = [verb for verb, does in applies.items() if does]
    refusal = _refusal(record) if any(verb in _STARTS_WORK for verb in verbs) else None
    racers = [branch.short_name for branch in kept] if record.flow == "race" else [""]
    return [
        Offer(verb, branch, refusal if verb in _STARTS_WORK else None)
        for verb in verbs
        for branch in (racers if verb == "merge" else [""])
    ]


def _can_resume(store: Store, record: RunRecord) -> bool:
    """A run that its check has failed would only end the same way again."""
    is_judged = record.status in ("failed", "stuck", "partial") and record.check and record.flow != QUEUE_FLOW
    is_advised = record.error and "`tfx resume" in record.error.fix
    if record.status in ("done", "needs_input", "conflict") or (is_judged and not is_advised):
        return False
    is_closed = any(store.step(record.id, step) for step in (branch_runs.DROPPED, branch_runs.CONTINUED_BY))
    return not is_closed and record.flow in flows.FLOWS and flows.load(record.flow).resumable


def _refusal(record: RunRecord) -> str | None:
    try:
        limits.require_usual_access(record, "resume")
    except TfxError as error:
        return error.message
    return None


def act(record: RunRecord, verb: str, *, text: str, branch: str) -> Done:
    root = Path(record.root)
    if verb in _STARTS_WORK:
        limits.require_usual_access(record, verb)
    match verb:
        case "cancel":
            return Done(cancel_run(record).id)
        case "reply" if not text.strip():
            raise Misuse("the answer is empty", fix="write it in the box first")
        case "reply":
            return Done(resume.reply(_asker(record), text, None, root))
        case "accept":
            return Done(resume.accept(record.id, root))
        case "resume":
            watcher.start(resume.resume(record.id, root))
            return Done(record.id)
        case "merge":
            return Done(start_run(merge.request_for(record.id, (branch,) if branch else (), None, None, root)))
        case "undo" | "redo":
            receipt = (undo.undo if verb == "undo" else undo.redo)(record.id, root)
            return Done(record.id if receipt.status == "done" else receipt.id, receipt.notices)
    raise Misuse(f"a run has no action '{verb}'", fix="open /dashboard again")


def _asker(record: RunRecord) -> str:
    """In a team, the advice names the job of the worker who asked."""
    named = record.error and re.search(rf"`tfx reply ({record.id}\.\d+) ", record.error.fix)
    return named[1] if named else record.id
