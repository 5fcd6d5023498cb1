"""`system` on Linux and macOS."""

from __future__ import annotations

import _thread
import fcntl
import os
import sys

assert sys.platform != "win32"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any, BinaryIO

OPEN_PLAIN_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK

replace = os.replace
session_of = os.getsid
user_id = os.geteuid


def open_locked(path: str, *, shared: bool, wait: bool, create: bool = True) -> BinaryIO:
    """Raises BlockingIOError rather than wait."""
    file: BinaryIO = open(path, "ab") if create else open(path, "rb")  # noqa: SIM115
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    except OSError:
        file.close()
        raise
    return file


def sharing(lock: BinaryIO) -> dict[str, Any]:
    """Popen's options for a child that holds `lock` too, from its first instant to its last."""
    return {"pass_fds": [lock.fileno()]}


def apart() -> dict[str, Any]:
    """Popen's options for a child that our terminal cannot stop."""
    return {"start_new_session": True}


def ask(argv: Sequence[str], env: Mapping[str, str]) -> Callable[[bytes], bytes | None]:
    """Start a program. The function that is returned sends its input and gives its output, or None if it fails.

    This is for hooks, to which importing `subprocess` would add a third.
    """
    (source, feed), (answers, sink) = os.pipe(), os.pipe()
    streams = [
        (os.POSIX_SPAWN_DUP2, source, 0),
        (os.POSIX_SPAWN_DUP2, sink, 1),
        (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
    ]
    pid = os.posix_spawn(argv[0], list(argv), env, file_actions=streams)
    os.close(source)
    os.close(sink)

    def finish(data: bytes) -> bytes | None:
        # The program may answer before it has read everything, and both pipes would fill up.
        _thread.start_new_thread(_send, (feed, data))
        with open(answers, "rb") as file:
            output = file.read()
        return None if os.waitpid(pid, 0)[1] else output

    return finish


def _send(pipe: int, data: bytes) -> None:
    try:
        with open(pipe, "wb") as file:
            file.write(data)
    except BrokenPipeError:
        pass


def kill_tree(pid: int) -> None:
    """Kill a child that was started `apart`, and what it started."""
    import signal

    os.killpg(pid, signal.SIGKILL)


def give_way(pid: int) -> None:
    """Lower a child's priority."""
    try:
        os.setpriority(os.PRIO_PROCESS, pid, os.nice(0) + 10)
    except OSError:
        return  # A sandbox may forbid it.


def require_process(pid: int) -> None:
    """Raises OSError if there is none."""
    os.kill(pid, 0)


def open_folder(path: str) -> int:
    """What scandir, stat and `close_folder` take. Through it, the kernel does not walk the path again for each file."""
    return os.open(path, os.O_RDONLY | os.O_DIRECTORY)


def close_folder(folder: int) -> None:
    os.close(folder)
