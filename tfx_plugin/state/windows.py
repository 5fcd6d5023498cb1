"""A window is one allowance of a plan, such as five hours' worth: how full it is, and when it resets."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

CLAUDE_NAMES = {"five_hour": "5h", "seven_day": "1w", "spend_limit": "spend"}
STALE_AFTER = 15 * 60
_LIFE_WITHOUT_RESET = 5 * 3600
_FURTHEST_RESET = 400 * 86400
_MAX_PERCENT = 9999  # A spend window can pass 100.


class Window:
    """Not a dataclass, which would add half to a hook's time."""

    def __init__(self, name: str, percent: float, resets_at: float | None, seen_at: float) -> None:
        self.name, self.percent, self.resets_at, self.seen_at = name, percent, resets_at, seen_at

    @property
    def ends_at(self) -> float:
        """When the figure stops saying anything."""
        return self.resets_at or self.seen_at + _LIFE_WITHOUT_RESET

    def is_stale(self, now: float) -> bool:
        return now - self.seen_at > STALE_AFTER


def parse(found: Iterable[tuple[object, object, object]], seen_at: float) -> list[Window]:
    """Windows from raw (name, percent, reset time). One without a percentage is dropped, as is a junk time."""
    windows = []
    for name, raw_percent, reset in found:
        percent, resets_at = number(raw_percent), moment(reset)
        if isinstance(name, str) and name.isalnum() and percent is not None and percent <= _MAX_PERCENT:
            believable = resets_at and resets_at < seen_at + _FURTHEST_RESET
            windows.append(Window(name, round(percent, 2), resets_at if believable else None, seen_at))
    return windows


def name_for(minutes: object) -> str | None:
    length = int(number(minutes) or 0)
    units = ((7 * 1440, "w"), (1440, "d"), (60, "h"), (1, "m"))
    return next((f"{length // size}{unit}" for size, unit in units if length and length % size == 0), None)


def number(value: object) -> float | None:
    """A JSON number that can be shown: not NaN, negative or absurd."""
    if isinstance(value, (int, float)) and not isinstance(value, bool) and 0 <= value < 1e15:
        return float(value)
    return None


def moment(value: object) -> float | None:
    """Epoch seconds, from epoch seconds, epoch milliseconds or ISO 8601."""
    if isinstance(value, str):
        from datetime import datetime

        try:
            return datetime.fromisoformat(value.replace("Z", "+00:00")).timestamp()
        except (ValueError, OverflowError):
            return None
    epoch = number(value)
    return epoch / 1000 if epoch and epoch > 1e11 else epoch or None
