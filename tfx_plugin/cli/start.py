"""The way from a command's flags to a run, and to its receipt."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import click

from tfx_plugin import flows
from tfx_plugin.cli import options, views
from tfx_plugin.cli.options import here, read_task
from tfx_plugin.cli.output import Command, Output, echo, wants_json
from tfx_plugin.git.command import find_root
from tfx_plugin.launch.plan import Options, RunPlan, default_params, plan_run, refuse_unaccepted
from tfx_plugin.routing.intent import FlowChoice
from tfx_plugin.runs import lookup
from tfx_plugin.runs.cancel import cancel_run
from tfx_plugin.runs.lookup import Receipt, wait_for_receipt
from tfx_plugin.runs.records import RunRecord
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.text import printable

# Claude Code gives a foreground command 600 s at most.
SECONDS_IN_CLAUDE_CODE = 540


@dataclass
class Arguments:
    """What the user passed to a command that starts a run."""

    task: str
    flags: dict[str, Any]
    """Only those that were given, by their keys in `options.FLAGS`. A command takes out those that are its own."""
    notices: tuple[str, ...] = ()


def flow_command(name: str) -> click.Command:
    """The command for a flow that needs nothing but a task and its flags."""
    flow = flows.load(name)

    @options.task(flow.argument)
    @options.flags(*flow.flags, *options.LAUNCH_FLAGS)
    def run(**_: Any) -> Output:
        return launch(FlowChoice(name), read_arguments())

    return click.command(name, cls=Command, help=flow.help)(run)


def read_arguments() -> Arguments:
    """With --typed, the flags in the typed text override those that the skill passed."""
    ctx = click.get_current_context()
    words, flags = ctx.params["words"], _given_flags(ctx)
    if ctx.params["typed"]:
        typed = _typed_arguments(read_task(words) if words else _what_the_user_typed())
    else:
        typed = Arguments(read_task(words), {})
    given = {name: value for name, value in (flags | typed.flags).items() if value is not None}
    return replace(typed, flags=given)


def _given_flags(ctx: click.Context) -> dict[str, Any]:
    given = (name for name in ctx.params if ctx.get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE)
    return {name: ctx.params[name] for name in given if name not in ("words", "typed")}


def launch(choice: FlowChoice, arguments: Arguments, *, layout: str | None = "2x2", **params: object) -> Output:
    """Start the run and follow it. `layout` is for a team's panes, and `params` are those that no flag fills."""
    flags = dict(arguments.flags)
    detached, timeout, dry_run = (flags.pop(name, None) for name in options.LAUNCH_FLAGS)
    refuse_timeout_with_async(detached, timeout)
    lists_workers = not flags.pop("no_native_bridge_ui", False)
    plan = plan_from(choice, replace(arguments, flags=flags), params, may_ask=not dry_run)
    if not (lists_workers or plan.draft.has_workers):
        raise Misuse("--no-native-bridge-ui has no effect without a team or a race", fix="drop it")
    if dry_run:
        return route_output(plan)
    if plan.draft.forecast:
        echo(f"expect {plan.draft.forecast}", err=True)
    run_id = plan.start()
    if plan.draft.has_workers:
        from tfx_plugin.teams import watcher

        watcher.start(run_id, watcher.View(layout, lists_workers))
    return started(run_id, detached, timeout)


def plan_from(choice: FlowChoice, arguments: Arguments, params: Mapping[str, object], *, may_ask: bool) -> RunPlan:
    """Each flag goes to the field of its name, in `Options` or in the flow's params."""
    refuse_unaccepted(choice, arguments.flags)
    flags = dict(arguments.flags)
    if flags.pop("index", False):
        flags["context"] = f"{flags.get('context', '')}\n\n{_repository_map()}".strip()
    shared = {field.name: flags.pop(field.name) for field in fields(Options) if field.name in flags}
    return plan_run(
        replace(choice, notices=(*arguments.notices, *choice.notices)),
        Options(arguments.task, **shared),
        replace(default_params(choice), **flags, **params),
        here(),
        approve=lambda command: may_ask and _ask_to_approve(command),
    )


