"""The one frozen result of a run. Its fields are the public JSON; the text is rendered from it too."""

import dataclasses
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfx_plugin.git.command import find_root
from tfx_plugin.lanes import Tokens
from tfx_plugin.runs import lookup, run
from tfx_plugin.runs.records import Branch, CheckResult, Job, Problem, RunRecord, Worker
from tfx_plugin.runs.store import Store
from tfx_plugin.state import files, watchlist
from tfx_plugin.state.errors import StillRunning
from tfx_plugin.state.literals import LIVE, Access, Billing, Outcome, Status

ANSWER_BYTES = 12_000

_LISTED_ANSWER_BYTES = 200


@dataclass(frozen=True)
class JobReceipt:
    id: str
    role: str
    lane: str
    model: str
    effort: str | None
    billing: Billing
    outcome: Outcome | None
    seconds: float
    tokens: Tokens
    step: str
    worker: str | None
    machine: str | None


@dataclass(frozen=True)
class Receipt:
    id: str
    status: Status
    verified: bool | None
    answer: str
    answer_path: str | None
    changed: list[str]
    branch: str | None
    notices: list[str]
    error: Problem | None
    pid: int | None
    jobs: list[JobReceipt]
    title: str
    flow: str
    access: Access
    root: str
    started: float
    seconds: float
    check: CheckResult | None
    log_path: str
    activity: str | None
    workers: list[Worker]
    branches: list[Branch]
    concurrency: int | None
    report: dict[str, Any]
    """The flow's own fields, such as a review's verdict."""

    @property
    def as_json(self) -> dict[str, Any]:
        return self.report | {name: value for name, value in vars(self).items() if name != "report"}

    @property
    def exit_code(self) -> int:
        return StillRunning.exit_code if self.is_live else {"done": 0, "partial": 3}.get(self.status, 1)

    @property
    def is_live(self) -> bool:
        return self.status in LIVE


def receipt(store: Store, record: RunRecord, *, answer_bytes: int = ANSWER_BYTES) -> Receipt:
    jobs = store.jobs(record.id)
    latest = (job.answer_path for job in reversed(jobs) if _has_answer(job))
    answer_path = Path(record.answer_path) if record.answer_path else next(latest, None)
    answer, was_cut = files.head(answer_path, answer_bytes) if answer_path else ("", False)
    return Receipt(
        id=record.id,
        status=record.status,
        verified=record.verified,
        answer=f"{answer}\n[cut; the full answer is in {answer_path}]" if was_cut else answer,
        answer_path=str(answer_path) if answer_path else None,
        changed=record.changed,
        branch=record.branches[0].name if record.branches else None,
        notices=record.notices,
        error=record.error,
        pid=record.pid,
        jobs=[_job_receipt(job) for job in jobs],
        title=record.title,
        flow=record.flow,
        access=record.access,
        root=record.root,
        started=record.started,
        seconds=round((record.ended or time.time()) - record.started, 2),
        check=record.check,
        log_path=str(record.log_path),
        activity=activity(record) if record.is_live else None,
        workers=record.workers,
        branches=record.branches,
        concurrency=record.concurrency,
        report={} if record.is_live or answer_bytes < ANSWER_BYTES else run.report_fields(record),
    )


def activity(record: RunRecord) -> str:
    """The log's last line, without its time."""
    return files.tail(record.log_path, 2048).rpartition("\n")[2].partition(" ")[2] or "starting"


def _has_answer(job: Job) -> bool:
    return bool(files.head(job.answer_path, 0)[1])


def _job_receipt(job: Job) -> JobReceipt:
    fields = {field.name: getattr(job, field.name) for field in dataclasses.fields(JobReceipt)}
    if job.outcome is None:
        fields["seconds"] = round(time.time() - job.started, 2)
    return JobReceipt(**fields)


def latest_receipts(cwd: Path | None, limit: int) -> list[Receipt]:
    """The latest runs, newest first: of the repository at `cwd`, or of all."""
    with Store() as store:
        records = store.latest(cwd and find_root(cwd), limit)
        return [seen_receipt(store, lookup.current(store, record), _LISTED_ANSWER_BYTES) for record in records]


def wait_for_receipt(record: RunRecord, seconds: float | None, *, answer_bytes: int = ANSWER_BYTES) -> Receipt:
    """The run as it stands when it has ended, or when the time is up."""
    with Store() as store:
        return seen_receipt(store, lookup.wait(store, record, seconds), answer_bytes)


def seen_receipt(store: Store, record: RunRecord, answer_bytes: int) -> Receipt:
    if not record.is_live:
        watchlist.drop(record.id)
    return receipt(store, record, answer_bytes=answer_bytes)
