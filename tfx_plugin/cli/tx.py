"""The commands of a transaction."""

from typing import Any

import click

from tfx_plugin.cli import options, output, start
from tfx_plugin.cli.output import Command, Group, Output, style
from tfx_plugin.flows.tx import TxStatus, abort_transaction, open_transaction, statuses
from tfx_plugin.flows.tx.close import CI_SECONDS, request_for
from tfx_plugin.flows.tx.shared import StepParams
from tfx_plugin.launch.start import Options, plan_run, start_run
from tfx_plugin.routing.intent import FlowChoice
from tfx_plugin.state.literals import CheckAccess
from tfx_plugin.state.text import one_line

_KINDS = ("feat", "fix", "refactor", "chore", "docs")
_STEP_FLAGS = ("cli", "context", "detached", "timeout")


@click.group(cls=Group, default="status")
def tx() -> None:
    """Make a change on a branch of its own, which reaches the base only once it is verified.

    The steps are open, plan, apply, verify and close. Run `tfx tx` to see which comes next.
    """


@tx.command("open", cls=Command)
@click.argument("name")
@click.argument("words", metavar="GOAL", nargs=-1)
@options.flags("check")
@click.option(
    "--base",
    metavar="BRANCH",
    help="The branch to merge into. By default the remote's default branch, or else the current one.",
)
@click.option(
    "--type", "kind", type=click.Choice(_KINDS, case_sensitive=False), default="feat", show_default=True,
    help="What the merged commit's subject starts with.",
)  # fmt: skip
def open_command(name: str, words: tuple[str, ...], check: str | None, base: str | None, kind: str) -> Output:
    """Create the branch tx-NAME from a clean base, with an OpenSpec change. If GOAL is `-`, it is read from stdin."""
    open_transaction(options.here(), name, options.read_task(words), kind=kind, base=base, check=check)
    opened = next(found for found in statuses(options.here()) if found.name == name)
    return Output(opened, _text(opened))


@tx.command(cls=Command)
@options.flags(*_STEP_FLAGS, "check_access")
def plan(**flags: Any) -> Output:
    """Have the proposal, specs, design and tasks written, until OpenSpec accepts them."""
    return _run_step("plan", **flags)


@tx.command(cls=Command)
@options.flags(*_STEP_FLAGS, "check", "check_access")
def apply(**flags: Any) -> Output:
    """Have a worker carry out the tasks, and address the last review's objection, until the check passes."""
    return _run_step("apply", **flags)


@tx.command(cls=Command)
@options.flags(*_STEP_FLAGS, "check", "check_access")
def verify(**flags: Any) -> Output:
    """Run the check and ask a reviewer of another vendor. The verdict applies only to this commit."""
    return _run_step("verify", **flags)


@tx.command(cls=Command)
@click.option(
    "--ci-timeout", type=click.FloatRange(min=0), metavar="SECONDS",
    help=f"Stop waiting for CI after this long (default: {CI_SECONDS}). You can run close again later.",
)  # fmt: skip
@click.option("--pr", "stops_at_pull", is_flag=True, help="Stop once the pull request is open, and merge nothing.")
@options.flags("check_access", "detached", "timeout")
def close(
    check_access: CheckAccess | None,
    ci_timeout: float | None,
    stops_at_pull: bool,
    detached: bool,
    timeout: float | None,
) -> Output:
    """Rebase, archive and check the verified commit; squash-merge it once CI is green; remove the branch."""
    start.refuse_timeout_with_async(detached, timeout)
    request = request_for(options.here(), ci_timeout, check_access, stops_at_pull=stops_at_pull)
    return start.started(start_run(request), detached, timeout)


@tx.command(cls=Command)
def status() -> Output:
    """Show this repository's transactions, and the next step of each."""
    found = statuses(options.here())
    text = "\n\n".join(map(_text, found)) or 'No transaction is open. Open one with: tfx tx open NAME "what to change"'
    return Output({"transactions": found}, text)


@tx.command(cls=Command)
@options.flags("check_access")
def abort(check_access: CheckAccess | None) -> Output:
    """Abandon the transaction and return to the base. Its work, committed or not, is kept on a branch."""
    kept, notices = abort_transaction(options.here(), check_access)
    rows = output.rows([("kept", kept), *(("note", notice) for notice in notices)])
    return Output({"branch": kept, "notices": notices}, f"{style('aborted', bold=True)}\n{rows}")


def _run_step(
    verb: str,
    cli: str | None,
    context: str | None,
    detached: bool,
    timeout: float | None,
    check: str | None = None,
    check_access: CheckAccess | None = None,
) -> Output:
    start.refuse_timeout_with_async(detached, timeout)
    given = Options("", cli=cli, context=context or "", check=check, check_access=check_access)
    plan = plan_run(FlowChoice(f"tx.{verb}"), given, StepParams(), options.here())
    return start.started(plan.start(), detached, timeout)


def _text(found: TxStatus) -> str:
    rows = [("change", found.title), ("base", found.base), ("check", found.check)]
    if verdict := found.verdict:
        caveat = "" if verdict.independent else ", not independent"
        rows.append(("verified", f"{verdict.commit[:7]} by {' and '.join(verdict.reviewers)}{caveat}"))
    if found.objection:
        rows.append(("note", one_line(found.objection, 300)))
    if found.pull_request:
        rows.append(("pull", f"#{found.pull_request}"))
    return f"{style(found.branch, bold=True)}  {found.stage}\n{output.rows([*rows, ('next', found.next)])}"
