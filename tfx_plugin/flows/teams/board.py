"""Where each worker of a run stands: what the table, the panes and the index all show."""

import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tfx_plugin.runs.records import RunRecord
from tfx_plugin.runs.store import Store
from tfx_plugin.state import files

_SIGNED = re.compile(r"(\S+) \[([^\]]+)\] (.*)")
_RECENT_BYTES = 64_000


@dataclass(frozen=True)
class Standing:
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


def board(store: Store, record: RunRecord) -> list[Standing]:
    jobs = {job.worker: job for job in store.jobs(record.id)}
    recent = files.tail(record.log_path, _RECENT_BYTES).splitlines()
    activities = {worker: text for _, worker, text in signed_lines(recent)}
    return [
        Standing(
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


def current_board(run_id: str) -> list[Standing]:
    with Store() as store:
        return board(store, store.get(run_id))


def signed_lines(log: Iterable[str]) -> Iterator[tuple[str, str, str]]:
    """The time, the worker and the text of each line that a worker wrote."""
    return ((found[1], found[2], found[3]) for found in map(_SIGNED.match, log) if found)
