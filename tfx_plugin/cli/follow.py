"""Following a run from the foreground. Only Ctrl-C reaches the run; any other end of ours leaves it going."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator

from tfx_plugin.cli.output import echo
from tfx_plugin.cli.views import duration
from tfx_plugin.flows import watching
from tfx_plugin.runs.receipt import Receipt, activity
from tfx_plugin.runs.records import RunRecord

# Claude Code gives a foreground command 600 s at most.
SECONDS_IN_CLAUDE_CODE = 540


def follow(record: RunRecord, seconds: float | None, *, ctrl_c_cancels: bool) -> Receipt:
    if seconds is None and os.environ.get("CLAUDECODE"):
        seconds = SECONDS_IN_CLAUDE_CODE
    try:
        with _progress(record):
            return watching.wait(record, seconds)
    except KeyboardInterrupt:
        if not ctrl_c_cancels:
            return watching.wait(record, 0)
        echo(f"cancelling run {record.id}…", err=True)
        return watching.cancel(record)


@contextlib.contextmanager
def _progress(record: RunRecord) -> Iterator[None]:
    if not record.is_live:
        yield
    elif not sys.stderr.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        echo(f"run {record.id} is under way; `tfx logs -f {record.id}` shows it", err=True)
        yield
    else:
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.table import Table
        from rich.text import Text

        spinner = Spinner("dots", style="cyan")

        def line() -> Table:
            clock = Text(f"{record.id} {duration(time.time() - record.started)}", style="dim")
            grid = Table.grid(padding=(0, 1))
            grid.add_row(spinner, clock, Text(activity(record), no_wrap=True, overflow="ellipsis"))
            return grid

        with Live(get_renderable=line, console=Console(stderr=True), transient=True, refresh_per_second=8):
            yield
