"""Each lane's quota windows and usage limits, as last seen. This is a cache: nothing fails if it cannot be saved."""

from __future__ import annotations

import os
import time

from tfx_plugin.state import files, paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

CLAUDE_NAMES = {"five_hour": "5h", "seven_day": "1w", "spend_limit": "spend"}
STALE_AFTER = 15 * 60
_LIFE_WITHOUT_RESET = 5 * 3600
_FURTHEST_RESET = 400 * 86400
_MAX_PERCENT = 9999  # A spend window can pass 100.

_THREADS = 32
_TAIL_BYTES = 256 * 1024
_DATE_LEVELS = 3  # sessions/YYYY/MM/DD

LIMIT_WITHOUT_RESET = 15 * 60
"""For how many seconds a limit that names no reset time is believed."""
UNAVAILABLE_SECONDS = 6 * 3600
"""For how long a plan is believed to lack a model."""
_FIRST_LANES = ("claude", "codex")
_CLOCK_SLACK = 60


class Window:
    """Not a dataclass, which would add half to a hook's time."""

    def __init__(self, name: str, percent: float, resets_at: float | None, seen_at: float) -> None:
        self.name, self.percent, self.resets_at, self.seen_at = name, percent, resets_at, seen_at

    @property
    def ends_at(self) -> float:
        """When the figure expires."""
        return self.resets_at or self.seen_at + _LIFE_WITHOUT_RESET

    def is_stale(self, now: float) -> bool:
        return now - self.seen_at > STALE_AFTER


class RefusedModel:
    """A model that a lane's plan lacks, or that is at a limit of its own."""

    def __init__(self, model: str, outcome: str, until: float) -> None:
        self.model, self.outcome, self.until = model, outcome, until


def parse_windows(found: Iterable[tuple[object, object, object]], seen_at: float) -> list[Window]:
    """Windows from raw (name, percent, reset time). One without a percentage is dropped, as is a junk time."""
    windows = []
    for name, raw_percent, reset in found:
        percent, resets_at = as_number(raw_percent), as_time(reset)
        if isinstance(name, str) and name.isalnum() and percent is not None and percent <= _MAX_PERCENT:
            believable = resets_at and resets_at < seen_at + _FURTHEST_RESET
            windows.append(Window(name, round(percent, 2), resets_at if believable else None, seen_at))
    return windows


def window_name(minutes: object) -> str | None:
    length = int(as_number(minutes) or 0)
    units = ((7 * 1440, "w"), (1440, "d"), (60, "h"), (1, "m"))
    return next((f"{length // size}{unit}" for size, unit in units if length and length % size == 0), None)


def as_number(value: object) -> float | None:
    """A JSON number that can be shown: not NaN, negative or absurd."""
    if isinstance(value, (int, float)) and not isinstance(value, bool) and 0 <= value < 1e15:
        return float(value)
    return None


def as_time(value: object) -> float | None:
    """Epoch seconds, from epoch seconds, epoch milliseconds or ISO 8601."""
    if isinstance(value, str):
        from datetime import datetime

        try:
            return datetime.fromisoformat(value.replace("Z", "+00:00")).timestamp()
        except (ValueError, OverflowError):
            return None
    epoch = as_number(value)
    return epoch / 1000 if epoch and epoch > 1e11 else epoch or None


def recent_rollouts() -> list[tuple[float, str]]:
    """(time of last change, path) of the threads that were started last, the most recently changed first."""
    threads = _newest(os.path.join(paths.codex_dir(os.environ), "sessions"), _DATE_LEVELS, _THREADS)
    return sorted(((files.modified(path), path) for path in threads), reverse=True)


def windows_in_rollouts(rollouts: list[tuple[float, str]]) -> list[Window]:
    latest: list[Window] = []
    for changed, path in rollouts:
        if latest and changed <= latest[0].seen_at:
            break
        found = _last_windows(path, changed)
        if found and (not latest or found[0].seen_at > latest[0].seen_at):
            latest = found
    return latest


def _newest(folder: str, levels: int, count: int) -> list[str]:
    names = reversed(files.names_in(folder))
    if not levels:
        rollouts = [name for name in names if name.startswith("rollout-") and name.endswith(".jsonl")]
        return [f"{folder}/{name}" for name in rollouts[:count]]
    found: list[str] = []
    for name in names:
        if len(found) == count:
            break
        found += _newest(f"{folder}/{name}", levels - 1, count - len(found))
    return found


