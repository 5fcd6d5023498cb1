"""What the commands that start work share: their options, typed text, and the way from flags to a receipt."""

import os
import sys
import typing
from collections.abc import Callable
from typing import Any, TypeVar

import click

from tfx_plugin.cli import params, views
from tfx_plugin.cli.follow import follow
from tfx_plugin.cli.output import Output, echo, wants_json
from tfx_plugin.flows.afterwards import watching
from tfx_plugin.flows.intake.asked import MAX_FLEET_SUBTASKS, MAX_SUBTASKS, Asked
from tfx_plugin.flows.intake.auto import Plan, plan
from tfx_plugin.flows.intake.start import start
from tfx_plugin.git.workspace import find_root
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.terminal import inert
from tfx_plugin.state.words import Access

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


def with_task(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags with `task` in place of `words`. Those in typed text beat those that the skill supplied."""
    words, typed = flags.pop("words"), flags.pop("typed")
    if not typed:
        return flags | {"task": params.read_task(words)}
    return flags | _typed_flags(params.read_task(words) if words else _what_the_user_typed())


def launch(flags: dict[str, Any], *, layout: str | None = "2x2") -> Output:
    """`flags` are those of `launching` and `team`, and the fields of Asked. `layout` is that of a team's panes."""
    rows = not flags.pop("no_native_bridge_ui", False)
    detached, timeout, dry_run = flags.pop("detached"), flags.pop("timeout"), flags.pop("dry_run")
    if flags.pop("index", False):
        flags["context"] = f"{flags['context']}\n\n{_map()}".strip()
    if dry_run:
        return route_output(plan(Asked(**flags), params.here()))
    planned = plan(Asked(**flags), params.here(), approve=_ask_to_approve)
    if planned.forecast:
        echo(f"expect {planned.forecast}", err=True)
    run_id = start(planned.request, planned.root, planned.roster, planned.notices)
    if planned.request.has_members:
        from tfx_plugin.flows.teams import watcher

        watcher.start(run_id, watcher.View(layout, rows))
    return started(run_id, detached, timeout)


def started(run_id: str, detached: bool, timeout: float | None) -> Output:
    record = watching.find(run_id, params.here())
    if not detached:
        return views.receipt_output(follow(record, timeout, ctrl_c_cancels=True))
    receipt = watching.wait(record, 0)
    return views.receipt_output(receipt, exit_code=0 if receipt.is_live else None)


def route_output(planned: Plan) -> Output:
    from tfx_plugin.flows.intake.explain import explain

    found = explain(planned)
    model = f"{found.model} {found.effort or ''}".strip()
    text = views.rows(
        [
            ("skill", f"/{found.skill}"),
            ("flow", f"{found.flow}: {found.reasons['flow']}"),
            ("role", f"{found.role}: {found.reasons['role']}"),
            ("access", found.access),
            *([("voices", ", ".join(found.voices))] if found.voices else []),
            ("lane", f"{found.lane}: {found.reasons['lane']}"),
            ("model", f"{model} (profile {found.profile})" if found.profile else model),
            ("billing", found.billing),
            ("check", found.check or "none"),
            *([("expect", str(found.forecast))] if found.forecast else []),
            *(("note", notice) for notice in found.notices),
        ]
    )
    return Output(found, text)


def _map() -> str:
    from tfx_plugin.flows.index.page import draw

    return draw(find_root(params.here())).text


def _what_the_user_typed() -> str:
    from tfx_plugin.state import typed_text

    text = typed_text.recall(os.environ.get("CLAUDE_CODE_SESSION_ID", ""))
    if text is None:
        raise Misuse(
            "the user has typed no triflux command in this turn", fix="pass the request as `-`, on standard input"
        )
    return text


def _typed_flags(text: str) -> dict[str, Any]:
    from tfx_plugin.cli.typed import split

    outer = click.get_current_context()
    options = [param for param in outer.command.params if isinstance(param, click.Option) and param.name != "typed"]
    typed = split(text, {name: not option.is_flag for option in options for name in _spellings(option)})
    try:
        inner = outer.command.make_context(outer.info_name, typed.flags, parent=outer.parent)
    except click.UsageError as misuse:
        fix = f"see `{outer.command_path} --help`; to have it read as part of the task, put the task in quotes"
        raise Misuse(misuse.format_message(), fix=fix) from None
    given = click.core.ParameterSource.COMMANDLINE
    names = {name for name in inner.params if inner.get_parameter_source(name) == given} - {"words", "typed"}
    notices = tuple(f"{flag} stands inside the task, so it was left as text" for flag in typed.left_as_text)
    return {name: inner.params[name] for name in names} | {"task": typed.task, "notices": notices}


def _spellings(option: click.Option) -> list[str]:
    return [*option.opts, *option.secondary_opts]


def _ask_to_approve(command: str) -> bool:
    if wants_json() or not (sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    question = f"This project's config.toml asks to run:\n  {inert(command)}\nRun it with your rights, now and later?"
    return click.confirm(question, err=True)
