"""The commands on findings."""

from typing import Any

import click

from tfx_plugin.cli import options, start
from tfx_plugin.cli.findings_text import findings_text
from tfx_plugin.cli.output import Command, Group, Output, style
from tfx_plugin.consensus.history import State
from tfx_plugin.flows.fix import FLOW
from tfx_plugin.git.command import find_root
from tfx_plugin.routing.intent import FlowChoice
from tfx_plugin.runs.records import BRANCH_FLOW
from tfx_plugin.state.text import one_line
from tfx_plugin.steps.findings import ranked_findings, record_ruling
from tfx_plugin.steps.fixing_on_branch import are_elsewhere

_ids = click.argument("ids", metavar="ID...", nargs=-1, required=True)


@click.group(cls=Group, default="list")
def findings() -> None:
    """List what reviews have found, have it fixed, or mark it as real or wrong.

    Your rulings set each lane's weight, which later reviews use to rank that lane's findings.
    """


@findings.command("list", cls=Command)
@click.option("--all", "everything", is_flag=True, help="Show the fixed and dismissed ones too.")
def list_findings(everything: bool) -> Output:
    """Show this repository's open findings, and each lane's weight."""
    found, weights = ranked_findings(options.here(), everything=everything)
    learned = ", ".join(f"{lane} {weight:.2f}" for lane, weight in weights.items())
    footer = f"\n\n{style(f'weights: {learned}', dim=True)}" if learned else ""
    return Output({"findings": found, "weights": weights}, findings_text(found) + footer)


@findings.command(cls=Command)
@_ids
@options.flags(*FLOW.flags, "on_branch", "branch_name", *options.LAUNCH_FLAGS)
def fix(ids: tuple[str, ...], **flags: Any) -> Output:
    """Have a worker fix findings. One that `--prove` reproduced is closed once its test passes.

    Findings about another branch or a pull request are fixed on a new branch that starts from there.
    """
    given = start.only_given(flags)
    on_branch = given.pop("on_branch", False) or "branch_name" in given or are_elsewhere(find_root(options.here()), ids)
    choice = FlowChoice(BRANCH_FLOW if on_branch else "fix", is_users_text=False)
    return start.launch(choice, start.Arguments("", given), layout=None, fixes=list(ids))


@findings.command(cls=Command)
@_ids
def accept(ids: tuple[str, ...]) -> Output:
    """Mark findings as real."""
    return _rule(ids, "accepted")


@findings.command(cls=Command)
@_ids
def dismiss(ids: tuple[str, ...]) -> Output:
    """Mark findings as wrong. Later reviews set them aside."""
    return _rule(ids, "dismissed")


@findings.command(cls=Command)
@_ids
def close(ids: tuple[str, ...]) -> Output:
    """Mark findings as fixed, when a review cannot detect that by itself."""
    return _rule(ids, "fixed")


@findings.command(cls=Command)
@_ids
def reopen(ids: tuple[str, ...]) -> Output:
    """Take back a ruling on findings."""
    return _rule(ids, "open")


def _rule(ids: tuple[str, ...], state: State) -> Output:
    ruled = record_ruling(options.here(), ids, state)
    return Output({"findings": ruled}, "\n".join(f"{state} {f.id}: {one_line(f.title, 80)}" for f in ruled))
