"""How much of each plan is used, and what the work has cost."""

import math
import select
import shutil
import sys
import time
from collections.abc import Iterator

import click

from tfx_plugin.cli.options import here
from tfx_plugin.cli.output import Output, command, duration, echo, style, wants_json
from tfx_plugin.config import settings
from tfx_plugin.git.command import find_root
from tfx_plugin.hooks import hud as status_line
from tfx_plugin.hooks import protocol
from tfx_plugin.runs.records import money
from tfx_plugin.runs.stats import ModelStats, stats_of
from tfx_plugin.runs.totals import LaneUsage, usage_report
from tfx_plugin.state import system
from tfx_plugin.state.text import one_line, time_span
from tfx_plugin.state.usage import Window

_NOTHING_YET = "No usage figures yet. They appear once Claude Code or Codex has answered on a subscription."
_COLOURS = {status_line.RED: "red", status_line.YELLOW: "yellow", status_line.GREEN: "green"}
_STATS_HEADINGS = ("lane", "model", "runs", "proven", "first try", "undone", "median time", "per proven task")
_BAR_CELLS = 20
_INPUT_WAIT_SECONDS = 0.3


@command()
@click.option(
    "--days", type=click.IntRange(1, 36500), default=7, show_default=True, help="How far back to count tokens."
)
def usage(days: int) -> Output:
    """Show how full each plan is, when it resets, and the tokens that each lane's jobs took."""
    settings.load_user()
    found = usage_report(days)
    return Output(found, "\n\n".join("\n".join(_describe(lane, days)) for lane in found.lanes) or _NOTHING_YET)


@command()
def stats() -> Output:
    """Show how each lane and model has done in this repository, and what a proven task has cost."""
    found = stats_of(find_root(here()))
    if not found.models:
        return Output(found, "No worker has changed files here yet.")
    table = [_STATS_HEADINGS, *map(_stats_row, found.models)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    heading, *lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
    note = "Dollars are list prices, which a subscription does not charge. They include the model's failed runs."
    return Output(found, "\n".join([style(heading, bold=True), *lines, "", style(note, dim=True)]))


def _stats_row(row: ModelStats) -> tuple[str, ...]:
    counts = map(str, (row.runs, row.proven, row.proven_first_try, row.undone))
    missing = "unknown" if row.proven else "-"
    cost = missing if row.dollars_per_proven is None else money(row.dollars_per_proven)
    return row.lane, one_line(row.model, 60) or "default", *counts, duration(row.median_seconds), cost


@command()
def hud() -> Output:
    """Print the status line, after applying config.toml's [effort] and [hud].

    With Claude Code's status JSON on stdin, it has that session's context and cost too.
    """
    settings.load_user()
    if status := _piped():
        lines = status_line.answer(status).splitlines()
    else:
        lines = status_line.draw({}, shutil.get_terminal_size((120, 0)).columns)
    if not (lines or status or wants_json()):
        echo(_NOTHING_YET, err=True)
    return Output({"rows": [click.unstyle(line) for line in lines]}, "\n".join(lines))


def _piped() -> bytes:
    """A caller may leave stdin open and never write to it."""
    # Windows can `select` only sockets.
    if system.IS_WINDOWS or sys.stdin.isatty() or not select.select([sys.stdin], [], [], _INPUT_WAIT_SECONDS)[0]:
        return b""
    return sys.stdin.buffer.read(protocol.MAX_INPUT_BYTES)


def _describe(lane: LaneUsage, days: int) -> Iterator[str]:
    yield style(lane.lane, bold=True)
    yield from map(_bar, lane.windows)
    if lane.limited_until:
        yield f"  {style('limit', 'red')}  reached; lifts {_when(lane.limited_until)}"
    for refused in lane.refused_models:
        state = "is at its limit, which lifts" if refused.outcome == "quota" else "is not available; asked again"
        yield f"  {style('model', 'yellow')}  {one_line(refused.model, 80)} {state} {_when(refused.until)}"
    if lane.jobs:
        period = "the last day" if days == 1 else f"the last {days} days"
        yield f"  jobs   {lane.jobs:,} in {period} · {lane.tokens.input:,} tokens in, {lane.tokens.output:,} out"


def _bar(window: Window) -> str:
    now, colour = time.time(), _COLOURS[status_line.colour_for(window.percent)]
    filled = _BAR_CELLS if window.percent >= 100 else min(_BAR_CELLS - 1, math.ceil(window.percent * _BAR_CELLS / 100))
    bar = style("█" * filled, colour) + style("░" * (_BAR_CELLS - filled), dim=True)
    notes = [f"resets {_when(window.resets_at)}"] if window.resets_at else []
    notes += [f"seen {time_span(now - window.seen_at)} ago"] if window.is_stale(now) else []
    return f"  {window.name:6} {bar} {style(f'{int(window.percent):3}%', colour)}  {' · '.join(notes)}".rstrip()


def _when(moment: float) -> str:
    ahead = moment - time.time()
    clock = time.strftime("%a %H:%M" if ahead < 6 * 86400 else "%b %d %H:%M", time.localtime(moment))
    return f"in {time_span(ahead)} ({clock})"
