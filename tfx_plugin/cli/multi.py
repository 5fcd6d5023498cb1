"""`tfx multi`: starting a team, watching it and messaging or stopping its workers."""

import os
import shlex
import subprocess
import sys
from typing import Any

import click

from tfx_plugin import flows
from tfx_plugin.cli import options, start
from tfx_plugin.cli.auto import choose
from tfx_plugin.cli.output import Command, Output, command, duration, style, wants_json
from tfx_plugin.cli.start import follow, listing, receipt_output
from tfx_plugin.runs import lookup
from tfx_plugin.runs.cancel import cancel_run
from tfx_plugin.runs.lookup import Receipt, wait_for_receipt
from tfx_plugin.runs.records import RunRecord
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.text import one_line, printable
from tfx_plugin.teams import control, watcher
from tfx_plugin.teams.status import current_statuses, index_path
from tfx_plugin.terminals.multiplexer import LAYOUTS

_WORKERS = 3


@command()
@options.run_id
def status(run_id: str | None) -> Output:
    """Show how each worker of a team is doing."""
    return _status_output(control.find_team(run_id, options.here()))


@command()
@options.run_id
def attach(run_id: str | None) -> Output:
    """Watch a team's tmux panes, or its table if it has none. Leaving does not stop it."""
    record = control.find_team(run_id, options.here())
    argv = watcher.panes_of(record.id).attach_argv()
    if wants_json() or not (sys.stdin.isatty() and sys.stdout.isatty()):
        advice = f"In a terminal, run: {shlex.join(argv)}" if argv else f"Run {record.id} has no panes."
        return Output({"id": record.id, "command": argv}, advice)
    if argv is None:
        return receipt_output(follow(record, None, ctrl_c_cancels=False))
    # tmux refuses to show one server inside another while it can tell.
    subprocess.run(argv, env={name: value for name, value in os.environ.items() if name != "TMUX"})
    return _status_output(record)


@command()
@click.argument("words", metavar="[ID] WORKER TEXT", nargs=-1, required=True)
def send(words: tuple[str, ...]) -> Output:
    """Give a worker TEXT, which it reads when its turn ends. WORKER is a name, or a number from 1."""
    record, rest = _split_team(words)
    if len(rest) < 2:
        raise Misuse("a message needs a worker and a text", fix='write it as: tfx multi send 2 "add a test too"')
    worker = control.send(record, rest[0], options.read_task(rest[1:]))
    return Output({"id": record.id, "worker": worker}, f"{worker} will read it when its turn ends.")


@command()
@click.argument("words", metavar="[ID] [WORKER]", nargs=-1)
def stop(words: tuple[str, ...]) -> Output:
    """Stop one worker, or the whole team. Their work is kept."""
    record, workers = _split_team(words)
    for worker in workers:
        control.stop(record, worker)
    if not workers:
        cancel_run(record)
    return _status_output(record)


@command("list")
def list_teams() -> Output:
    """List this repository's teams and races."""
    runs = [wait_for_receipt(record, 0, answer_bytes=200) for record in control.teams(options.here())]
    return Output({"runs": runs}, listing(runs, with_roots=False) if runs else "No teams here yet.")


@command()
@click.argument("words", nargs=-1)
def retired(words: tuple[str, ...]) -> Output:
    """Refuse a subcommand that only the Node triflux has, so that it is not run as a task."""
    fix = "use status, attach, send, stop or list; if this was a task, put it in quotes"
    raise Misuse(f"there is no `{click.get_current_context().command_path}`", fix=fix)


VERBS = {
    **{str(verb.name): verb for verb in (status, attach, send, stop, list_teams)},
    **dict.fromkeys(("debug", "tasks", "task", "focus", "interrupt", "control", "kill"), retired),
}


def closing_lines(run: Receipt) -> str:
    """The final lines that scripts written for the Node triflux wait for."""
    total, succeeded = len(run.workers), sum(worker.status == "completed" for worker in run.workers)
    path = printable(str(index_path(lookup.find_run(run.id, options.here()))))
    return f"=== HEADLESS_COMPLETE succeeded={succeeded} failed={total - succeeded} total={total} ===\n{path}"


def _split_team(words: tuple[str, ...]) -> tuple[RunRecord, tuple[str, ...]]:
    """The team that the first word names, or else the latest team, and the remaining words."""
    if words and control.names_run(words[0]):
        return control.find_team(words[0], options.here()), words[1:]
    return control.find_team(None, options.here()), words


