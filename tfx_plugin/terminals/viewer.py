"""What a worker's pane or row runs: `viewer.py FILE LOCK` prints FILE as it grows, for as long as LOCK is held.

It needs only the standard library, because one copy runs for each worker, in an environment that triflux does not set.
"""

import os
import sys
import time


def command(file: str, lock: str) -> list[str]:
    return [sys.executable, "-I", "-S", __file__, file, lock]


def show(file: str, lock: str) -> bool:
    """Print the file. Returns whether its last line says that the worker completed."""
    from tfx_plugin.state import locks

    last, is_held = b"", True
    with open(file, "rb") as lines:
        while is_held:
            if is_held := locks.is_held(lock):
                time.sleep(0.2)
            for last in lines:
                sys.stdout.buffer.write(last)
            sys.stdout.flush()
    return last == b"completed\n"


if __name__ == "__main__":
    sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))
    sys.exit(not show(*sys.argv[1:]))
