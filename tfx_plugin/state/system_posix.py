"""`system` on Linux and macOS."""

from __future__ import annotations

import fcntl
import os
import sys

assert sys.platform != "win32"

TYPE_CHECKING = False
if TYPE_CHECKING:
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


def kill_tree(pid: int) -> None:
    """Kill a child that was started `apart`, and what it started."""
    import signal

    os.killpg(pid, signal.SIGKILL)


def require_process(pid: int) -> None:
    """Raises OSError if there is none."""
    os.kill(pid, 0)


def open_folder(path: str) -> int:
    """What scandir, stat and `close_folder` take. Through it, the kernel does not walk the path again for each file."""
    return os.open(path, os.O_RDONLY | os.O_DIRECTORY)


def close_folder(folder: int) -> None:
    os.close(folder)