def refuse_timeout_with_async(detached: bool, timeout: float | None) -> None:
    if detached and timeout is not None:
        raise Misuse("--timeout has no effect with --async, which does not wait", fix="drop one of them")


def started(run_id: str, detached: bool, timeout: float | None) -> Output:
    record = lookup.find_run(run_id, here())
    if not detached:
        return views.receipt_output(follow(record, timeout, ctrl_c_cancels=True))
    receipt = wait_for_receipt(record, 0)
    return views.receipt_output(receipt, exit_code=0 if receipt.is_live else None)


def route_output(plan: RunPlan) -> Output:
    from tfx_plugin.launch.explain import explain

    found = explain(plan)
    model = f"{found.model} {found.effort or ''}".strip()
    text = views.rows(
        [
            ("skill", f"/{found.skill}"),
            ("flow", f"{found.flow}: {found.reasons['flow']}"),
            ("role", f"{found.role}: {found.reasons['role']}"),
            ("access", found.access),
            *([("lanes", ", ".join(found.voices))] if found.voices else []),
            ("lane", f"{found.lane}: {found.reasons['lane']}"),
            ("model", f"{model} (profile {found.profile})" if found.profile else model),
            ("billing", found.billing),
            ("check", found.check or "none"),
            *([("expect", str(found.forecast))] if found.forecast else []),
            *(("note", notice) for notice in found.notices),
        ]
    )
    return Output(found, text)


def _repository_map() -> str:
    from tfx_plugin.index.page import build_map

    return build_map(find_root(here())).text


def _what_the_user_typed() -> str:
    from tfx_plugin.state import typed_text

    text = typed_text.recall(os.environ.get("CLAUDE_CODE_SESSION_ID", ""))
    if text is None:
        raise Misuse(
            "the user has typed no triflux command in this turn", fix="pass the request as `-`, on standard input"
        )
    return text


def _typed_arguments(text: str) -> Arguments:
    from tfx_plugin.cli.typed import split

    outer = click.get_current_context()
    options = [param for param in outer.command.params if isinstance(param, click.Option) and param.name != "typed"]
    typed = split(text, {name: not option.is_flag for option in options for name in _spellings(option)})
    try:
        inner = outer.command.make_context(outer.info_name, typed.flags, parent=outer.parent)
    except click.UsageError as misuse:
        fix = f"see `{outer.command_path} --help`; to have it read as part of the task, put the task in quotes"
        raise Misuse(misuse.format_message(), fix=fix) from None
    notices = tuple(f"{flag} is inside the task, so it was left as text" for flag in typed.left_as_text)
    return Arguments(typed.task, _given_flags(inner), notices)


def _spellings(option: click.Option) -> list[str]:
    return [*option.opts, *option.secondary_opts]


def _ask_to_approve(command: str) -> bool:
    if wants_json() or not (sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    question = (
        f"This project's config.toml asks to run:\n  {printable(command)}\nRun it with your rights, now and later?"
    )
    return click.confirm(question, err=True)


def follow(record: RunRecord, seconds: float | None, *, ctrl_c_cancels: bool) -> Receipt:
    receipt = _wait(record, seconds, ctrl_c_cancels=ctrl_c_cancels)
    if receipt.workers and not receipt.is_live:
        from tfx_plugin.teams import watcher

        watcher.await_end(record.id)
    return receipt


def _wait(record: RunRecord, seconds: float | None, *, ctrl_c_cancels: bool) -> Receipt:
    if seconds is None and os.environ.get("CLAUDECODE"):
        seconds = SECONDS_IN_CLAUDE_CODE
    try:
        with _progress(record):
            return wait_for_receipt(record, seconds)
    except KeyboardInterrupt:
        if not ctrl_c_cancels:
            return wait_for_receipt(record, 0)
        echo(f"cancelling run {record.id}…", err=True)
        return cancel_run(record)


@contextlib.contextmanager
def _progress(record: RunRecord) -> Iterator[None]:
    if not record.is_live:
        yield
    elif not sys.stderr.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        echo(f"run {record.id} is running; `tfx logs -f {record.id}` shows it", err=True)
        yield
    else:
        from tfx_plugin.cli.progress import live_view

        with live_view(record):
            yield
