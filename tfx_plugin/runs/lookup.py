"""Finding a run, and reading its receipt and log. Every read checks that the supervisor is still alive.

A receipt's fields are the public JSON, and the text is rendered from it too.
"""

import contextlib
import dataclasses
import os
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfx_plugin.git.command import find_root
from tfx_plugin.lanes import Tokens
from tfx_plugin.runs import run
from tfx_plugin.runs.records import (
    BRANCH_FLOW,
    QUEUE_FLOW,
    Branch,
    CheckResult,
    Cost,
    Job,
    Problem,
    Proof,
    RunRecord,
    Worker,
    total_cost,
)
from tfx_plugin.runs.run import Run, cancel_request, pauses_of, snapshot_after
from tfx_plugin.runs.store import Store
from tfx_plugin.state import files, locks, paths, watchlist
from tfx_plugin.state.errors import Misuse, StillRunning, TfxError
from tfx_plugin.state.literals import LIVE, Access, Billing, Outcome, Status
from tfx_plugin.state.programs import wait_until
from tfx_plugin.state.text import one_line, some_of

ANSWER_BYTES = 12_000
UNDONE_BY = "undone-by"
_EXIT_CODES = {"done": 0, "partial": 3, "needs_input": 4}

_LISTED_ANSWER_BYTES = 200
_GLANCE_SECONDS = 2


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
    dollars: float | None
    step: str
    worker: str | None
    machine: str | None


@dataclass(frozen=True)
class Receipt:
    id: str
    status: Status
    verified: bool | None
    proof: Proof | None
    answer: str
    answer_path: str | None
    changed: list[str]
    branch: str | None
    notices: list[str]
    error: Problem | None
    pid: int | None
    jobs: list[JobReceipt]
    cost: Cost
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
    undone: bool
    report: dict[str, Any]
    """The flow's own fields, such as a review's verdict."""

    @property
    def as_json(self) -> dict[str, Any]:
        return self.report | {name: value for name, value in vars(self).items() if name != "report"}

    @property
    def exit_code(self) -> int:
        return StillRunning.exit_code if self.is_live else _EXIT_CODES.get(self.status, 1)

    @property
    def is_live(self) -> bool:
        return self.status in LIVE


def receipt(store: Store, record: RunRecord, *, answer_bytes: int = ANSWER_BYTES) -> Receipt:
    jobs = store.jobs(record.id)
    latest = (job.answer_path for job in reversed(jobs) if _has_answer(job))
    answer_path = Path(record.answer_path) if record.answer_path else next(latest, None)
    answer, was_cut = files.head(answer_path, answer_bytes) if answer_path else ("", False)
    is_undone, error = undone_by(store, record.id) is not None, record.error
    if is_undone and error and f"`tfx undo {record.id}`" in error.fix:
        error = Problem(error.message, f"its changes are undone; `tfx redo {record.id}` brings them back")
    return Receipt(
        id=record.id,
        status=record.status,
        verified=is_verified(record),
        proof=record.proof,
        answer=f"{answer}\n[cut; the full answer is in {answer_path}]" if was_cut else answer,
        answer_path=str(answer_path) if answer_path else None,
        changed=record.changed,
        branch=record.branches[0].name if record.branches else None,
        notices=record.notices,
        error=error,
        pid=record.pid,
        jobs=[_job_receipt(job) for job in jobs],
        cost=total_cost([*jobs, *_jobs_of_tasks(store, record)]),
        title=record.title,
        flow=record.flow,
        access=record.access,
        root=record.root,
        started=record.started,
        seconds=seconds_at_work(store, record),
        check=record.check,
        log_path=str(record.log_path),
        activity=activity(record) if record.is_live else None,
        workers=record.workers,
        branches=record.branches,
        concurrency=record.concurrency,
        undone=is_undone,
        report={} if record.is_live or answer_bytes < ANSWER_BYTES else run.report_fields(record),
    )


def is_verified(record: RunRecord) -> bool | None:
    """Work that passed in a worktree counts only once it is delivered. The record keeps the pass, for a resume."""
    was_cut_short = record.status in ("lost", "cancelled")
    has_delivered_nothing = record.status in ("failed", "conflict") and not record.changed
    is_from_worktree = record.branches or record.merges
    return record.verified and not (is_from_worktree and (was_cut_short or has_delivered_nothing))


def undone_by(store: Store, run_id: str) -> str | None:
    """The undo that took this run back, unless that was undone too."""
    undo_id = store.step(run_id, UNDONE_BY)
    return undo_id if undo_id and not undone_by(store, undo_id) else None


def seconds_at_work(store: Store, record: RunRecord, until: float | None = None) -> float:
    """How long the run had gone on by that moment, or in all, without the time between an end and a resume."""
    until = until or record.ended or time.time()
    pauses = pauses_of(store, record)
    return round(until - record.started - sum(end - start for start, end in pauses if end <= until), 2)


def moved_folders_hint(store: Store | None = None) -> str:
    """For a folder that has no runs, perhaps because it was renamed. Empty if no folder with runs is missing."""
    with contextlib.nullcontext(store) if store else Store() as opened:
        gone = [one_line(str(root), 300) for root in opened.roots() if not root.exists()]
    advice = "if this is that folder, give it its old path again to undo, resume or merge them"
    return f"there are runs of {some_of(gone, 3)}, which is no longer there; {advice}" if gone else ""


def activity(record: RunRecord) -> str:
    """The log's last line, without its time."""
    return files.tail(record.log_path, 2048).rpartition("\n")[2].partition(" ")[2] or "starting"


