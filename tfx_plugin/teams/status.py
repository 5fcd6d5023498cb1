"""The status of a run's workers, and `tfx-headless/RUN.results.json` for scripts written for the Node triflux."""

import contextlib
import re
import stat
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tfx_plugin.runs import lookup
from tfx_plugin.runs.records import RunRecord
from tfx_plugin.runs.store import Store
from tfx_plugin.state import files, system

_WORKER_LINE = re.compile(r"(\S+) \[([^\]]+)\] (.*)")
_RECENT_BYTES = 64_000


@dataclass(frozen=True)
class WorkerStatus:
    name: str
    title: str
    role: str
    status: str
    lane: str | None
    started: float | None
    ended: float | None
    activity: str
    answer_path: str | None

    @property
    def is_over(self) -> bool:
        return self.status not in ("pending", "running")

    @property
    def seconds(self) -> float:
        return (self.ended or time.time()) - self.started if self.started else 0


def worker_statuses(store: Store, record: RunRecord) -> list[WorkerStatus]:
    jobs = {job.worker: job for job in store.jobs(record.id)}
    recent = files.tail(record.log_path, _RECENT_BYTES).splitlines()
    activities = {worker: text for _, worker, text in worker_lines(recent)}
    return [
        WorkerStatus(
            name=worker.name,
            title=worker.title,
            role=worker.role,
            status=worker.status,
            lane=job.lane if (job := jobs.get(worker.name)) else None,
            started=worker.started,
            ended=worker.ended or record.ended,
            activity=activities.get(worker.name, "") if worker.status == "running" else "",
            answer_path=str(job.answer_path) if job else None,
        )
        for worker in record.workers
    ]


def current_statuses(run_id: str) -> list[WorkerStatus]:
    with Store() as store:
        return worker_statuses(store, store.get(run_id))


def worker_lines(log: Iterable[str]) -> Iterator[tuple[str, str, str]]:
    """The time, the worker and the text of each line that a worker wrote."""
    return ((found[1], found[2], found[3]) for found in map(_WORKER_LINE.match, log) if found)


def index_path(record: RunRecord) -> Path:
    """Use the run's folder if `tfx-headless` in the shared temp folder is a link or belongs to another user."""
    name = f"{record.id}.results.json"
    with contextlib.suppress(OSError):
        folder = Path(tempfile.gettempdir(), "tfx-headless")
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        if stat.S_ISDIR(found.st_mode) and found.st_uid == system.user_id():
            folder.chmod(0o700)
            return folder / name
    return record.folder / name


def results_index(record: RunRecord, workers: Sequence[WorkerStatus]) -> dict[str, Any]:
    return {
        "version": 1,
        "sessionName": record.id,
        "startedAt": _iso_time(record.started),
        "finishedAt": _iso_time(record.ended),
        "completed": not record.is_live,
        "status": record.status,
        "verified": lookup.is_verified(record),
        "proof": vars(record.proof) if record.proof else None,
        "error": vars(record.error) if record.error else None,
        "workers": [_entry(worker, is_lost=record.status == "lost") for worker in workers],
    }


def _entry(worker: WorkerStatus, *, is_lost: bool) -> dict[str, Any]:
    was_stopped = worker.status == "stopped"
    return {
        "paneName": worker.name,
        "displayName": worker.title,
        "cli": worker.lane,
        "role": worker.role,
        "status": "failed" if was_stopped else worker.status,
        "matched": worker.is_over and not was_stopped,
        "exitCode": int(worker.status != "completed") if worker.is_over else None,
        "sessionDead": was_stopped and is_lost,
        "startedAt": _iso_time(worker.started),
        "finishedAt": _iso_time(worker.ended),
        "resultFile": worker.answer_path,
    }


def _iso_time(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
