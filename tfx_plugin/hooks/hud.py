"""The status line: a row for each CLI in use, the loop, and each run that is going, needs input or has just ended.

It reads stdin and small files only.
"""

from __future__ import annotations

import os
import time

from tfx_plugin.hooks import claude_usage, protocol, session_files
from tfx_plugin.state import files, hook_settings, paths, usage, watchlist
from tfx_plugin.state.files import field
from tfx_plugin.state.text import clock, one_line, time_span
from tfx_plugin.state.usage import Window, as_number

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_TAGS = {"claude": "c", "codex": "x", "gemini": "g", "antigravity": "a"}
_MARGIN = 4  # Claude Code keeps two columns free on each side.
_LISTED_RUNS = 3
_NAMED_MACHINES = 3
# What a narrow row leaves out, the highest number first.
_CONTEXT, _RESETS, _AGE, _COST = range(1, 5)

PLAIN, BOLD, DIM, RED, GREEN, YELLOW, CYAN = "", "1", "2", "31", "32", "33", "36"

OWN_LINE_TIMEOUT_SECONDS = 10
_RECURSION_GUARD = "TFX_IN_OWN_STATUS_LINE"


class Segment:
    """A part of a row. If the row is too wide, the highest `drop_order` is left out first; 0 is always kept."""

    def __init__(self, text: str, colour: str = PLAIN, *, drop_order: int = 0) -> None:
        self.text, self.colour, self.drop_order = text, colour, drop_order


def answer(data: bytes) -> str:
    """What the status line shows for this input."""
    columns = os.environ.get("COLUMNS", "")
    room = int(columns) - _MARGIN if columns.isdecimal() and int(columns) else 120
    lines = [*_own_lines(data), *draw(protocol.parse(data), max(1, room))]
    return "".join(f"{line}\n" for line in lines)


def draw(status: dict[str, Any], columns: int) -> list[str]:
    hide = hook_settings.table("hud").get("hide")
    hidden, session = hide if isinstance(hide, list) else [], status.get("session_id")
    claude = claude_usage.record_windows(session, status)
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
        found += _run_rows(watchlist.running()) + _question_rows(watchlist.asking())
        found += _ended_rows(watchlist.recent(session))
    if hook_settings.unapplied_edit():
        found.append([Segment(hook_settings.UNAPPLIED, YELLOW)])
    return [_render_row(row, columns, coloured=not os.environ.get("NO_COLOR")) for row in found if row]


def colour_for(percent: float) -> str:
    return RED if percent >= 80 else YELLOW if percent >= 50 else GREEN


def _own_lines(data: bytes) -> list[str]:
    command = files.read_json(paths.own_status_line()).get("command")
    if not (command and isinstance(command, str)):
        return []

    return _run_own_status_line(command, data)


def _lane_row(lane: str, windows: list[Window], extras: list[list[Segment]]) -> list[Segment]:
    now = time.time()
    parts = [_window_part(window, now) for window in windows]
    if not any(window.percent >= 100 for window in windows) and (until := usage.limited_until(lane)):
        parts.insert(0, [Segment("limit", RED), Segment(f" {time_span(until - now)}", DIM)])
    for refused in usage.refused_models(lane).values():
        if refused.outcome == "quota":
            left = Segment(f" {time_span(refused.until - now)}", DIM, drop_order=_RESETS)
            parts.append([Segment(f"{one_line(refused.model, 24)} limit", YELLOW), left])
    if stale := [window.seen_at for window in windows if window.is_stale(now)]:
        parts.append([Segment(f"{time_span(now - min(stale))} ago", DIM, drop_order=_AGE)])
    row: list[Segment] = []
    for part in (*parts, *extras):
        row += [Segment(" · ", DIM, drop_order=part[0].drop_order), *part] if row else part
    return [Segment(f"{_TAGS.get(lane) or one_line(lane, 20)} ", BOLD), *row] if row else []


def _window_part(window: Window, now: float) -> list[Segment]:
    figure = f"{'~' if window.is_stale(now) else ''}{int(window.percent)}%"
    reset = [Segment(f" {time_span(window.resets_at - now)}", DIM, drop_order=_RESETS)] if window.resets_at else []
    return [Segment(f"{window.name} "), Segment(figure, colour_for(window.percent)), *reset]


def _session_parts(status: dict[str, Any], hidden: list[str]) -> list[list[Segment]]:
    context = as_number(field(status, "context_window", "used_percentage"))
    cost = as_number(field(status, "cost", "total_cost_usd"))
    parts = []
    if context is not None and "context" not in hidden:
        parts.append(
            [
                Segment("ctx ", drop_order=_CONTEXT),
                Segment(f"{int(context)}%", colour_for(context), drop_order=_CONTEXT),
            ]
        )
    if cost and "cost" not in hidden:
        parts.append([Segment(f"${cost:.2f}", drop_order=_COST)])
    return parts


def _loop_row(session: str) -> list[Segment]:
    from tfx_plugin.hooks.loop import rules
    from tfx_plugin.hooks.loop.store import summary_of

    found = summary_of(session)
    if not found or found.loop.status not in rules.LIVE:
        return []
    row = [Segment("↻ ", CYAN), Segment(f"round {found.loop.round}/{found.loop.max_rounds}")]
    if found.status == "on":
        return [*row, Segment(f" · {one_line(found.launch.anchor.title, 80)}", DIM)]
    if found.status == "waiting":
        return [*row, Segment(f" · {found.why}", DIM)]
    return [*row, Segment(f" {found.status}", YELLOW), Segment(f" · /tfx-loop on · {one_line(found.why, 80)}", DIM)]