def _jobs_of_tasks(store: Store, record: RunRecord) -> list[Job]:
    return [job for run_id in _runs_of_tasks(record) for job in store.jobs(run_id)]


def _runs_of_tasks(record: RunRecord) -> list[str]:
    """Each task of a queue is a run of its own."""
    tasks = run.report_fields(record).get("tasks", ()) if record.flow == QUEUE_FLOW else ()
    return [task["run"] for task in tasks if task["run"]]


def _queue_of(store: Store, record: RunRecord) -> RunRecord | None:
    """A queue is older than its tasks, but it is what the user started."""
    earlier = store.open_at(Path(record.root), record.started) if record.flow == BRANCH_FLOW else ()
    return next((queue for queue in earlier if record.id in _runs_of_tasks(queue)), None)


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
        return [seen_receipt(store, record, _LISTED_ANSWER_BYTES) for record in glance(store, records)]


def wait_for_receipt(record: RunRecord, seconds: float | None, *, answer_bytes: int = ANSWER_BYTES) -> Receipt:
    """The run as it stands when it has ended, or when the time is up."""
    with Store() as store:
        now = glance(store, [store.get(record.id)])[0] if seconds == 0 else wait(store, record, seconds)
        return seen_receipt(store, now, answer_bytes)


def seen_receipt(store: Store, record: RunRecord, answer_bytes: int) -> Receipt:
    if not record.is_live:
        watchlist.drop(record.id)
    return receipt(store, record, answer_bytes=answer_bytes)


def find(store: Store, name: str | None, root: Path) -> RunRecord:
    """The run with this id, id prefix or job id; without one, the latest in `root`."""
    return current(store, _stored(store, name, root))


def _stored(store: Store, name: str | None, root: Path) -> RunRecord:
    if not name:
        for record in store.latest(root, 1):
            return _queue_of(store, record) or record
        fix = moved_folders_hint(store) or "start one with `tfx auto`, or see `tfx status --all`"
        raise Misuse(f"there is no run in {root} yet", fix=fix)
    prefix = name.lower().partition(".")[0]
    matches = store.with_prefix(prefix) if prefix.isalnum() else []
    if not matches:
        raise Misuse(f"there is no run '{name}'", fix="`tfx status --all` lists the runs")
    if len(matches) > 1:
        raise Misuse(f"'{name}' fits several runs: {', '.join(run.id for run in matches)}", fix="give more of the id")
    return matches[0]


def current(store: Store, record: RunRecord) -> RunRecord:
    """The record as it is now. A run whose supervisor has died is settled as lost, here."""
    if not record.is_live or watchlist.is_alive(record.id):
        return record
    with record_lock(record):
        run = Run(store, store.get(record.id))
        if run.record.is_live and not watchlist.is_alive(record.id):
            _mark_lost(run)
        return run.record


def glance(store: Store, records: Sequence[RunRecord]) -> list[RunRecord]:
    """`current`, for showing only. Settling a lost run takes a snapshot, which another process does."""
    lost = [record for record in records if _is_unsettled(record) and _is_unsettled(store.get(record.id))]
    started = [record.id for record in lost if _start_settling(record)]
    wait_until(lambda: not any(_is_unsettled(store.get(run_id)) for run_id in started), _GLANCE_SECONDS)
    return [_as_shown(store, record) for record in records]


def _is_unsettled(record: RunRecord) -> bool:
    return record.is_live and not watchlist.is_alive(record.id)


def _start_settling(record: RunRecord) -> bool:
    """False if that is under way already."""
    from tfx_plugin.runs.process import start_detached

    if not (lock := locks.try_hold(os.path.join(paths.private_state_dir("runs", record.id), "settler.lock"))):
        return False
    with lock, record.log_path.open("ab") as log:
        start_detached(__name__, record.id, lock=lock, log=log)
    return True


def _as_shown(store: Store, record: RunRecord) -> RunRecord:
    # A supervisor stores its last status before it lets go of its lock, so the record is read after the lock.
    if not _is_unsettled(record) or not _is_unsettled(record := store.get(record.id)):
        return record
    status, error = _ending(record)
    notice = f"what it changed is still being recorded; `tfx wait {record.id}` waits for that"
    return dataclasses.replace(record, status=status, error=error, notices=[*record.notices, notice])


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
    if seconds is None:
        locks.wait_until_free(watchlist.supervisor_lock(record.id))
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
        with contextlib.suppress(TfxError, OSError, MemoryError):
            snapshot_after(run)
        if run.record.changed and run.record.flow not in ("undo", BRANCH_FLOW):
            run.notice("the changes are those up to when the loss was noticed, so they may include your own")
    run.finish(*_ending(run.record))


def _ending(record: RunRecord) -> tuple[Status, Problem | None]:
    """Of a run whose supervisor has died."""
    if cancel_request(record).exists():
        return "cancelled", None
    if record.flow == "undo":
        return "lost", Problem("it was interrupted", "run the same command again to finish it")
    fix = f"its log is {record.log_path}; `tfx resume {record.id}` takes the work up again"
    if record.remote_job_files:
        fix += f"; its jobs in the fleet go on, unless you `tfx cancel {record.id}`"
    return "lost", Problem("the run's supervisor died", fix)


def find_run(name: str | None, cwd: Path) -> RunRecord:
    """For showing or following a run. To act on one, use `find`."""
    with Store() as store:
        return glance(store, [_stored(store, name, find_root(cwd))])[0]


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


def _settle(run_id: str) -> None:
    with Store() as store:
        current(store, store.get(run_id))


if __name__ == "__main__":
    _settle(sys.argv[1])
