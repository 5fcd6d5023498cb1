"""The way from a command's flags to a run, and to its receipt."""

import os
import sys
from typing import Any

import click

from tfx_plugin.cli import params, views
from tfx_plugin.cli.follow import follow
from tfx_plugin.cli.output import Output, echo, wants_json
from tfx_plugin.flows.afterwards import watching
from tfx_plugin.flows.intake.asked import Asked
from tfx_plugin.flows.intake.auto import Plan, plan
from tfx_plugin.git.command import find_root
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.text import printable


def with_task(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags with `task` in place of `words`. Those in typed text beat those that the skill supplied."""
    words, typed = flags.pop("words"), flags.pop("typed")
    if not typed:
        return flags | {"task": params.read_task(words)}
    return flags | _typed_flags(params.read_task(words) if words else _what_the_user_typed())


def launch(flags: dict[str, Any], *, layout: str | None = "2x2") -> Output:
    """`flags` are the fields of Asked, and the option groups `launching` and `team`. `layout` is for a team's panes."""
    rows = not flags.pop("no_native_bridge_ui", False)
    detached, timeout, dry_run = flags.pop("detached"), flags.pop("timeout"), flags.pop("dry_run")
    if flags.pop("index", False):
        flags["context"] = f"{flags['context']}\n\n{_map()}".strip()
    if dry_run:
        return route_output(plan(Asked(**flags), params.here()))
    planned = plan(Asked(**flags), params.here(), approve=_ask_to_approve)
    if planned.forecast:
        echo(f"expect {planned.forecast}", err=True)
    run_id = planned.start()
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
    from tfx_plugin.index.page import draw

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
    question = (
        f"This project's config.toml asks to run:\n  {printable(command)}\nRun it with your rights, now and later?"
    )
    return click.confirm(question, err=True)
