"""Claude's quota windows, as reported by a session's status line and by the usage band."""

from __future__ import annotations

import time

from tfx_plugin.hooks import session_files
from tfx_plugin.state import files, usage
from tfx_plugin.state.files import field
from tfx_plugin.state.usage import CLAUDE_NAMES, Window, as_number, parse_windows

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_BAND_HEARTBEAT_SECONDS = 60


def band(session: object) -> dict[str, Any]:
    return files.read_json(session_files.path(session_files.BAND, session) or "")


def band_is_shown(session: object) -> bool:
    state = band(session)
    return state.get("shown") is True and abs(time.time() - _written(state)) < _BAND_HEARTBEAT_SECONDS


def record_windows(session: object, status_line: object = None) -> list[Window]:
    """Add this session's figures to the shared cache, and return Claude's quota windows."""
    return usage.record_windows("claude", _from_status_line(session, status_line) or _from_band(session))


def _from_status_line(session: object, status: object) -> list[Window]:
    limits = field(status, "rate_limits")
    if not limits:
        return []
    found = (
        (name, field(limits, kind, "used_percentage"), field(limits, kind, "resets_at"))
        for kind, name in CLAUDE_NAMES.items()
    )
    figures = [limits, field(status, "cost", "total_cost_usd")]
    return parse_windows(found, _first_seen(session_files.STATUS_LINE_SEEN, session, figures, time.time()))


def _from_band(session: object) -> list[Window]:
    state = band(session)
    limits = field(state, "usage", "rateLimits")
    if not (limits and isinstance(limits, list)):
        return []
    found = (
        (CLAUDE_NAMES.get(str(field(limit, "kind"))), field(limit, "percentUsed"), field(limit, "resetsAt"))
        for limit in limits
    )
    figures = [limits, field(state, "usage", "cost")]
    return parse_windows(found, _first_seen(session_files.BAND_SEEN, session, figures, _written(state)))


def _first_seen(kind: str, session: object, figures: object, now: float) -> float:
    """When these figures first appeared.

    An idle session repeats its last figures, which must not count as fresh. Callers include the cost, because every
    response changes it.
    """
    path = session_files.path(kind, session)
    if path is None:
        return now
    last = files.read_json(path)
    if last.get("figures") == figures and (at := as_number(last.get("at"))):
        return min(at, now)
    files.try_write_json(path, {"figures": figures, "at": now})
    return now


def _written(state: dict[str, Any]) -> float:
    return (as_number(state.get("at")) or 0) / 1000
