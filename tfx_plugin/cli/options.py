"""The groups of options that the commands which start work share."""

import typing
from collections.abc import Callable
from typing import Any, TypeVar

import click

from tfx_plugin.cli import params
from tfx_plugin.flows.intake.asked import MAX_FLEET_SUBTASKS, MAX_SUBTASKS
from tfx_plugin.state.literals import Access

F = TypeVar("F", bound=Callable[..., Any])


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def task_named(metavar: str) -> Callable[[F], F]:
    typed_help = "For skills: read the words as a slash command's text, flags too. Without words, take what was typed."
    return together(
        click.argument("words", metavar=metavar, nargs=-1), click.option("--typed", is_flag=True, help=typed_help)
    )


task = task_named("TASK")
worker = together(
    params.cli,
    params.role,
    params.check,
    click.option(
        "--access",
        type=click.Choice(typing.get_args(Access), case_sensitive=False),
        help="What the worker may do. By default its role decides: read, or write in the CLI's sandbox.",
    ),
    click.option("--skill", metavar="NAME", help="Put this skill's SKILL.md before the worker's prompt."),
    params.context,
    click.option("--index", is_flag=True, help="Add the repository's map, from `tfx index`, to the context."),
    click.option("--wait-for-quota", is_flag=True, help="When every lane is at its limit, wait for a reset."),
)
persistence = together(
    click.option(
        "--retry",
        type=click.Choice(["0", "1", "ralph", "auto-escalate"], case_sensitive=False),
        default="1",
        help="1 feeds a failed check back, for three attempts in all; ralph goes on until it passes or is stuck; "
        "auto-escalate then moves to a stronger model.  [default: 1]",
    ),
    click.option(
        "--max-iterations",
        type=click.IntRange(0, 10**9),
        metavar="N",
        help="0 is no limit.  [default: 10 for ralph, 3 for each escalation step]",
    ),
)
fleet_remote = click.option(
    "--fleet-remote", metavar="URL", help="The git remote that carries the fleet's code, uncommitted work included."
)
team = together(
    click.option("--agents", default="", metavar="LANE,LANE", help="The lanes of a team, in turn, or of a race."),
    params.lead,
    click.option(
        "--max-subtasks", type=click.IntRange(1, 100), metavar="N",
        help=f"The most workers that a team may have.  [default: {MAX_SUBTASKS}; on the fleet, {MAX_FLEET_SUBTASKS}]",
    ),
    click.option("--fleet", is_flag=True, help="Run the jobs and checks on the machines of `tfx fleet`."),
    fleet_remote,
    click.option("--no-native-bridge-ui", is_flag=True, help="Add no rows for the workers to `claude agents`."),
)  # fmt: skip
depth = click.option("--deep/--quick", "council", default=False, help="Ask three vendors, or one.  [default: quick]")
council = together(
    click.option(
        "--cli-set", type=click.Choice(["triad", "no-antigravity", "no-gemini", "custom"], case_sensitive=False),
        metavar="SET", help="triad is Codex, Claude, and Antigravity if enabled, else Gemini; no-antigravity is the "
        "first two; custom takes --lanes.  [default: triad]",
    ),
    click.option("--lanes", default="", metavar="LANE,LANE", help="The voices of a custom set."),
)  # fmt: skip
motion = together(
    click.option(
        "--options", default="", metavar='"A|B"', help="What a debate chooses from. By default the lead says."
    ),
    click.option("--criteria", default="", metavar='"X|Y"', help="What a debate scores on. By default the lead says."),
)
experts = click.option(
    "--experts", default="", metavar='"LANE:A|B;LANE:C"',
    help="A panel's experts, and the lane that plays each. By default the lead picks.",
)  # fmt: skip
launching = together(
    params.detached,
    params.timeout,
    click.option("--dry-run", is_flag=True, help="Say what would run, and why; run nothing."),
)
