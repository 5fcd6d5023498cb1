"""Following a run from the foreground. Only Ctrl-C reaches the run; any other end of ours leaves it going."""

import contextlib
import os
import sys
from collections.abc import Iterator

from tfx_plugin.cli.output import echo
from tfx_plugin.flows.afterwards import watching
from tfx_plugin.runs.receipt import Receipt
from tfx_plugin.runs.records import RunRecord

# Claude Code gives a foreground command 600 s at most.
SECONDS_IN_CLAUDE_CODE = 540


def follow(record: RunRecord, seconds: float | None, *, ctrl_c_cancels: bool) -> Receipt:
    receipt = _await(record, seconds, ctrl_c_cancels=ctrl_c_cancels)
    if receipt.workers and not receipt.is_live:
        from tfx_plugin.flows.teams import watcher

        watcher.await_end(record.id)
    return receipt


def _await(record: RunRecord, seconds: float | None, *, ctrl_c_cancels: bool) -> Receipt:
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
        from tfx_plugin.cli.live_view import live_view

        with live_view(record):
            yield
