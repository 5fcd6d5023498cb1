"""The command that works through a list of tasks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from tfx_plugin.cli import options, start
from tfx_plugin.cli.output import Output, command, rows
from tfx_plugin.config.files import read_text
from tfx_plugin.flows.queue import FLOW
from tfx_plugin.flows.queue.tasks import Task, distinct, from_issues, parse_list
from tfx_plugin.git.command import find_root, is_repository
from tfx_plugin.routing.intent import FlowChoice
from tfx_plugin.runs.records import QUEUE_FLOW
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.text import counted, one_line

_MAX_PARALLEL = 100


@command()
@click.argument("words", metavar="[FILE]", nargs=-1)
@click.option(
    "--issue", "issues", type=click.IntRange(min=1), multiple=True, metavar="N...", help="Take these GitHub issues."
)
@click.option("--label", metavar="LABEL", help="Take the open GitHub issues that have this label, oldest first.")
@click.option(
    "--parallel", type=click.IntRange(1, _MAX_PARALLEL), metavar="N", help="How many tasks at a time.  [default: 1]"
)
@options.flags(*(FLOW.flags - {"parallel"}), *options.LAUNCH_FLAGS)
def queue(words: tuple[str, ...], issues: tuple[int, ...], label: str | None, **flags: Any) -> Output:
    """Do each task of a list on a branch of its own, and print a table of the results.

    FILE is a Markdown list or has one task on each line; `-` is standard input. Running the same list again repeats
    nothing that is done.

    \b
    tfx queue TODO.md --check "pytest -q" --parallel 3
    tfx queue --issue 12 15 --pr
    """
    given = start.only_given(flags)
    tasks, names, notices = _gather(words, issues, label)
    arguments = start.Arguments(f"{counted(len(tasks), 'task')} from {names}", given, tuple(notices))
    output = start.launch(FlowChoice(QUEUE_FLOW), arguments, tasks=tasks)
    if not given.get("dry_run"):
        return output
    listed = rows([(f"task {number}", one_line(task.text, 200)) for number, task in enumerate(tasks, start=1)])
    return Output(vars(output.data) | {"tasks": tasks}, f"{output.text}\n{listed}")


def _gather(words: Sequence[str], issues: Sequence[int], label: str | None) -> tuple[list[Task], str, list[str]]:
    """The tasks, what to call their source, and notices."""
    more = [word for word in words if issues and word.removeprefix("#").isdecimal() and len(word) < 12]
    lists, numbers = [word for word in words if word not in more], [*issues, *(int(word.lstrip("#")) for word in more)]
    if len(lists) > 1 or not (lists or numbers or label is not None):
        raise Misuse("a queue takes one list of tasks", fix="name a file, or pass --issue or --label")
    tasks, notices, names = list[Task](), list[str](), list[str]()
    for name in lists:
        names.append("standard input" if name == "-" else name)
        if (text := options.read_task(["-"]) if name == "-" else read_text(Path(name))) is None:
            raise Misuse(f"there is no file {one_line(name, 200)}", fix="for a single task, use `tfx auto --branch`")
        tasks, notices = parse_list(text, names[0])
    if numbers or label is not None:
        if not is_repository(root := find_root(options.here())):
            raise Misuse(f"{root} is not in a git repository", fix="run this in one")
        tasks += from_issues(root, numbers, label)
        names.append("GitHub")
    return distinct(tasks, notices), " and ".join(names), notices
