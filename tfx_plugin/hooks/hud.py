"""The status line: a row for each CLI in use, the loop and each running run. It reads stdin and small files only."""

from __future__ import annotations

import os
import time

from tfx_plugin.hooks import claude_usage, guest, rows, session_files
from tfx_plugin.hooks.rows import BOLD, CYAN, DIM, GREEN, RED, YELLOW, Piece
from tfx_plugin.state import files, hook_settings, paths, usage, watchlist
from tfx_plugin.state.files import field
from tfx_plugin.state.text import one_line, time_span
from tfx_plugin.state.usage import Window, as_number

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_TAGS = {"claude": "c", "codex": "x", "gemini": "g", "antigravity": "a"}
_MARGIN = 4  # Claude Code keeps two columns free on each side.
_LISTED_RUNS = 3
_NAMED_MACHINES = 3
# The order in which a narrow row gives things up, from last to first.
_CONTEXT, _RESETS, _AGE, _COST = range(1, 5)


def answer(data: bytes) -> str:
    """What the status line shows for this input."""
    columns = os.environ.get("COLUMNS", "")
    room = int(columns) - _MARGIN if columns.isdecimal() and int(columns) else 120
    lines = [*_own_lines(data), *draw(guest.parse(data), max(1, room))]
    return "".join(f"{line}\n" for line in lines)


def draw(status: dict[str, Any], columns: int) -> list[str]:
    hide = hook_settings.table("hud").get("hide")
    hidden, session = hide if isinstance(hide, list) else [], status.get("session_id")
    claude = claude_usage.take_in(session, status)
    if claude_usage.band_is_shown(session):
        hidden = [*hidden, "claude"]
    found = [
        _lane_row(lane, claude, _session_parts(status, hidden))
        if lane == "claude"
        else _lane_row(lane, usage.windows(lane), [])
        for lane in usage.lanes()
        if lane not in hidden
    ]
    if "loop" not in hidden and session_files.has_loop(session):
        found.append(_loop_row(str(session)))
    if "runs" not in hidden:
        found += _run_rows(watchlist.running())
    if hook_settings.unapplied_edit():
        found.append([Piece(hook_settings.UNAPPLIED, YELLOW)])
    return [rows.draw(row, columns, coloured=not os.environ.get("NO_COLOR")) for row in found if row]


def colour_for(percent: float) -> str:
    return RED if percent >= 80 else YELLOW if percent >= 50 else GREEN


def _own_lines(data: bytes) -> list[str]:
    command = files.read_json(paths.own_status_line()).get("command")
    if not (command and isinstance(command, str)):
        return []
    from tfx_plugin.hooks import own_status_line

    return own_status_line.lines(command, data)


def _lane_row(lane: str, windows: list[Window], extras: list[list[Piece]]) -> list[Piece]:
    now = time.time()
    parts = [_window_part(window, now) for window in windows]
    if not any(window.percent >= 100 for window in windows) and (until := usage.limited_until(lane, windows)):
        parts.insert(0, [Piece("limit", RED), Piece(f" {time_span(until - now)}", DIM)])
    if stale := [window.seen_at for window in windows if window.is_stale(now)]:
        parts.append([Piece(f"{time_span(now - min(stale))} ago", DIM, spare=_AGE)])
    row: list[Piece] = []
    for part in (*parts, *extras):
        row += [Piece(" · ", DIM, spare=part[0].spare), *part] if row else part
    return [Piece(f"{_TAGS.get(lane) or one_line(lane, 20)} ", BOLD), *row] if row else []


def _window_part(window: Window, now: float) -> list[Piece]:
    figure = f"{'~' if window.is_stale(now) else ''}{int(window.percent)}%"
    reset = [Piece(f" {time_span(window.resets_at - now)}", DIM, spare=_RESETS)] if window.resets_at else []
    return [Piece(f"{window.name} "), Piece(figure, colour_for(window.percent)), *reset]


def _session_parts(status: dict[str, Any], hidden: list[str]) -> list[list[Piece]]:
    context = as_number(field(status, "context_window", "used_percentage"))
    cost = as_number(field(status, "cost", "total_cost_usd"))
    parts = []
    if context is not None and "context" not in hidden:
        parts.append([Piece("ctx ", spare=_CONTEXT), Piece(f"{int(context)}%", colour_for(context), spare=_CONTEXT)])
    if cost and "cost" not in hidden:
        parts.append([Piece(f"${cost:.2f}", spare=_COST)])
    return parts


def _loop_row(session: str) -> list[Piece]:
    from tfx_plugin.hooks.loop import rules, standing

    found = standing.of(session)
    if not found or found.loop.status not in rules.LIVE:
        return []
    row = [Piece("↻ ", CYAN), Piece(f"round {found.loop.round}/{found.loop.max_rounds}")]
    if found.status == "on":
        return [*row, Piece(f" · {one_line(found.launch.anchor.title, 80)}", DIM)]
    if found.status == "waiting":
        return [*row, Piece(f" · {found.why}", DIM)]
    return [*row, Piece(f" {found.status}", YELLOW), Piece(f" · /tfx-loop on · {one_line(found.why, 80)}", DIM)]


def _run_rows(runs: list[dict[str, Any]]) -> list[list[Piece]]:
    runs.sort(key=lambda run: as_number(run.get("started")) or 0, reverse=True)
    rest = [[Piece(f"▸ {len(runs) - _LISTED_RUNS} more running", DIM)]] if len(runs) > _LISTED_RUNS else []
    return [*map(_run_row, runs[:_LISTED_RUNS]), *rest]


def _run_row(run: dict[str, Any]) -> list[Piece]:
    lanes, started = [str(lane) for lane in run["lanes"]], as_number(run.get("started"))
    jobs = [lane if lanes.count(lane) == 1 else f"{lane}×{lanes.count(lane)}" for lane in dict.fromkeys(lanes)]
    words = [run["id"], *jobs, *_places(run.get("machines")), *([time_span(time.time() - started)] if started else [])]
    return [Piece("▸ ", CYAN), Piece(one_line(" ".join(words), 80)), Piece(f" · {one_line(run['title'], 80)}", DIM)]


def _places(machines: object) -> list[str]:
    names = sorted(set(map(str, machines))) if isinstance(machines, list) else []
    if not names:
        return []
    return ["on", ",".join(names) if len(names) <= _NAMED_MACHINES else f"{len(names)} machines"]
