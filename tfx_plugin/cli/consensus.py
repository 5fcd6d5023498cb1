"""The command that votes on saved reviews."""

from collections.abc import Sequence
from pathlib import Path

import click

from tfx_plugin.cli.findings_text import findings_text, verdict_text
from tfx_plugin.cli.output import Command, Output, style, wants_json
from tfx_plugin.consensus import voting
from tfx_plugin.consensus.findings import Finding, Verdict, read_review_files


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
