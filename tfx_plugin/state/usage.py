"""The last that was heard of each lane's allowance. It is a cache: nothing here fails if it cannot be kept."""

from __future__ import annotations

import os
import time

from tfx_plugin.state import files, paths, rollouts
from tfx_plugin.state.windows import Window, moment, number, parse

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

LIMIT_WITHOUT_RESET = 15 * 60
"""For how many seconds a limit that names no reset time is believed."""
_FIRST_LANES = ("claude", "codex")
_CLOCK_SLACK = 60


def lanes() -> list[str]:
    """The lanes of which something may be known."""
    names = (name for kind in ("windows", "limits") for name in files.names_in(os.path.join(paths.cache_dir(), kind)))
    known = sorted(name[: -len(".json")] for name in names if name.endswith(".json"))
    return list(dict.fromkeys([*_FIRST_LANES, *known]))


def windows(lane: str) -> list[Window]:
    """The lane's windows that have not reset since they were seen."""
    return record_windows(lane, [])


def record_windows(lane: str, seen: Sequence[Window]) -> list[Window]:
    """Keep the latest sighting of each window, and return those that have not reset."""
    path = _path("windows", lane)
    stored = files.read_json(path)
    read_to = None
    if lane == "codex":
        news, read_to = _rollout_news(number(stored.get("read_to")) or 0)
        seen = [*seen, *news]
    now = time.time()
    latest: dict[str, Window] = {}
    for window in (*_decode(stored.get("windows")), *seen):
        # A sighting dated in the future, from before the clock was put back, would outrank every true one.
        if latest.get(window.name, window).seen_at <= window.seen_at <= now + _CLOCK_SLACK:
            latest[window.name] = window
    record = {"windows": [vars(window) for window in latest.values()], "read_to": read_to}
    if (latest or read_to) and record != stored:
        files.try_write_json(path, record)
    return sorted((window for window in latest.values() if window.ends_at > now), key=_shortest_first)


def record_limit(lane: str, resets_at: float | None) -> None:
    now = time.time()
    until = resets_at if resets_at and resets_at > now else now + LIMIT_WITHOUT_RESET
    files.try_write_json(_path("limits", lane), {"until": until})


def clear_limit(lane: str) -> None:
    files.discard(_path("limits", lane))


def limited_until(lane: str, current: Sequence[Window]) -> float | None:
    """When a lane that has a full window, or has met a limit error, frees up."""
    ends = [w.resets_at or w.seen_at + LIMIT_WITHOUT_RESET for w in current if w.percent >= 100]
    until = max([moment(files.read_json(_path("limits", lane)).get("until")) or 0, *ends])
    return until if until > time.time() else None


def pressure(lane: str) -> tuple[float | None, float | None]:
    """The percentage of the lane's fullest window, and when the lane frees up if it is at its limit."""
    current = windows(lane)
    return max((window.percent for window in current), default=None), limited_until(lane, current)


def _rollout_news(read_to: float) -> tuple[list[Window], float]:
    """The windows in rollouts that changed after `read_to`, and the time of the last change."""
    recent = rollouts.recent()
    newest = recent[0][0] if recent else 0
    if newest < read_to or read_to > time.time():  # Another CODEX_HOME, or another clock.
        read_to = 0
    return rollouts.latest_windows([(changed, path) for changed, path in recent if changed > read_to]), newest


def _decode(stored: object) -> list[Window]:
    return [
        window
        for entry in (stored if isinstance(stored, list) else ())
        if (seen_at := number(files.field(entry, "seen_at")))
        for window in parse([(entry.get("name"), entry.get("percent"), entry.get("resets_at"))], seen_at)
    ]


def _shortest_first(window: Window) -> tuple[int, str]:
    return "mhdw".find(window.name[-1]) if window.name[0].isdigit() else 9, window.name


def _path(kind: str, lane: str) -> str:
    return os.path.join(paths.cache_dir(), kind, f"{lane}.json")
