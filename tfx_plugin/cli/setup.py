"""Commands that manage triflux itself: setup, doctor, update, uninstall and ship."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import get_args

import click

from tfx_plugin import release
from tfx_plugin.cli import options, output
from tfx_plugin.cli.output import Output, command, echo, style, wants_json
from tfx_plugin.config import settings
from tfx_plugin.git.command import find_root
from tfx_plugin.install import changes, status_line
from tfx_plugin.install import setup as installer
from tfx_plugin.install import uninstall as uninstaller
from tfx_plugin.install.changes import Plan
from tfx_plugin.install.doctor import DoctorReport, diagnose, try_lane
from tfx_plugin.routing.roles import Candidate
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.runs.lookup import Receipt
from tfx_plugin.runs.records import Branch
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.text import counted, printable

_dry_run = click.option("--dry-run", is_flag=True, help="Only show what would change.")
_yes = click.option(
    "--yes", "-y", is_flag=True, help="Apply the changes without asking. Required when there is no terminal."
)

_MARKS = {"ok": ("✓", "green"), "note": ("·", None), "warning": ("!", "yellow"), "problem": ("✗", "red")}


@command()
@click.option("--mods", is_flag=True, help="Also install the usage band above the prompt.")
@click.option(
    "--status-line",
    "own_line",
    type=click.Choice(get_args(status_line.Choice), case_sensitive=False),
    help="If you have your own status line: keep it (the default), show both, or replace it.",
)
@click.option("--refresh", is_flag=True, hidden=True)
@_dry_run
@_yes
def setup(mods: bool, own_line: status_line.Choice | None, refresh: bool, dry_run: bool, yes: bool) -> Output:
    """Install the plugin, the HUD, the launchers and the Codex profiles.

    It shows the changes first, and `tfx uninstall` puts everything back.
    """

    if refresh and (mods or own_line):
        fix = "leave out --refresh, or leave out --mods and --status-line"
        raise Misuse("--refresh only updates the stable copy and the launchers", fix=fix)

    def planner() -> Plan:
        plan = installer.plan_refresh() if refresh else installer.plan(_available(), mods=mods, own_line=own_line)
        if not refresh:
            installer.offer_sandbox_exclusion(plan, find_root(options.here()))
        if problem := installer.path_problem():
            plan.notices.append("; ".join(problem))
        return plan

    done = "Set up. Restart Claude Code to see it; `tfx doctor` checks it, and `tfx uninstall` puts everything back."
    return _confirm_and_apply(planner, dry_run=dry_run, yes=yes, done=done)


@command()
@click.option("--purge", is_flag=True, help="Also delete the run history, and with it every `tfx undo`.")
@_dry_run
@_yes
def uninstall(purge: bool, dry_run: bool, yes: bool) -> Output:
    """Undo everything that setup changed. Edits that you made later are kept."""
    planner = partial(uninstaller.plan, _available(), _clean_up_runs if purge else None)
    return _confirm_and_apply(planner, dry_run=dry_run, yes=yes, done="Uninstalled.")


@command()
def update() -> Output:
    """Fetch the latest triflux from the clone, package or marketplace that it came from."""
    result = installer.update(_available())
    if result.before != result.after:
        verdict = f"Updated triflux from {result.before} to {result.after}. Restart Claude Code to use it."
    else:
        verdict = f"triflux is {'refreshed, and ' if result.changes else ''}still at {result.after}."
    return Output(result, "\n".join([*_notes(result.notices), printable(verdict)]))


def _clean_up_runs(dry_run: bool) -> list[Branch]:
    from tfx_plugin.runs import gc

    return gc.collect(0, dry_run=dry_run).kept


def _available() -> AvailableLanes:
    # Project settings must not affect the installation.
    return AvailableLanes(settings.load(Path("/")))


def _confirm_and_apply(planner: Callable[[], Plan], *, dry_run: bool, yes: bool, done: str) -> Output:
    if dry_run and yes:
        raise Misuse("--dry-run and --yes contradict each other", fix="use --dry-run to preview, or --yes to apply")
    plan = planner()
    if not plan.changes:
        return _output(plan, False, [*_notes(plan.notices), "Nothing to change."])
    asks = not (dry_run or yes or wants_json()) and sys.stdin.isatty() and sys.stderr.isatty()
    if asks:
        echo("\n".join(_lines(plan)), err=True)
        if click.confirm("Go ahead?", err=True):
            return _output(changes.apply(planner), True, [done])
        return _output(plan, False, ["Nothing was changed."])
    if dry_run or not yes:
        advice = "drop --dry-run" if dry_run else "add --yes"
        return _output(plan, False, [*_lines(plan), f"Nothing was changed. To go ahead, {advice}."])
    plan = changes.apply(planner)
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


@command()
@click.option("--fix", is_flag=True, help="Apply the changes that `tfx setup` would make, then check.")
@click.option("--probe", is_flag=True, help="Send each model of the roles one tiny prompt, which uses a little quota.")
def doctor(fix: bool, probe: bool) -> Output:
    """Check the CLIs, their sandboxes and the installation, and name each fix.

    Exits with 1 if there is a problem; warnings do not count.
    """
    report = diagnose(find_root(Path.cwd()), fix=fix, probe=_probe if probe else None)
    return Output(report, _doctor_text(report), 0 if report.healthy else 1)


def _probe(model: Candidate) -> Receipt:
    echo(f"asking {model.model_name} on {model.lane}…", err=True)
    return try_lane(model)


def _doctor_text(report: DoctorReport) -> str:
    lines = [f"{style('fixed:', 'green')} {printable(summary)}" for summary in report.fixed]
    width = max(len(finding.subject) for finding in report.findings)
    for finding in report.findings:
        lines.append(
            f"{style(*_MARKS[finding.level])} {printable(finding.subject):{width}}  {printable(finding.message)}"
        )
        if finding.fix:
            lines.append(f"  {'':{width}}  {style(f'fix: {finding.fix}', dim=finding.level == 'note')}")
    levels = [finding.level for finding in report.findings]
    counts = [counted(n, level) for level in ("problem", "warning") if (n := levels.count(level))]
    return "\n".join([*lines, "", style(", ".join(counts) or "No problems found.", bold=True)])


@command()
@click.argument("version", required=False)
@click.option("--execute", is_flag=True, help="Make the release. Without this, only show what would be released.")
def ship(version: str | None, execute: bool) -> Output:
    """Release triflux from its own checkout: version, changelog, tests, build, commit and tag. Pushes nothing.

    VERSION is X.Y.Z, major, minor or patch. By default it is the present version if that has no tag, else patch.
    """
    planned = release.plan(options.here(), version)
    built = release.ship(planned, lambda line: echo(printable(line), err=True)) if execute else []
    facts = {
        "tag": planned.tag,
        "dry_run": not execute,
        "changed": list(planned.edits),
        "notes": planned.notes,
        "built": built,
        "next": f"git push --atomic origin HEAD {planned.tag}" if execute else f"tfx ship {planned.version} --execute",
    }
    rows = [
        ("released" if execute else "dry run", f"{planned.tag}, on {planned.branch}"),
        ("changes", ", ".join(planned.edits) or "no file"),
        ("tests", release.TESTS),
        *(("built", path) for path in built),
        ("next", str(facts["next"])),
    ]
    return Output(facts, f"{output.rows(rows)}\n\n{printable(planned.notes)}")
