"""Arguments and options that several commands share."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from tfx_plugin.config.files import MAX_BYTES, decode_text
from tfx_plugin.state.errors import Misuse


def read_task(words: Sequence[str]) -> str:
    """The words of the command line, or standard input for `-`."""
    return decode_text(sys.stdin.buffer.read(MAX_BYTES + 1), "the task") if list(words) == ["-"] else " ".join(words)


def here() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise Misuse("the current folder has been deleted", fix="change to one that exists") from None


def complete_run(_ctx: click.Context, _param: click.Parameter, start: str) -> list[str]:
    from tfx_plugin.runs.store import Store

    with Store() as store:
        return [run.id for run in store.latest(None, 50) if run.id.startswith(start)]


def complete_role(_ctx: click.Context, _param: click.Parameter, start: str) -> list[str]:
    from tfx_plugin.routing.roles import role_table

    return [name for name in role_table().roles if name.startswith(start)]


def complete_lane(_ctx: click.Context, _param: click.Parameter, start: str) -> list[str]:
    from tfx_plugin.config import settings

    return [name for name in ("auto", *settings.load(Path.cwd()).lanes) if name.startswith(start)]


run_id = click.argument("run_id", metavar="[ID]", required=False, shell_complete=complete_run)
cli = click.option(
    "--cli",
    default="auto",
    metavar="LANE",
    shell_complete=complete_lane,
    help="Use this lane and no other: codex, claude, gemini, antigravity or one of your own.  [default: auto]",
)
role = click.option(
    "--role",
    metavar="ROLE",
    shell_complete=complete_role,
    help="Sets the worker's model and access: executor, debugger, code-reviewer… By default the task's verb picks it.",
)
check = click.option(
    "--check", metavar="COMMAND", help="The command that proves the work. tfx runs it, with your rights."
)
context = click.option("--context", default="", metavar="TEXT", help="What the worker should know beside the task.")
lead = click.option(
    "--lead", metavar="LANE", shell_complete=complete_lane, help="The lane that plans, splits, frames and sums up."
)
detached = click.option("--async", "detached", is_flag=True, help="Start the run, print its id and return.")
timeout = click.option(
    "--timeout",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help="Stop waiting after this long, with exit 75; the run goes on.  [default: 540 in Claude Code, else none]",
)
