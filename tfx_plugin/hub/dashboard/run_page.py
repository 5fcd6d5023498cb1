"""One run as its page shows it.

Viewing a run does not take it off the watchlist, so the Claude Code session that started it is still told when it ends.
"""

import dataclasses
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tfx_plugin.flows.queue.table import Row, row_of
from tfx_plugin.flows.queue.tasks import Task
from tfx_plugin.hub.dashboard import actions, findings, search
from tfx_plugin.hub.dashboard.needs import need_of
from tfx_plugin.runs import branch_runs, lookup
from tfx_plugin.runs.records import QUEUE_FLOW, RunRecord, from_json
from tfx_plugin.runs.run import report_fields
from tfx_plugin.runs.store import Store
from tfx_plugin.state import files

_TEXT_BYTES, _ENDING_BYTES = 200_000, 4000
_CHECK_ENDED = re.compile(r"^\S+ (?:\[(.+?)\] )?(\S+) (?:passed$|failed with exit (-?\d+))", re.MULTILINE)
_COLOUR_CODES = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")


@dataclass(frozen=True)
class Excerpt:
    text: str
    cut: bool


@dataclass(frozen=True)
class LatestCheck:
    state: Literal["running", "stopped", "passed", "failed"]
    log_path: str
    exit_code: int | None = None
    step: str | None = None
    """Given for any check but the one that judged the run: an unfinished one, a baseline, or a worker's."""


def run_detail(record: RunRecord) -> dict[str, object]:
    """The run's receipt, with what has become of it, of its findings and of its tasks since."""
    with Store() as store:
        search.update_index(store)
        shown, followers = lookup.receipt(store, record), search.followers(store, record.id)
        need, check = need_of(store, record, followers), latest_check(record)
        recorded = {
            job.id: vars(job) | {"offset": lookup.seconds_at_work(store, record, job.started)}
            for job in store.jobs(record.id)
        }
        return shown.as_json | {
            "jobs": [recorded[job.id] | vars(job) for job in shown.jobs],
            "price": str(shown.cost),
            "findings": findings.of_review(store, record, shown.report),
            "tasks": _tasks(store, record),
            "need": need,
            "followers": [{"id": later.id, "flow": later.flow, "status": later.status} for later in followers],
            "latest_check": check and vars(check) | {"ending": _tail(Path(check.log_path), _ENDING_BYTES).text},
            "offers": actions.offers(store, record, need),
        }


def log(record: RunRecord) -> Excerpt:
    return _tail(record.log_path, _TEXT_BYTES)


def check_output(record: RunRecord) -> Excerpt:
    check = latest_check(record)
    return _tail(Path(check.log_path), _TEXT_BYTES) if check else Excerpt("", False)


def latest_check(record: RunRecord) -> LatestCheck | None:
    """A record has only the check that judged the run. Any other is known by its output's file and the run's log."""
    judged = _ended(record.check.log_path, record.check.exit_code) if record.check else None
    outputs = [path for path in record.folder.glob("*.log") if not path.name.startswith(("watcher.", "feed-"))]
    newest = max(outputs, key=lambda path: files.modified(str(path)), default=None)
    if newest is None or (judged and os.path.basename(judged.log_path) == newest.name):
        return judged
    ends = _CHECK_ENDED.findall(log(record).text)
    code = {f"{worker}_{step}" if worker else step: int(code or 0) for worker, step, code in ends}.get(newest.stem)
    if code is not None:
        return judged or _ended(str(newest), code, newest.stem)
    if record.is_live or record.status in ("cancelled", "lost"):
        return LatestCheck("running" if record.is_live else "stopped", str(newest), step=newest.stem)
    return judged


def _ended(log_path: str, exit_code: int, step: str | None = None) -> LatestCheck:
    return LatestCheck("failed" if exit_code else "passed", log_path, exit_code, step)


def _tail(path: Path, limit: int) -> Excerpt:
    return Excerpt(_COLOUR_CODES.sub("", files.last_lines(path, limit)), files.head(path, limit)[1])


def _tasks(store: Store, record: RunRecord) -> list[Row]:
    """A task may have been answered, merged or dropped since the queue wrote its table."""

    def current(row: Row) -> Row:
        if not (row.run and (found := store.with_prefix(row.run))):
            return row
        latest = branch_runs.latest_of(store, found[0])
        now = row_of(store, Task(row.task, row.issue), latest)
        is_dropped = store.step(latest.id, branch_runs.DROPPED) and not now.pull_request_url
        return dataclasses.replace(now, status="dropped", error=None) if is_dropped else now

    saved = report_fields(record).get("tasks", []) if record.flow == QUEUE_FLOW else []
    return [current(row) for row in from_json(list[Row], saved)]
