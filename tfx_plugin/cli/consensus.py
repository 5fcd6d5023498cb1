"""Commands on reviews that already exist."""

from collections.abc import Sequence
from pathlib import Path

import click

from tfx_plugin.cli.finding_views import findings_text, verdict_text
from tfx_plugin.cli.output import Command, Output, style
from tfx_plugin.consensus import review_files, voting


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
    reviews = review_files.read(files)
    findings = voting.tally(reviews)
    verdict = voting.verdict(findings, complete=True, alone=len(reviews) == 1)
    reviewers = sorted(review.reviewer for review in reviews)
    last_line = verdict_text(verdict, findings) + style(f" · reviewed by {', '.join(reviewers)}", dim=True)
    text = f"{findings_text(findings)}\n\n{last_line}" if findings else last_line
    return Output({"verdict": verdict, "reviewers": reviewers, "findings": findings}, text)
