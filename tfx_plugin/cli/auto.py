"""The front door: auto and route."""

from pathlib import Path
from typing import Any

import click

from tfx_plugin.cli import node_flags, options, params, work
from tfx_plugin.cli.output import Output, command
from tfx_plugin.config.files import read_text
from tfx_plugin.flows.intake.asked import ROUNDS, Asked
from tfx_plugin.flows.intake.auto import plan
from tfx_plugin.state.errors import Misuse


@command()
@options.task
@options.worker
@click.option(
    "--mode",
    type=click.Choice(["quick", "deep", "consensus", "live"], case_sensitive=False),
    help="quick is one worker, then the check. deep expands, plans, executes, checks and validates, with another "
    "vendor as its critic; a task that only reads goes to three vendors. consensus asks three, and changes nothing. "
    "live has open sessions of Claude Code and Codex take turns."
    '  [default: deep if the task says "thoroughly", else quick]',
)
@click.option("-t", "--thorough", is_flag=True, help="The same as --mode deep.")
@click.option(
    "--rounds", type=click.IntRange(1, 100), metavar="N",
    help=f"In live mode: how often each side speaks.  [default: {ROUNDS}]",
)  # fmt: skip
@options.persistence
@click.option(
    "--parallel", type=node_flags.Workers(min=1), default=1, metavar="N",
    help="Split the task among up to N workers, each in a worktree of its own.",
)  # fmt: skip
@click.option("--race", is_flag=True, help="Give the task to several lanes at once; the first to pass the check lands.")
@options.team
@click.option(
    "--shape", type=click.Choice(["consensus", "debate", "panel"], case_sensitive=False),
    help="In consensus mode: counted findings, scored options, or simulated experts.  [default: consensus]",
)  # fmt: skip
@options.council
@options.motion
@options.experts
@click.option(
    "--analysis-prompt-file", type=click.Path(path_type=Path), metavar="PATH",
    help="In consensus mode: a file with the question, or with more about it if TASK is given.",
)  # fmt: skip
@options.launching
@node_flags.accepted
def auto(**given: Any) -> Output:
    """Hand TASK to a worker, check its work, and print a receipt.

    With `-` for TASK, it is read from standard input.

    \b
    tfx auto "fix the failing test" --check "pytest -q"
    tfx auto "why is login slow?" --cli claude
    tfx auto "port the parser" --mode deep --check "make test"
    tfx auto "speed up the import" --race --check "pytest -q"
    """
    flags = node_flags.translated(work.with_task(given))
    if flags.pop("thorough"):
        flags["mode"] = "deep"
    if path := flags.pop("analysis_prompt_file"):
        flags["task"] = f"{flags['task']}\n\n{_analysis_prompt(path, flags['mode'])}".strip()
    return work.launch(flags)


@command()
@options.task
@params.cli
@params.role
def route(**given: Any) -> Output:
    """Say which skill, role and lane fit TASK, and why. Runs nothing."""
    return work.route_output(plan(Asked(**work.with_task(given)), params.here()))


def _analysis_prompt(path: Path, mode: str | None) -> str:
    if mode != "consensus":
        raise Misuse("--analysis-prompt-file is for consensus mode", fix="add --mode consensus")
    if not (text := (read_text(path) or "").strip()):
        raise Misuse(f"{path} is missing or empty", fix="name a file that has the question in it")
    return text.replace("\r\n", "\n")
