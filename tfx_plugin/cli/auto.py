"""Commands that start work: auto, route and reply."""

import sys
import typing
from pathlib import Path
from typing import Any

import click

from tfx_plugin.cli import params, views
from tfx_plugin.cli.follow import follow
from tfx_plugin.cli.output import Output, command, wants_json
from tfx_plugin.flows import watching
from tfx_plugin.flows.auto import Asked, Plan, plan
from tfx_plugin.flows.start import start
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.terminal import inert
from tfx_plugin.state.words import Access


@command()
@click.argument("words", metavar="TASK", nargs=-1)
@params.cli
@params.role
@params.check
@click.option(
    "--access",
    type=click.Choice(typing.get_args(Access), case_sensitive=False),
    help="What the worker may do. By default its role decides: read, or write in the CLI's sandbox.",
)
@click.option("--mode", type=click.Choice(["quick"]), expose_value=False, help="One worker, then the check.")
@click.option(
    "--retry",
    type=click.Choice(["0", "1"]),
    default="1",
    help="1 feeds a failed check back, for three attempts in all.  [default: 1]",
)
@click.option("--skill", metavar="NAME", help="Put this skill's SKILL.md before the worker's prompt.")
@click.option("--context", default="", metavar="TEXT", help="What the worker should know beside the task.")
@click.option("--typed", is_flag=True, help="TASK is a slash command's text: read the flags around it too.")
@params.detached
@params.timeout
@click.option("--dry-run", is_flag=True, help="Say what would run, and why; run nothing.")
def auto(words: tuple[str, ...], typed: bool, **flags: Any) -> Output:
    """Hand TASK to a worker, check its work, and print a receipt.

    With `-` for TASK, it is read from standard input.
    """
    flags["task"] = params.read_task(words)
    if typed:
        flags |= _typed_flags(flags["task"])
    detached, timeout, dry_run = flags.pop("detached"), flags.pop("timeout"), flags.pop("dry_run")
    if dry_run:
        return _route_output(plan(Asked(**flags), Path.cwd()))
    planned = plan(Asked(**flags), Path.cwd(), approve=_ask_to_approve)
    return started(start(planned.request, planned.root, planned.roster, planned.notices), detached, timeout)


@command()
@click.argument("words", metavar="TASK", nargs=-1)
@params.cli
@params.role
def route(words: tuple[str, ...], cli: str, role: str | None) -> Output:
    """Say which skill, role and lane fit TASK, and why. Runs nothing."""
    return _route_output(plan(Asked(params.read_task(words), cli, role), Path.cwd()))


@command()
@click.argument("words", metavar="[ID] TEXT", nargs=-1, required=True, shell_complete=params.complete_run)
@params.check
@params.detached
@params.timeout
def reply(words: tuple[str, ...], check: str | None, detached: bool, timeout: float | None) -> Output:
    """Continue a worker's conversation, with the same role, access and check.

    ID names a run or one of its jobs. With `-` for TEXT, it is read from standard input.
    """
    from tfx_plugin.flows.reply import reply as start_reply

    name, text = (words[0], words[1:]) if len(words) > 1 else (None, words)
    return started(start_reply(name, params.read_task(text), check, Path.cwd()), detached, timeout)


def started(run_id: str, detached: bool, timeout: float | None) -> Output:
    record = watching.find(run_id, Path.cwd())
    if not detached:
        return views.receipt_output(follow(record, timeout, ctrl_c_cancels=True))
    receipt = watching.wait(record, 0)
    return views.receipt_output(receipt, exit_code=0 if receipt.status == "running" else None)


def _typed_flags(text: str) -> dict[str, Any]:
    """The task, and the flags that the user typed, which beat those that the skill supplied."""
    from tfx_plugin.cli.typed import split

    outer = click.get_current_context()
    options = [param for param in auto.params if isinstance(param, click.Option) and param.name != "typed"]
    typed = split(text, {name: not option.is_flag for option in options for name in option.opts})
    try:
        inner = auto.make_context("auto", typed.flags, parent=outer.parent)
    except click.UsageError as misuse:
        fix = "see `tfx auto --help`; to have it read as part of the task, put the task in quotes"
        raise Misuse(misuse.format_message(), fix=fix) from None
    given = click.core.ParameterSource.COMMANDLINE
    flags = {name: value for name, value in inner.params.items() if inner.get_parameter_source(name) == given}
    notices = tuple(f"{flag} stands inside the task, so it was left as text" for flag in typed.left_as_text)
    return {name: flags[name] for name in flags.keys() - {"words", "typed"}} | {
        "task": typed.task,
        "notices": notices,
    }


def _ask_to_approve(check: str) -> bool:
    if wants_json() or not (sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    return click.confirm(
        f"This project's check is:\n  {inert(check)}\nRun it with your rights, now and later?", err=True
    )


def _route_output(planned: Plan) -> Output:
    from tfx_plugin.flows.explain import explain

    found = explain(planned)
    model = f"{found.model} {found.effort or ''}".strip()
    text = views.rows(
        [
            ("skill", f"/{found.skill} ({found.flow})"),
            ("role", f"{found.role}: {found.reasons['role']}"),
            ("access", found.access),
            ("lane", f"{found.lane}: {found.reasons['lane']}"),
            ("model", f"{model} (profile {found.profile})" if found.profile else model),
            ("billing", found.billing),
            ("check", found.check or "none"),
            *(("note", notice) for notice in found.notices),
        ]
    )
    return Output(found, text)