def _last_windows(path: str, changed: float) -> list[Window]:
    try:
        with open(path, "rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            tail = file.read(_TAIL_BYTES)
    except OSError:
        return []
    start = len(tail)
    while (hit := tail.rfind(b'"used_percent"', 0, start)) >= 0:
        start, end = tail.rfind(b"\n", 0, hit) + 1, tail.find(b"\n", hit)
        if found := _read_record(tail[start : end if end >= 0 else None], changed):
            return found
    return []


def _read_record(line: bytes, changed: float) -> list[Window]:
    try:
        record = files.parse_json(line)
    except (ValueError, RecursionError):
        return []
    limits = files.field(record, "payload", "rate_limits")
    # Another id is the separate allowance of one model.
    if not isinstance(limits, dict) or limits.get("limit_id") not in (None, "codex"):
        return []
    found = (
        (window_name(figures.get("window_minutes")), figures.get("used_percent"), figures.get("resets_at"))
        for figures in (limits.get("primary"), limits.get("secondary"))
        if isinstance(figures, dict)
    )
    return parse_windows(found, min(changed, as_time(record.get("timestamp")) or changed))


def lanes() -> list[str]:
    """The lanes of which something may be known."""
    kinds = ("windows", "limits", "models")
    names = (name for kind in kinds for name in files.names_in(os.path.join(paths.cache_dir(), kind)))
    known = sorted(name[: -len(".json")] for name in names if name.endswith(".json"))
    return list(dict.fromkeys([*_FIRST_LANES, *known]))


def windows(lane: str) -> list[Window]:
    """The lane's windows that have not reset since they were seen."""
    return record_windows(lane, [])


def record_windows(lane: str, seen: Sequence[Window]) -> list[Window]:
    """Keep the latest reading of each window, and return those that have not reset."""
    path = _path("windows", lane)
    stored = files.read_json(path)
    read_to = None
    if lane == "codex":
        news, read_to = _rollout_news(as_number(stored.get("read_to")) or 0)
        seen = [*seen, *news]
    now = time.time()
    latest: dict[str, Window] = {}
    for window in (*_decode(stored.get("windows")), *seen):
        # A reading dated in the future, from before the clock was set back, would outrank every real one.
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


def limited_until(lane: str) -> float | None:
    """When a lane that has met a limit error frees up. A full window is no limit, since credits may pay."""
    until = as_time(files.read_json(_path("limits", lane)).get("until")) or 0
    return until if until > time.time() else None


def refused_models(lane: str) -> dict[str, RefusedModel]:
    """By the name that was asked for, which the CLI may have turned into another."""
    found, now = {}, time.time()
    for asked, entry in files.read_json(_path("models", lane)).items():
        model, outcome, until = (files.field(entry, key) for key in ("model", "outcome", "until"))
        if isinstance(model, str) and isinstance(outcome, str) and 0 < (as_number(until) or 0) - now < _FURTHEST_RESET:
            found[asked] = RefusedModel(model, outcome, until)
    return found


def record_model(lane: str, asked: str, refusal: RefusedModel | None) -> None:
    """None is for a model that has answered."""
    known = refused_models(lane)
    if known.pop(asked, None) or refusal:
        known |= {asked: refusal} if refusal else {}
        files.try_write_json(_path("models", lane), {name: vars(entry) for name, entry in known.items()})


def pressure(lane: str) -> tuple[float | None, float | None]:
    """The percentage of the lane's fullest window, and when the lane frees up if it is at its limit."""
    return max((window.percent for window in windows(lane)), default=None), limited_until(lane)


def _rollout_news(read_to: float) -> tuple[list[Window], float]:
    """The windows in rollouts that changed after `read_to`, and the time of the last change."""
    recent = recent_rollouts()
    newest = recent[0][0] if recent else 0
    if newest < read_to or read_to > time.time():  # Another CODEX_HOME, or another clock.
        read_to = 0
    return windows_in_rollouts([(changed, path) for changed, path in recent if changed > read_to]), newest


def _decode(stored: object) -> list[Window]:
    return [
        window
        for entry in (stored if isinstance(stored, list) else ())
        if (seen_at := as_number(files.field(entry, "seen_at")))
        for window in parse_windows([(entry.get("name"), entry.get("percent"), entry.get("resets_at"))], seen_at)
    ]


def _shortest_first(window: Window) -> tuple[int, str]:
    return "mhdw".find(window.name[-1]) if window.name[0].isdigit() else 9, window.name


def _path(kind: str, lane: str) -> str:
    return os.path.join(paths.cache_dir(), kind, f"{lane}.json")
