"""How long a caller waits, and how it hears of what only a person can do."""

import time
from collections.abc import Callable
from dataclasses import dataclass

_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Patience:
    seconds: float
    tell: Callable[[str], None] = lambda _: None
    stop_if_cancelled: Callable[[], None] = lambda: None

    def deadline(self) -> float:
        return time.monotonic() + self.seconds

    def pause(self, polls: int = 1) -> None:
        self.stop_if_cancelled()
        time.sleep(polls * _POLL_SECONDS)
