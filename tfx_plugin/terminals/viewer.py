"""What a worker's pane or row runs: `viewer.py FILE LOCK` prints FILE as it grows, for as long as LOCK is held.

It is a script that imports nothing of triflux, because one runs for each worker, in someone else's environment.
"""

import fcntl
import sys
import time


def command(file: str, lock: str) -> list[str]:
    return [sys.executable, "-I", "-S", __file__, file, lock]


def show(file: str, lock: str) -> bool:
    """Whether the last word was that the worker had completed."""
    last, is_held = b"", True
    with open(file, "rb") as lines, open(lock, "rb") as held:
        while is_held:
            try:
                fcntl.flock(held, fcntl.LOCK_SH | fcntl.LOCK_NB)
                is_held = False
            except BlockingIOError:
                time.sleep(0.2)
            for last in lines:
                sys.stdout.buffer.write(last)
            sys.stdout.flush()
    return last == b"completed\n"


if __name__ == "__main__":
    sys.exit(not show(*sys.argv[1:]))
