"""The commands of a transaction."""

from typing import Any

import click

from tfx_plugin.cli import options, params, views, work
from tfx_plugin.cli.output import Command, Group, Output, style
from tfx_plugin.flows.tx import opening, steps
from tfx_plugin.flows.tx.standing import Standing, standings
from tfx_plugin.state.text import one_line

_KINDS = ("feat", "fix", "refactor", "chore", "docs")
_worked_on = options.together(params.cli, params.context, params.detached, params.timeout)


@click.group(cls=Group, default="status")
def tx() -> None:
    """Make a change on a branch of its own, which reaches the base only once it is verified.

    The steps are open, plan, apply, verify and close. `tfx tx` alone names the next one.
    """


@tx.command("open", cls=Command)
@click.argument("name")
@click.argument("words", metavar="GOAL", nargs=-1)
@params.check
@click.option("--base", metavar="BRANCH", help="By default the remote's default branch, or else the current one.")
@click.option(
    "--type", "kind", type=click.Choice(_KINDS, case_sensitive=False), default="feat", show_default=True,
    help="What the merged commit's subject starts with.",
)  # fmt: skip
def begin(name: str, words: tuple[str, ...], check: str | None, base: str | None, kind: str) -> Output:
    """Cut tx-NAME from a clean base, and seed an OpenSpec change. A GOAL of `-` is read from standard input."""
    opening.begin(params.here(), name, params.read_task(words), kind=kind, base=base, check=check)
    opened = next(standing for standing in standings(params.here()) if standing.name == name)
    return Output(opened, _text(opened))


@tx.command(cls=Command)
@_worked_on
def plan(**flags: Any) -> Output:
    """Have the proposal, specs, design and tasks written, until OpenSpec accepts them."""
    return _work("plan", **flags)


@tx.command(cls=Command)
@_worked_on
@params.check
def apply(**flags: Any) -> Output:
    """Have the tasks carried out, and the last objection mended, until the check passes."""
    return _work("apply", **flags)


@tx.command(cls=Command)
@_worked_on
@params.check
def verify(**flags: Any) -> Output:
    """Run the check and ask a reviewer of another vendor. The verdict holds for this commit alone."""
    return _work("verify", **flags)


@tx.command(cls=Command)
@click.option(
    "--ci-timeout", type=click.FloatRange(min=0), default=3600, show_default=True, metavar="SECONDS",
    help="Give up on CI after this long; close can be repeated.",
)  # fmt: skip
@params.detached
@params.timeout
def close(ci_timeout: float, detached: bool, timeout: float | None) -> Output:
    """Rebase, archive and check the verified commit; squash-merge it once CI is green; remove the branch."""
    return work.started(steps.start_close(params.here(), ci_timeout), detached, timeout)


@tx.command(cls=Command)
def status() -> Output:
    """Show this repository's transactions, and the next step of each."""
    found = standings(params.here())
    text = "\n\n".join(map(_text, found)) or 'No transaction is open. Open one with: tfx tx open NAME "what to change"'
    return Output({"transactions": found}, text)


@tx.command(cls=Command)
def abort() -> Output:
    """Give the transaction up and return to the base. Its work, committed or not, is kept on a branch."""
    kept, notices = opening.abort(params.here())
    rows = views.rows([("kept", kept), *(("note", notice) for notice in notices)])
    return Output({"branch": kept, "notices": notices}, f"{style('aborted', bold=True)}\n{rows}")


def _work(verb: str, *, detached: bool, timeout: float | None, **flags: Any) -> Output:
    return work.started(steps.start_work(params.here(), verb, **flags), detached, timeout)


def _text(found: Standing) -> str:
    rows = [("change", found.title), ("base", found.base), ("check", found.check)]
    if verdict := found.verdict:
        caveat = "" if verdict.independent else ", not independent"
        rows.append(("verified", f"{verdict.commit[:7]} by {' and '.join(verdict.reviewers)}{caveat}"))
    if found.objection:
        rows.append(("note", one_line(found.objection, 300)))
    if found.pull_request:
        rows.append(("pull", f"#{found.pull_request}"))
    return f"{style(found.branch, bold=True)}  {found.stage}\n{views.rows([*rows, ('next', found.next)])}"
