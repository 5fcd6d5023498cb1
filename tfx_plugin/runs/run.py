"""A run in progress, as its flow sees it. Whoever holds the run's lock is its record's only writer."""

import dataclasses
import threading
import time
from pathlib import Path
from typing import Any

from tfx_plugin.runs.records import Problem, RunRecord
from tfx_plugin.runs.store import Store
from tfx_plugin.state import watchlist
from tfx_plugin.state.terminal import one_line
from tfx_plugin.state.words import Status


class Cancelled(Exception):
    """Unwinds a flow once the user has cancelled its run."""


def cancel_request(record: RunRecord) -> Path:
    """A file, because a signal cannot leave a sandbox's pid namespace."""
    return record.folder / "cancel"


class Run:
    def __init__(self, store: Store, record: RunRecord) -> None:
        self.store, self.record = store, record
        self.id, self.root = record.id, Path(record.root)
        self.request = store.request(record.id)
        self._lock = threading.RLock()

    def update(self, **fields: Any) -> None:
        with self._lock:
            self.record = dataclasses.replace(self.record, **fields)
            self.store.save(self.record)

    def log(self, text: str) -> None:
        """One line for `tfx logs`; the latest is also the run's progress line."""
        with self.record.log_path.open("a", encoding="utf-8") as log:
            log.write(f"{time.strftime('%H:%M:%S')} {one_line(text, 400)}\n")

    def notice(self, text: str) -> None:
        with self._lock:
            if text not in self.record.notices:
                self.update(notices=[*self.record.notices, text])
                self.log(text)

    def is_cancelled(self) -> bool:
        return cancel_request(self.record).exists()

    def stop_if_cancelled(self) -> None:
        if self.is_cancelled():
            raise Cancelled

    def finish(self, status: Status, error: Problem | None = None) -> None:
        self.update(status=status, error=error, ended=time.time())
        watchlist.put(self.id, title=self.record.title, status=status, session=self.record.host_session)
        self.log(f"{status}: {error.message}" if error else status)