def _run_rows(runs: list[dict[str, Any]]) -> list[list[Segment]]:
    runs.sort(key=lambda run: as_number(run.get("started")) or 0, reverse=True)
    rest = [[Segment(f"▸ {len(runs) - _LISTED_RUNS} more running", DIM)]] if len(runs) > _LISTED_RUNS else []
    return [*map(_run_row, runs[:_LISTED_RUNS]), *rest]


def _run_row(run: dict[str, Any]) -> list[Segment]:
    lanes, started = [str(lane) for lane in run["lanes"]], as_number(run.get("started"))
    jobs = [lane if lanes.count(lane) == 1 else f"{lane}×{lanes.count(lane)}" for lane in dict.fromkeys(lanes)]
    words = [*jobs, *_machine_names(run.get("machines")), *([clock(time.time() - started)] if started else [])]
    step = watchlist.latest_step(run["id"])
    if len(jobs) == 1:
        step = step.removeprefix(f"{lanes[0]}: ")
    parts = [" ".join(words), str(run.get("attempt") or ""), step]
    return [Segment("▸ ", CYAN), Segment(" · ".join(one_line(part, 80) for part in parts if part)), _name(run)]


def _ended_rows(runs: list[dict[str, Any]]) -> list[list[Segment]]:
    runs.sort(key=lambda run: as_number(run.get("started")) or 0, reverse=True)
    return [_ended_row(run) for run in runs[:_LISTED_RUNS]]


def _ended_row(run: dict[str, Any]) -> list[Segment]:
    """A run can be done while its check fails as it did before, and that must not look like success."""
    if run["status"] != "done":
        mark, words = Segment("✗ ", RED), run["status"]
    elif run.get("check_failed"):
        mark, words = Segment("✗ ", YELLOW), "done · the check fails"
    elif run.get("proof") == "none":
        mark, words = Segment("✓ ", YELLOW), "done · unverified"
    else:
        mark, words = Segment("✓ ", GREEN), f"done · proof: {run['proof']}" if run.get("proof") else "done"
    return [mark, Segment(one_line(words, 40)), _name(run)]


def _name(run: dict[str, Any]) -> Segment:
    return Segment(f" · {one_line(run['id'], 20)} {one_line(run['title'], 80)}", DIM)


def _question_rows(runs: list[dict[str, Any]]) -> list[list[Segment]]:
    runs.sort(key=lambda run: as_number(run.get("started")) or 0, reverse=True)
    rest = [[Segment(f"? {len(runs) - _LISTED_RUNS} more waiting for you", DIM)]] if len(runs) > _LISTED_RUNS else []
    return [*map(_question_row, runs[:_LISTED_RUNS]), *rest]


def _question_row(run: dict[str, Any]) -> list[Segment]:
    return [
        Segment(f"? {one_line(run['id'], 20)} needs input", YELLOW),
        Segment(f" · {one_line(str(run.get('question') or run['title']), 160)}", DIM),
    ]


def _machine_names(machines: object) -> list[str]:
    names = sorted(set(map(str, machines))) if isinstance(machines, list) else []
    if not names:
        return []
    return ["on", ",".join(names) if len(names) <= _NAMED_MACHINES else f"{len(names)} machines"]


def _render_row(row: list[Segment], columns: int, *, coloured: bool) -> str:
    return "".join(
        f"\x1b[{segment.colour}m{segment.text}\x1b[0m" if coloured and segment.colour else segment.text
        for segment in _fit(row, columns)
    )


def width(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_cells, text))


def _fit(row: list[Segment], columns: int) -> list[Segment]:
    while sum(width(segment.text) for segment in row) > columns:
        most = max(segment.drop_order for segment in row)
        if not most:
            return _cut(row, columns)
        row = [segment for segment in row if segment.drop_order < most]
    return row


def _cut(row: list[Segment], columns: int) -> list[Segment]:
    kept: list[Segment] = []
    room = columns - 1
    for segment in row:
        text = segment.text
        while width(text) > room:
            text = text[:-1]
        if text != segment.text:
            # Half of "31%" would read as another figure.
            return [*kept, Segment("…" if segment.text.endswith("%") else f"{text}…", segment.colour)]
        kept.append(segment)
        room -= width(text)
    return kept


def _cells(character: str) -> int:
    if character <= "·":
        return 1
    import unicodedata

    if character == "\ufe0f":  # It turns the narrow symbol before it into a wide emoji.
        return 1
    # Korean from macOS comes decomposed, and a syllable's vowel and final take no cells of their own.
    if unicodedata.category(character) in ("Mn", "Me", "Cf") or "\u1160" <= character <= "\u11ff":
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def _run_own_status_line(command: str, data: bytes) -> list[str]:
    """The output of the user's own status line command, with its colours. If it hangs, its output so far."""
    import contextlib
    import signal
    import subprocess

    from tfx_plugin.state import programs, system
    from tfx_plugin.state.errors import Misuse

    if os.environ.get(_RECURSION_GUARD):  # The user's command itself calls the HUD.
        return []
    output: bytes
    with contextlib.suppress(OSError, ValueError, Misuse):
        with subprocess.Popen(
            [programs.bash() if system.IS_WINDOWS else "/bin/sh", "-c", command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, _RECURSION_GUARD: "1"},
            **system.apart(),
        ) as child:
            # Claude Code stops a status line that is still busy when the next is due.
            usual = signal.signal(signal.SIGTERM, lambda *_: system.kill_tree(child.pid))
            try:
                output, _ = child.communicate(data, timeout=OWN_LINE_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired as late:
                system.kill_tree(child.pid)
                output = late.stdout or b""
            finally:
                signal.signal(signal.SIGTERM, usual)
        return output.decode(errors="replace").rstrip().splitlines()
    return []
