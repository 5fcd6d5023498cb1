"""Waiting for a condition."""

from __future__ import annotations

import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    T = TypeVar("T")


def wait_until(condition: Callable[[], T], seconds: float | None, *, interval: float = 0.02) -> T:
    """The first true result of `condition`, or its last one when the time is up. With None there is no limit."""
    started = time.monotonic()
    while not (result := condition()) and (seconds is None or time.monotonic() - started < seconds):
        time.sleep(interval)
    return result
