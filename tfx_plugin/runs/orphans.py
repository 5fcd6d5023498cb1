"""Stopping processes: all that a job started, or a background process that holds a lock."""

import contextlib
import os
import re
from collections.abc import Callable

import psutil

from tfx_plugin.runs.run import PARENT_JOBS, parent_jobs
from tfx_plugin.state import locks, programs, system
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.programs import wait_until

_GRACE_SECONDS = 3

_RELEASE_SECONDS = 10
# On macOS, psutil lets a SystemError out when the kernel refuses to describe a process.
_UNREADABLE = (psutil.Error, OSError, SystemError)


def stop_owned(owner: str, *, leader: int | None = None) -> None:
    """End what a job, or all the jobs of a run, started; `leader` is the pid that opened its session."""

    def has_mark(process: psutil.Process) -> bool:
        return any(job == owner or job.startswith(f"{owner}.") for job in parent_jobs(process.environ()))

    def find() -> set[psutil.Process]:
        found = set()
        for pid in psutil.pids():
            with contextlib.suppress(*_UNREADABLE):
                session = system.session_of(pid)
                # Most of Linux's processes are the kernel's threads, and unlike a job's they are in no session.
                if pid == os.getpid() or (leader and not session):
                    continue
                process = psutil.Process(pid)
                if process not in found and (session == leader or has_mark(process)):
                    found |= {process, *process.children(recursive=True)}
        return found

    _stop(find)


def stop_descendants() -> None:
    """End the supervisor's descendants, which on Linux include orphans that have shed every mark."""
    _stop(lambda: set(psutil.Process().children(recursive=True)))


def _stop(find: Callable[[], set[psutil.Process]]) -> None:
    """TERM first, so that a CLI can save its session; then KILL, looking again for any born meanwhile."""
    remaining: set[psutil.Process] = set()
    for stop in (psutil.Process.terminate, psutil.Process.kill, psutil.Process.kill):
        remaining = set(filter(_is_living, remaining | _without_users_tmux(find())))
        if not remaining:
            return
        for process in remaining:
            # psutil compares start times, so a reused pid gets no signal.
            with contextlib.suppress(*_UNREADABLE):
                stop(process)
        _wait_for_exit(remaining)


def _without_users_tmux(processes: set[psutil.Process]) -> set[psutil.Process]:
    """Whoever starts the server on tmux's default socket, the user's own sessions are opened on it from then on."""
    spared = set()
    for process in processes:
        with contextlib.suppress(*_UNREADABLE, TfxError):
            if process.name().startswith("tmux") and (socket := _default_socket(process)):
                spared |= {process, *process.children(recursive=True)}
                # Otherwise each new pane would pass for a worker.
                programs.output([process.exe(), "-S", socket, "set-environment", "-gu", PARENT_JOBS])
    return processes - spared


def _default_socket(tmux: psutil.Process) -> str | None:
    names = (str(connection.laddr) for connection in tmux.net_connections("unix"))
    return next((name for name in names if re.search(r"/tmux-\d+/default$", name)), None)


def _wait_for_exit(processes: set[psutil.Process]) -> None:
    wait_until(lambda: not any(map(_is_living, processes)), _GRACE_SECONDS, interval=0.01)


def _is_living(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except _UNREADABLE:
        return False


def stop_lock_holder(pid: int, lock: str) -> bool:
    """Gently, then by force. Returns whether the lock is free."""
    for end in (psutil.Process.terminate, psutil.Process.kill):
        with contextlib.suppress(*_UNREADABLE):
            process = psutil.Process(pid)
            # In another pid namespace, this number is someone else's.
            if os.path.realpath(lock) in (file.path for file in process.open_files()):
                end(process)
        if wait_for_release(lock):
            return True
    return False


def wait_for_release(lock: str) -> bool:
    return wait_until(lambda: not locks.is_held(lock), _RELEASE_SECONDS)
