"""Locks that the kernel drops when their holder dies.

That makes a held lock proof of life: unlike a pid it cannot be reused, and it reads the same from
inside a sandbox's pid namespace.
"""

from __future__ import annotations

from tfx_plugin.state import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO


def hold(path: str, *, shared: bool = False) -> BinaryIO:
    """Wait for the lock. It lasts until the returned file is closed, in forked children too."""
    return system.open_locked(path, shared=shared, wait=True)


def try_hold(path: str) -> BinaryIO | None:
    try:
        return system.open_locked(path, shared=False, wait=False)
    except BlockingIOError:
        return None


def is_held(path: str) -> bool:
    """Whether someone holds the lock exclusively. Those who only ask never disturb each other."""
    try:
        system.open_locked(path, shared=True, wait=False, create=False).close()
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def wait_until_free(path: str) -> None:
    """Unlike asking `is_held` again and again, this costs nothing meanwhile and returns at once."""
    if is_held(path):
        system.open_locked(path, shared=True, wait=True, create=False).close()