def _status_output(record: RunRecord) -> Output:
    run, workers = wait_for_receipt(record, 0), current_statuses(record.id)
    cells = [
        (worker.name, worker.lane or "-", worker.status, duration(worker.seconds) if worker.started else "")
        for worker in workers
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join(["", *map(str.ljust, row, widths), style(one_line(worker.activity or worker.title, 72), dim=True)])
        for row, worker in zip(cells, workers, strict=True)
    ]
    data = vars(run) | {"workers": workers, "index_path": str(index_path(record))}
    return Output(data, "\n".join([listing([run], with_roots=False), *lines]))


class _Multi(Command):
    """Takes either a task or one of the subcommands in VERBS."""

    def make_context(
        self, info_name: str | None, args: list[str], parent: click.Context | None = None, **extra: Any
    ) -> click.Context:
        first = next((word for word in args if word != "--json"), "")
        if first in VERBS:
            args.remove(first)
            return VERBS[first].make_context(f"{info_name} {first}", args, parent, **extra)
        return super().make_context(info_name, args, parent, **extra)


@click.command(cls=_Multi)
@options.task()
@options.flags(*flows.load("team").flags, "no_native_bridge_ui", *options.LAUNCH_FLAGS)
@click.option(
    "--layout", type=click.Choice(list(LAYOUTS), case_sensitive=False), metavar="2x2|1xN|Nx1",
    help="Put the tmux panes in a grid, side by side, or stacked.  [default: 2x2]",
)  # fmt: skip
@click.option(
    "--teammate-mode", "--mode", type=click.Choice(["auto", "tmux", "headless", "wt", "in-process"]),
    help="auto and tmux open a pane for each worker if tmux is installed. The others open none.  [default: auto]",
)  # fmt: skip
@click.option("--cwd", type=click.Path(exists=True, file_okay=False), help="Work in this folder.")
def multi(**_: Any) -> Output:
    """Split TASK among a team, each worker in a worktree of its own, then merge, check and land their work.

    Without --parallel or --assign, the team has a worker for each of --agents, or else three. --timeout 0 waits
    without a limit.

    \b
    tfx multi status [ID]            show how each worker is doing
    tfx multi attach [ID]            watch their tmux panes
    tfx multi send [ID] WORKER TEXT  add to a worker's task
    tfx multi stop [ID] [WORKER]     stop one worker, or the team
    tfx multi list                   list this repository's teams
    """
    arguments = start.read_arguments()
    flags = arguments.flags
    if cwd := flags.pop("cwd", None):
        os.chdir(cwd)
    start.refuse_timeout_with_async(flags.get("detached", False), flags.get("timeout"))
    if flags.get("timeout") == 0:
        del flags["timeout"]
    layout = _take_layout(flags)
    _divide_work(arguments)
    output = start.launch(choose(arguments), arguments, layout=layout)
    if isinstance(output.data, Receipt) and not output.data.is_live:
        return Output(output.data, f"{output.text}\n{closing_lines(output.data)}", output.exit_code)
    return output


def _take_layout(flags: dict[str, Any]) -> str | None:
    """Remove the pane flags from `flags` and return the layout, or None for no panes."""
    if (mode := flags.pop("teammate_mode", "auto")) in ("auto", "tmux"):
        return str(flags.pop("layout", "2x2"))
    if "layout" in flags:
        raise Misuse(f"--layout has no effect with --teammate-mode {mode}, which opens no panes", fix="drop --layout")
    return None


def _divide_work(arguments: start.Arguments) -> None:
    task, flags = arguments.task.strip(), arguments.flags
    if "assign" in flags:
        if "parallel" in flags:
            raise Misuse("--parallel does not go with --assign", fix="drop one of them")
        flags["context"] = f"{task}\n\n{flags.get('context', '')}".strip()
        arguments.task = task or "; ".join(flags["assign"])
        return
    if 0 < len(words := task.split()) <= 2 and words[0] in VERBS:
        raise Misuse(
            f"'{task}' reads as a command, not a task",
            fix=f"run `tfx multi {task}`, or describe the task in more words",
        )
    agents = len(flags.get("agents", ()))
    if flags.setdefault("parallel", agents if agents > 1 else _WORKERS) == 1:
        raise Misuse("a team needs at least two workers", fix="raise --parallel, or use `tfx auto` for one worker")
