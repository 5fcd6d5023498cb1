"""A run in progress, as its flow sees it. Whoever holds the run's lock is its record's only writer."""

import contextlib
import copy
import dataclasses
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self, TypeVar

from tfx_plugin.runs.codec import decode, encode
from tfx_plugin.runs.records import Problem, RunRecord
from tfx_plugin.runs.store import Store
from tfx_plugin.state import watchlist
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.literals import Status
from tfx_plugin.state.text import one_line

T = TypeVar("T")


class Cancelled(Exception):
    """Unwinds a flow, or one worker's part of it, once that has been told to stop."""


class NotDone(TfxError):
    """Ends a flow whose work fell short, with the status that says how."""

    def __init__(self, status: Status, message: str, *, fix: str) -> None:
        super().__init__(message, fix=fix)
        self.status: Status = status


def cancel_request(record: RunRecord, worker: str | None = None) -> Path:
    """A file, because a signal cannot leave a sandbox's pid namespace."""
    return record.folder / (f"cancel-{worker}" if worker else "cancel")


@dataclasses.dataclass
class _Shared:
    record: RunRecord
    lock: threading.RLock


class Run:
    def __init__(self, store: Store, record: RunRecord) -> None:
        self.store, self.id, self.root = store, record.id, Path(record.root)
        self.request = store.request(record.id)
        self.worker: str | None = None
        self.env: dict[str, str] = {}
        self._shared = _Shared(record, threading.RLock())

    def for_worker(self, name: str, index: int) -> Self:
        """The same run as one member of a team sees it: with steps, log lines and a stop of its own."""
        view = copy.copy(self)
        view.worker, view.env = name, {"TFX_WORKER_INDEX": str(index)}
        return view

    @property
    def record(self) -> RunRecord:
        return self._shared.record

    @contextlib.contextmanager
    def editing(self) -> Iterator[RunRecord]:
        """The record, which no other thread changes meanwhile."""
        with self._shared.lock:
            yield self.record

    def update(self, **fields: Any) -> None:
        with self.editing() as record:
            self._shared.record = dataclasses.replace(record, **fields)
            self.store.save(self.record)

    def qualified(self, step: str) -> str:
        return f"{self.worker}_{step}" if self.worker else step

    def step(self, name: str, kind: type[T], work: Callable[[], T]) -> T:
        """Do `work` once: in a resumed run, a step that had finished answers from the journal."""
        if (saved := self.store.step(self.id, self.qualified(name))) is not None:
            return decode(kind, saved)
        result = work()
        self.store.save_step(self.id, self.qualified(name), encode(result))
        return result

    def log(self, text: str) -> None:
        """One line for `tfx logs`; the latest is also the run's progress line."""
        with self.record.log_path.open("a", encoding="utf-8") as log:
            log.write(f"{time.strftime('%H:%M:%S')} {one_line(self._signed(text), 400)}\n")

    def notice(self, text: str) -> None:
        with self.editing() as record:
            if self._signed(text) not in record.notices:
                self.update(notices=[*record.notices, self._signed(text)])
                self.log(text)

    def is_cancelled(self) -> bool:
        return any(cancel_request(self.record, who).exists() for who in {None, self.worker})

    def stop_if_cancelled(self) -> None:
        if self.is_cancelled():
            raise Cancelled

    def sleep_until(self, moment: float) -> None:
        while (left := moment - time.time()) > 0:
            self.stop_if_cancelled()
            time.sleep(min(left, 0.1))

    def publish(self) -> None:
        """Leave hooks and the HUD what they show of this run."""
        with self.editing() as record:
            working = [job for job in self.store.jobs(self.id) if job.outcome is None]
            watchlist.put(
                self.id,
                title=record.title,
                status="running" if record.is_live else record.status,
                session=record.host_session,
                started=record.started,
                lanes=[job.lane for job in working],
                machines=[job.machine for job in working if job.machine],
            )

    def finish(self, status: Status, error: Problem | None = None) -> None:
        self._note_authors()
        workers = [
            dataclasses.replace(worker, status="stopped") if worker.status in ("pending", "running") else worker
            for worker in self.record.workers
        ]
        self.update(status=status, error=error, ended=time.time(), workers=workers)
        self.publish()
        self.log(f"{status}: {error.message}" if error else status)

    def _note_authors(self) -> None:
        if not self.record.changed:
            return
        from tfx_plugin.runs import authors

        try:
            authors.note_run(self.store, self.record)
        except (OSError, TfxError) as error:
            self.notice(f"could not record who wrote these changes: {error}")

    def _signed(self, text: str) -> str:
        return f"[{self.worker}] {text}" if self.worker else text
