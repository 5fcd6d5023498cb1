"""Having a copy of this process do a part of its work, on another core."""

import os
import pickle
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


@contextmanager
def forked(work: Callable[[], T]) -> Iterator[Callable[[], T | None]]:
    """Yields a function that waits for the result. That is None if the work failed, or a fork is not safe here."""
    if sys.platform != "linux" or threading.active_count() > 1:
        yield lambda: None
        return
    with tempfile.TemporaryFile() as answer:
        if not (child := os.fork()):
            try:
                pickle.dump(work(), answer)
                answer.flush()
                os._exit(0)
            finally:
                os._exit(1)

        def result() -> T | None:
            ending = os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
            answer.seek(0)
            return pickle.load(answer) if ending and ending.si_status == 0 else None

        try:
            yield result
        finally:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
