"""The command that checks the installation."""

from pathlib import Path

import click

from tfx_plugin.cli.output import Output, command, echo, style
from tfx_plugin.git.command import find_root
from tfx_plugin.install.doctor import Report, examine
from tfx_plugin.install.probe import try_lane
from tfx_plugin.runs.receipt import Receipt
from tfx_plugin.state.text import counted, printable

_MARKS = {"ok": ("✓", "green"), "note": ("·", None), "warning": ("!", "yellow"), "problem": ("✗", "red")}


@command()
@click.option("--fix", is_flag=True, help="First do whatever `tfx setup` would.")
@click.option("--probe", is_flag=True, help="Send each lane one tiny real prompt, which uses a little quota.")
def doctor(fix: bool, probe: bool) -> Output:
    """Check the CLIs, their sandboxes and the installation, and name each fix.

    Exits with 1 if there is a problem; warnings do not count.
    """
    report = examine(find_root(Path.cwd()), fix=fix, probe=_probe if probe else None)
    return Output(report, _text(report), 0 if report.healthy else 1)


def _probe(lane: str) -> Receipt:
    echo(f"asking {lane}…", err=True)
    return try_lane(lane)


def _text(report: Report) -> str:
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
    return "\n".join([*lines, "", style(", ".join(counts) or "All is well.", bold=True)])
