"""The commands on findings and saved reviews."""

from collections.abc import Sequence
from pathlib import Path

import click

from tfx_plugin.cli import options
from tfx_plugin.cli.findings_text import findings_text, verdict_text
from tfx_plugin.cli.output import Command, Group, Output, style, wants_json
from tfx_plugin.consensus import voting
from tfx_plugin.consensus.findings import Finding, Verdict, read_review_files
from tfx_plugin.consensus.history import State
from tfx_plugin.state.text import one_line
from tfx_plugin.steps.findings import ranked_findings, record_ruling

_ids = click.argument("ids", metavar="ID...", nargs=-1, required=True)


@click.group(cls=Group, default="list")
def findings() -> None:
    """List what reviews have found, and mark findings as real or wrong.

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


def _rule(ids: tuple[str, ...], state: State) -> Output:
    ruled = record_ruling(options.here(), ids, state)
    return Output({"findings": ruled}, "\n".join(f"{state} {f.id}: {one_line(f.title, 80)}" for f in ruled))


@click.group()
def consensus() -> None:
    """Vote on reviews that already exist."""


@consensus.command(cls=Command)
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
def merge(files: Sequence[Path]) -> Output:
    """Match findings across reviews, count the votes and rank them. No model is called.

    Each FILE is one reviewer's JSON. A finding needs only its title, and the reviewer is by default the file's name.

    \b
    {"reviewer": "codex", "findings": [{"title": "…", "body": "…",
      "severity": "critical|high|medium|low", "file": "a.py", "line": 2, "quote": "the code meant"}]}
    """
    reviews = read_review_files(files)
    findings = voting.tally(reviews)
    verdict = voting.verdict(findings, complete=True, alone=len(reviews) == 1)
    reviewers = sorted(review.reviewer for review in reviews)
    result = {"verdict": verdict, "reviewers": reviewers, "findings": findings}
    # Wrapping hundreds of findings takes a tenth of the command's time.
    return Output(result, "" if wants_json() else _merged_text(findings, verdict, reviewers))


def _merged_text(findings: Sequence[Finding], verdict: Verdict, reviewers: Sequence[str]) -> str:

    alone = len(reviewers) == 1
    last_line = verdict_text(verdict, findings, alone=alone) + style(f" · reviewed by {', '.join(reviewers)}", dim=True)
    return f"{findings_text(findings, alone=alone)}\n\n{last_line}" if findings else last_line
