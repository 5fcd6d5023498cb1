"""Ending every process of a job, those that left its process group included."""

import contextlib
import os
import time
from collections.abc import Callable

import psutil

from tfx_plugin.runs.environment import lineage
from tfx_plugin.state import system

_GRACE_SECONDS = 3


def end_owned(owner: str, *, leader: int | None = None) -> None:
    """End what a job, or all the jobs of a run, started; `leader` is the pid that opened its session."""

    def is_owned(process: psutil.Process) -> bool:
        if system.session_of(process.pid) == leader:
            return True
        return any(job == owner or job.startswith(f"{owner}.") for job in lineage(process.environ()))

    def find() -> set[psutil.Process]:
        found = set()
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if process not in found and process.pid != os.getpid() and is_owned(process):
                    found |= {process, *process.children(recursive=True)}
        return found

    _end(find)


def end_adopted() -> None:
    """End the supervisor's descendants, which on Linux include orphans that have shed every mark."""
    _end(lambda: set(psutil.Process().children(recursive=True)))


def _end(find: Callable[[], set[psutil.Process]]) -> None:
    """TERM first, so that a CLI can save its session; then KILL, looking again for any born meanwhile."""
    doomed: set[psutil.Process] = set()
    for stop in (psutil.Process.terminate, psutil.Process.kill, psutil.Process.kill):
        doomed = set(filter(_is_living, doomed | find()))
        if not doomed:
            return
        for process in doomed:
            # psutil compares start times, so a reused pid gets no signal.
            with contextlib.suppress(psutil.Error):
                stop(process)
        deadline = time.monotonic() + _GRACE_SECONDS
        while any(map(_is_living, doomed)) and time.monotonic() < deadline:
            time.sleep(0.01)


def _is_living(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
