"""`tfx multi VERB`: looking at a team, and steering it."""

import os
import shlex
import subprocess
import sys

import click

from tfx_plugin.cli import params, views
from tfx_plugin.cli.follow import follow
from tfx_plugin.cli.output import Output, command, style, wants_json
from tfx_plugin.flows.afterwards import watching
from tfx_plugin.flows.teams import steering, watcher
from tfx_plugin.flows.teams.board import current_board
from tfx_plugin.flows.teams.results_index import index_path
from tfx_plugin.runs.receipt import Receipt
from tfx_plugin.runs.records import RunRecord
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.text import one_line, printable


@command()
@params.run_id
def status(run_id: str | None) -> Output:
    """Show where each worker of a team stands."""
    return _status(steering.find_team(run_id, params.here()))


@command()
@params.run_id
def attach(run_id: str | None) -> Output:
    """Watch a team's tmux panes, or its table if it has none. Leaving does not stop it."""
    record = steering.find_team(run_id, params.here())
    argv = watcher.panes_of(record.id).attach_argv()
    if wants_json() or not (sys.stdin.isatty() and sys.stdout.isatty()):
        advice = f"In a terminal, run: {shlex.join(argv)}" if argv else f"Run {record.id} has no panes."
        return Output({"id": record.id, "command": argv}, advice)
    if argv is None:
        return views.receipt_output(follow(record, None, ctrl_c_cancels=False))
    # tmux refuses to show one server inside another while it can tell.
    subprocess.run(argv, env={name: value for name, value in os.environ.items() if name != "TMUX"})
    return _status(record)


@command()
@click.argument("words", metavar="[ID] WORKER TEXT", nargs=-1, required=True)
def send(words: tuple[str, ...]) -> Output:
    """Give a worker TEXT, which it reads when its turn ends. WORKER is a name, or a number from 1."""
    record, rest = _addressed(words)
    if len(rest) < 2:
        raise Misuse("a message needs a worker and a text", fix='write it as: tfx multi send 2 "add a test too"')
    worker = steering.send(record, rest[0], params.read_task(rest[1:]))
    return Output({"id": record.id, "worker": worker}, f"{worker} will read it when its turn ends.")


@command()
@click.argument("words", metavar="[ID] [WORKER]", nargs=-1)
def stop(words: tuple[str, ...]) -> Output:
    """Stop one worker, or the whole team. Their work is kept."""
    record, workers = _addressed(words)
    for worker in workers:
        steering.stop(record, worker)
    if not workers:
        watching.cancel(record)
    return _status(record)


@command("list")
def list_teams() -> Output:
    """List this repository's teams and races."""
    runs = [watching.wait(record, 0, answer_bytes=200) for record in steering.teams(params.here())]
    return Output({"runs": runs}, views.listing(runs, with_roots=False) if runs else "No teams here yet.")


@command()
@click.argument("words", nargs=-1)
def retired(words: tuple[str, ...]) -> Output:
    """A verb of the Node triflux, which must not be taken for a task."""
    fix = "use status, attach, send, stop or list; if this was a task, put it in quotes"
    raise Misuse(f"there is no `{click.get_current_context().command_path}`", fix=fix)


VERBS = {
    **{str(verb.name): verb for verb in (status, attach, send, stop, list_teams)},
    **dict.fromkeys(("debug", "tasks", "task", "focus", "interrupt", "control", "kill"), retired),
}


def closing_lines(run: Receipt) -> str:
    """What scripts written for the Node triflux wait for."""
    total, succeeded = len(run.workers), sum(worker.status == "completed" for worker in run.workers)
    path = printable(str(index_path(watching.find(run.id, params.here()))))
    return f"=== HEADLESS_COMPLETE succeeded={succeeded} failed={total - succeeded} total={total} ===\n{path}"


def _addressed(words: tuple[str, ...]) -> tuple[RunRecord, tuple[str, ...]]:
    """The team that the words mean, and those after its id."""
    if words and steering.names_run(words[0]):
        return steering.find_team(words[0], params.here()), words[1:]
    return steering.find_team(None, params.here()), words


def _status(record: RunRecord) -> Output:
    run, workers = watching.wait(record, 0), current_board(record.id)
    cells = [
        (worker.name, worker.lane or "-", worker.status, views.duration(worker.seconds) if worker.started else "")
        for worker in workers
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join(["", *map(str.ljust, row, widths), style(one_line(worker.activity or worker.title, 72), dim=True)])
        for row, worker in zip(cells, workers, strict=True)
    ]
    data = vars(run) | {"workers": workers, "index_path": str(index_path(record))}
    return Output(data, "\n".join([views.listing([run], with_roots=False), *lines]))
