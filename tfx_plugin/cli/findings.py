"""Commands on the findings that reviews have left in this repository."""

import click

from tfx_plugin.cli import params
from tfx_plugin.cli.finding_views import findings_text
from tfx_plugin.cli.output import Command, Group, Output, style
from tfx_plugin.consensus.history import State
from tfx_plugin.flows.reviews import rulings
from tfx_plugin.state.text import one_line

_ids = click.argument("ids", metavar="ID...", nargs=-1, required=True)


@click.group(cls=Group, default="list")
def findings() -> None:
    """List what reviews have found, and say which findings are real. That teaches how to rank each lane's."""


@findings.command("list", cls=Command)
@click.option("--all", "everything", is_flag=True, help="Show the fixed and dismissed ones too.")
def list_findings(everything: bool) -> Output:
    """Show this repository's open findings, and each lane's weight."""
    found, weights = rulings.listing(params.here(), everything=everything)
    learned = ", ".join(f"{lane} {weight:.2f}" for lane, weight in weights.items())
    footer = f"\n\n{style(f'weights: {learned}', dim=True)}" if learned else ""
    return Output({"findings": found, "weights": weights}, findings_text(found) + footer)


@findings.command(cls=Command)
@_ids
def accept(ids: tuple[str, ...]) -> Output:
    """Say that findings are real."""
    return _rule(ids, "accepted")


@findings.command(cls=Command)
@_ids
def dismiss(ids: tuple[str, ...]) -> Output:
    """Say that findings are wrong. Later reviews set them aside."""
    return _rule(ids, "dismissed")


@findings.command(cls=Command)
@_ids
def close(ids: tuple[str, ...]) -> Output:
    """Say that findings have been fixed, where a review cannot tell."""
    return _rule(ids, "fixed")


def _rule(ids: tuple[str, ...], state: State) -> Output:
    ruled = rulings.rule(params.here(), ids, state)
    return Output({"findings": ruled}, "\n".join(f"{state} {f.id}: {one_line(f.title, 80)}" for f in ruled))
