"""How many jobs of a run may go at once: one more after each success, half as many after an overload."""

import contextlib
import threading
from collections.abc import Callable, Iterator


def adapted_limit(limit: int, ceiling: int, *, overloaded: bool) -> int:
    return max(1, limit // 2) if overloaded else min(ceiling, limit + 1)


class ConcurrencyLimit:
    def __init__(self, ceiling: int) -> None:
        self.limit = self._ceiling = ceiling
        self._inside = 0
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def slot(self, while_waiting: Callable[[], None]) -> Iterator[None]:
        with self._changed:
            while self._inside >= self.limit:
                while_waiting()
                self._changed.wait(0.1)
            self._inside += 1
        try:
            yield
        finally:
            with self._changed:
                self._inside -= 1
                self._changed.notify_all()

    def adapt(self, *, overloaded: bool) -> None:
        with self._changed:
            self.limit = adapted_limit(self.limit, self._ceiling, overloaded=overloaded)
            self._changed.notify_all()
