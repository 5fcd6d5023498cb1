"""Commands that install triflux, update it and take it away."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import get_args

import click

from tfx_plugin.cli.output import Output, command, echo, style, wants_json
from tfx_plugin.config import settings
from tfx_plugin.install import changes, launchers, status_line
from tfx_plugin.install import setup as setting_up
from tfx_plugin.install import uninstall as uninstalling
from tfx_plugin.install import update as updating
from tfx_plugin.install.changes import Plan
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.runs.records import Branch
from tfx_plugin.state.text import printable

_dry_run = click.option("--dry-run", is_flag=True, help="Only show what would change.")
_yes = click.option("--yes", "-y", is_flag=True, help="Do not ask. Without a terminal, nothing changes otherwise.")


@command()
@click.option("--mods", is_flag=True, help="Also install the usage band above the prompt.")
@click.option(
    "--status-line",
    "own_line",
    type=click.Choice(get_args(status_line.Choice), case_sensitive=False),
    help="What becomes of a status line of your own. At first it is kept.",
)
@click.option("--refresh", is_flag=True, hidden=True)
@_dry_run
@_yes
def setup(mods: bool, own_line: status_line.Choice | None, refresh: bool, dry_run: bool, yes: bool) -> Output:
    """Install the plugin, the HUD, the launchers and the Codex profiles.

    It shows the changes first, and `tfx uninstall` puts everything back.
    """

    def planner() -> Plan:
        plan = setting_up.plan_refresh() if refresh else setting_up.plan(_available(), mods=mods, own_line=own_line)
        if trouble := launchers.path_trouble():
            plan.notices.append("; ".join(trouble))
        return plan

    done = "Set up. Restart Claude Code to see it; `tfx doctor` checks it, and `tfx uninstall` puts everything back."
    return _offer(planner, dry_run=dry_run, yes=yes, done=done)


@command()
@click.option("--purge", is_flag=True, help="Also delete the run history, and with it every `tfx undo`.")
@_dry_run
@_yes
def uninstall(purge: bool, dry_run: bool, yes: bool) -> Output:
    """Put back everything that setup changed. Your later edits stay."""
    planner = partial(uninstalling.plan, _available(), _sweep if purge else None)
    return _offer(planner, dry_run=dry_run, yes=yes, done="Uninstalled.")


@command()
def update() -> Output:
    """Fetch the latest triflux from the clone, package or marketplace that it came from."""
    result = updating.update(_available())
    if result.before != result.after:
        verdict = f"Updated triflux from {result.before} to {result.after}. Restart Claude Code to use it."
    else:
        verdict = f"triflux is {'refreshed, and ' if result.changes else ''}still at {result.after}."
    return Output(result, "\n".join([*_notes(result.notices), printable(verdict)]))


def _sweep(dry_run: bool) -> list[Branch]:
    from tfx_plugin.runs import gc

    return gc.collect(0, dry_run=dry_run).kept


def _available() -> AvailableLanes:
    # No project has a say in the installation.
    return AvailableLanes(settings.load(Path("/")))


def _offer(planner: Callable[[], Plan], *, dry_run: bool, yes: bool, done: str) -> Output:
    plan = planner()
    if not plan.changes:
        return _output(plan, False, [*_notes(plan.notices), "Nothing to change."])
    asks = not (dry_run or yes or wants_json()) and sys.stdin.isatty() and sys.stderr.isatty()
    if asks:
        echo("\n".join(_lines(plan)), err=True)
        if click.confirm("Go ahead?", err=True):
            return _output(changes.carry_out(planner), True, [done])
        return _output(plan, False, ["Nothing was changed."])
    if dry_run or not yes:
        advice = "drop --dry-run" if dry_run else "add --yes"
        return _output(plan, False, [*_lines(plan), f"Nothing was changed. To go ahead, {advice}."])
    plan = changes.carry_out(planner)
    return _output(plan, True, [*_lines(plan), done])


def _output(plan: Plan, applied: bool, lines: list[str]) -> Output:
    listed = [{"subject": change.subject, "summary": change.summary} for change in plan.changes]
    return Output({"applied": applied, "changes": listed, "notices": plan.notices}, "\n".join(lines))


def _lines(plan: Plan) -> list[str]:
    width = max((len(change.subject) for change in plan.changes), default=0)
    rows = [f"  {style(change.subject.ljust(width), dim=True)}  {printable(change.summary)}" for change in plan.changes]
    return [*rows, *_notes(plan.notices)]


def _notes(notices: list[str]) -> list[str]:
    return [f"{style('note:', 'yellow')} {printable(notice)}" for notice in notices]
