"""Codex's windows, from the end of the logs that it keeps of its threads. The work does not grow with their size."""

from __future__ import annotations

import json
import os

from tfx_plugin.state import files, paths, windows

_THREADS = 32
_TAIL_BYTES = 256 * 1024
_DATE_LEVELS = 3  # sessions/YYYY/MM/DD


def recent() -> list[tuple[float, str]]:
    """(time of last change, path) of the threads that were started last, the most recently changed first."""
    threads = _newest(os.path.join(paths.codex_dir(os.environ), "sessions"), _DATE_LEVELS, _THREADS)
    return sorted(((files.modified(path), path) for path in threads), reverse=True)


def latest_windows(rollouts: list[tuple[float, str]]) -> list[windows.Window]:
    latest: list[windows.Window] = []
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


def _last_windows(path: str, changed: float) -> list[windows.Window]:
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


def _read_record(line: bytes, changed: float) -> list[windows.Window]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return []
    limits = files.field(record, "payload", "rate_limits")
    # Another id is the separate allowance of one model.
    if not isinstance(limits, dict) or limits.get("limit_id") not in (None, "codex"):
        return []
    found = (
        (windows.name_for(figures.get("window_minutes")), figures.get("used_percent"), figures.get("resets_at"))
        for figures in (limits.get("primary"), limits.get("secondary"))
        if isinstance(figures, dict)
    )
    return windows.parse(found, min(changed, windows.moment(record.get("timestamp")) or changed))
