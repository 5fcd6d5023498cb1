"""The process that displays a team: its results file, its tmux panes, and its rows in `claude agents`.

It is separate from the supervisor, which kills all its descendants, and a failure here must not affect the run.
"""

import contextlib
import functools
import os
import shlex
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import BinaryIO

from tfx_plugin.config import settings
from tfx_plugin.runs import lookup, process
from tfx_plugin.runs.records import RunRecord
from tfx_plugin.runs.run import parent_jobs
from tfx_plugin.runs.store import Store
from tfx_plugin.state import files, locks, paths, programs
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.programs import wait_until
from tfx_plugin.state.text import one_line
from tfx_plugin.teams.status import WorkerStatus, index_path, results_index, worker_lines, worker_statuses
from tfx_plugin.terminals import viewer
from tfx_plugin.terminals.multiplexer import Panes, run_here

_TICK_SECONDS = 0.1
_CLOSING_SECONDS = 10


@dataclass(frozen=True)
class View:
    layout: str | None
    """None for no panes."""
    rows: bool
    version: int = 1


def start(run_id: str, view: View | None = None) -> None:
    """Without `view`, reuse the run's saved view, and do nothing if it has none."""
    with contextlib.suppress(OSError):
        if view:
            files.write_json(_file(run_id, "json"), asdict(view))
        elif not os.path.exists(_file(run_id, "json")):
            return
        with locks.hold(_file(run_id, "lock")) as lock, open(_file(run_id, "log"), "ab") as log:
            process.start_detached(__name__, run_id, lock=lock, log=log)


def await_end(run_id: str) -> None:
    """Wait for the watcher to exit. After that, the results file of a finished run is final."""
    wait_until(lambda: not locks.is_held(_file(run_id, "lock")), _CLOSING_SECONDS, interval=0.01)


def panes_of(run_id: str) -> Panes:
    return Panes(run_id, functools.partial(run_here, cwd="/", env=process.inherited_env()))


class _Watcher:
    def __init__(self, record: RunRecord, view: View) -> None:
        self._logs, self._panes = _WorkerLogs(record), panes_of(record.id)
        self._index: object = None
        # A server or a daemon started from inside a worker would be ended with that worker.
        is_nested = bool(parent_jobs())
        self._layout = view.layout if programs.find(settings.multiplexer()) and not is_nested else None
        self._adds_rows = view.rows and "CLAUDECODE" in os.environ and not is_nested
        self._listed: set[str] = set()

    def show(self, record: RunRecord, workers: Sequence[WorkerStatus]) -> None:
        if (latest := results_index(record, workers)) != self._index and files.try_write_json(
            str(index_path(record)), latest
        ):
            self._index = latest
        self._logs.update(workers)
        if self._layout and any(not worker.is_over for worker in workers):
            layout, self._layout = self._layout, None
            with _optional(record, "tmux panes"):
                self._panes.open({_label(worker): self._pane_command(record, worker) for worker in workers}, layout)
        unlisted = [worker for worker in workers if worker.status == "running" and worker.name not in self._listed]
        if self._adds_rows and unlisted:
            # Adding a row is slow, so add one per tick, and give up after the first failure.
            self._adds_rows = False
            with _optional(record, "rows in `claude agents`"):
                self._add_row(record, unlisted[0])
                self._adds_rows = True

    def close(self) -> None:
        self._panes.close()

    def _pane_command(self, record: RunRecord, worker: WorkerStatus) -> list[str]:
        return viewer.command(self._logs.path(worker.name), _file(record.id, "lock"))

    def _add_row(self, record: RunRecord, worker: WorkerStatus) -> None:
        """The row prints the log. A row that attached to tmux would be listed under "Needs input" and never end."""
        log_path = self._logs.path(worker.name)
        name, command = f"tfx {record.id} {worker.name}", shlex.join(viewer.command(log_path, log_path))
        argv = ["claude", "--bg", "--name", name, "--exec", command]
        run_here(argv, cwd=record.root, env=process.inherited_env())
        self._listed.add(worker.name)


def _watch(run_id: str) -> None:
    with Store() as store:
        first = store.get(run_id)
        with contextlib.closing(_Watcher(first, View(**files.read_json(_file(run_id, "json"))))) as watcher:
            # A resumed run gets a new watcher, which waits for this one's lock.
            while (record := lookup.current(store, store.get(run_id))).resumes == first.resumes:
                watcher.show(record, worker_statuses(store, record))
                if not record.is_live:
                    break
                time.sleep(_TICK_SECONDS)


@contextlib.contextmanager
def _optional(record: RunRecord, what: str) -> Iterator[None]:
    try:
        yield
    except TfxError as failure:
        with record.log_path.open("a", encoding="utf-8") as log:
            log.write(f"{time.strftime('%H:%M:%S')} going on without {what}: {one_line(failure.message, 300)}\n")


def _label(worker: WorkerStatus) -> str:
    return f"{worker.name}: {worker.title}"


def _file(run_id: str, kind: str) -> str:
    return os.path.join(paths.run_dir(run_id), f"watcher.{kind}")


class _WorkerLogs:
    """One log file per worker. It stays locked until its last line, the worker's final status, is written."""

    def __init__(self, record: RunRecord) -> None:
        self._record = record
        self._read_bytes = 0
        self._files: dict[str, BinaryIO] = {}

    def path(self, worker: str) -> str:
        return str(self._record.folder / f"feed-{worker}.log")

    def update(self, workers: Sequence[WorkerStatus]) -> None:
        # A resumed run starts out with its workers as they had ended.
        if not self._files and all(worker.is_over for worker in workers):
            return
        for worker in workers:
            if worker.name not in self._files:
                self._files[worker.name] = locks.hold(self.path(worker.name))
                self._files[worker.name].truncate(0)
                self._write(worker.name, f"{worker.role}: {worker.title}")
        for clock, name, text in worker_lines(self._new_lines()):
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


if __name__ == "__main__":
    _watch(sys.argv[1])
