"""Stopping a background process whose proof of life is a held lock."""

import contextlib
import os
import time

import psutil

from tfx_plugin.state import locks

_PATIENCE_SECONDS = 10


def stop(pid: int, lock: str) -> bool:
    """Gently, then by force. Returns whether the lock is free."""
    for end in (psutil.Process.terminate, psutil.Process.kill):
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            # In another pid namespace, this number is someone else's.
            if os.path.realpath(lock) in (file.path for file in process.open_files()):
                end(process)
        if wait_for_end(lock):
            return True
    return False


def wait_for_end(lock: str) -> bool:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while locks.is_held(lock) and time.monotonic() < deadline:
        time.sleep(0.02)
    return not locks.is_held(lock)
