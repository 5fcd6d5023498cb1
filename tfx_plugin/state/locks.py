"""Locks that the kernel drops when their holder dies.

That makes a held lock proof of life: unlike a pid it cannot be reused, and it reads the same from
inside a sandbox's pid namespace.
"""

from __future__ import annotations

import fcntl

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO


def hold(path: str, *, shared: bool = False) -> BinaryIO:
    """Wait for the lock. It lasts until the returned file is closed, in forked children too."""
    file = open(path, "ab")  # noqa: SIM115
    fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
    return file


def try_hold(path: str) -> BinaryIO | None:
    file = open(path, "ab")  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


def is_held(path: str) -> bool:
    """Whether someone holds the lock exclusively. Those who only ask never disturb each other."""
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
