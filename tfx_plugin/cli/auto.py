"""The front door: auto, route and qa."""

from typing import Any

import click

from tfx_plugin.cli import params, work
from tfx_plugin.cli.output import Output, command
from tfx_plugin.flows.asked import Asked
from tfx_plugin.flows.auto import plan


@command()
@work.task
@work.worker
@click.option(
    "--mode",
    type=click.Choice(["quick", "deep"], case_sensitive=False),
    help="quick is one worker, then the check. deep expands, plans, executes, checks and validates, with another "
    'vendor as its critic.  [default: deep if the task says "thoroughly", else quick]',
)
@click.option("-t", "--thorough", is_flag=True, help="The same as --mode deep.")
@work.persistence
@click.option(
    "--parallel", type=click.IntRange(min=1), default=1, metavar="N",
    help="Split the task among up to N workers, each in a worktree of its own.",
)  # fmt: skip
@click.option("--race", is_flag=True, help="Give the task to several lanes at once; the first to pass the check lands.")
@work.team
@work.launching
def auto(**given: Any) -> Output:
    """Hand TASK to a worker, check its work, and print a receipt.

    With `-` for TASK, it is read from standard input.
    """
    flags = work.with_task(given)
    if flags.pop("thorough"):
        flags["mode"] = "deep"
    return work.launch(flags)


@command()
@work.task
@params.cli
@params.role
def route(**given: Any) -> Output:
    """Say which skill, role and lane fit TASK, and why. Runs nothing."""
    return work.route_output(plan(Asked(**work.with_task(given)), params.here()))
