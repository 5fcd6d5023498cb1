"""A run's progress in a terminal: one status line, and a table of its workers if it has any."""

import time
from collections.abc import Sequence

from rich.console import Console, Group
from rich.constrain import Constrain
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Column, Table
from rich.text import Text

from tfx_plugin.cli.output import duration
from tfx_plugin.runs.lookup import activity
from tfx_plugin.runs.records import RunRecord
from tfx_plugin.teams.status import WorkerStatus, current_statuses

_COLOURS = {"pending": "dim", "running": "cyan", "completed": "green", "failed": "red", "stopped": "yellow"}


def live_view(record: RunRecord) -> Live:
    console, spinner = Console(stderr=True), Spinner("dots", style="cyan")

    def view() -> Constrain:
        workers = current_statuses(record.id)
        clock = Text(f"{record.id} {duration(time.time() - record.started)}", style="dim")
        line = _grid(fixed_columns=2, gap=1)
        if any(not worker.is_over for worker in workers):
            line.add_row(
                spinner, clock, Text(f"{sum(w.is_over for w in workers)} of {len(workers)} workers have ended")
            )
        else:
            line.add_row(spinner, clock, Text(activity(record)))
        # An echoed ^C that wrapped would leave a line behind when the view is erased.
        return Constrain(Group(line, _table(workers)), console.width - len("^C "))

    return Live(get_renderable=view, console=console, transient=True, refresh_per_second=8)


def _table(workers: Sequence[WorkerStatus]) -> Table:
    table = _grid(fixed_columns=4, gap=2)
    for worker in workers:
        table.add_row(
            Text(f"  {worker.name}", style="bold"),
            Text(worker.lane or "-"),
            Text(worker.status, style=_COLOURS[worker.status]),
            Text(duration(worker.seconds) if worker.started else "", style="dim"),
            Text(worker.activity or worker.title),
        )
    return table


def _grid(*, fixed_columns: int, gap: int) -> Table:
    """In a narrow terminal, only the last column shrinks."""
    fixed = [Column(no_wrap=True) for _ in range(fixed_columns)]
    return Table.grid(*fixed, Column(no_wrap=True, ratio=1), padding=(0, gap), expand=True)
