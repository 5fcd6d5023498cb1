"""A run's log, dealt out into one file for each worker, which its pane and its row show."""

from collections.abc import Sequence
from typing import BinaryIO

from tfx_plugin.flows.teams.board import Standing, signed_lines
from tfx_plugin.runs.records import RunRecord
from tfx_plugin.state import locks


class Feeds:
    """A worker's file is locked until its last line, which is how it ended."""

    def __init__(self, record: RunRecord) -> None:
        self._record = record
        self._read_bytes = 0
        self._files: dict[str, BinaryIO] = {}

    def path(self, worker: str) -> str:
        return str(self._record.folder / f"feed-{worker}.log")

    def update(self, workers: Sequence[Standing]) -> None:
        # A resumed run starts out with its workers as they had ended.
        if not self._files and all(worker.is_over for worker in workers):
            return
        for worker in workers:
            if worker.name not in self._files:
                self._files[worker.name] = locks.hold(self.path(worker.name))
                self._files[worker.name].truncate(0)
                self._write(worker.name, f"{worker.role}: {worker.title}")
        for clock, name, text in signed_lines(self._new_lines()):
            self._write(name, f"{clock} {text}")
        for worker in workers:
            if worker.is_over:
                self._write(worker.name, worker.status)
                self._files[worker.name].close()

    def _new_lines(self) -> list[str]:
        with self._record.log_path.open("rb") as log:
            log.seek(self._read_bytes)
            whole, newline, _ = log.read().rpartition(b"\n")
        self._read_bytes += len(whole + newline)
        return whole.decode(errors="replace").splitlines()

    def _write(self, worker: str, line: str) -> None:
        if (file := self._files.get(worker)) and not file.closed:
            file.write(f"{line}\n".encode())
            file.flush()
