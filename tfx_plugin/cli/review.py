"""tfx review."""

import json
import os
import re
import shlex
from pathlib import Path
from typing import Any

import click

from tfx_plugin.cli import options, params, work
from tfx_plugin.cli.output import Output, command, echo, wants_json
from tfx_plugin.consensus.findings import SEVERITIES, Finding
from tfx_plugin.consensus.sarif import sarif
from tfx_plugin.consensus.voting import is_open
from tfx_plugin.flows.reviews.review import subject_of
from tfx_plugin.runs.codec import build
from tfx_plugin.runs.receipt import Receipt
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.text import printable

_FIRST_WORD = re.compile(r"""\s*("[^"]+"|'[^']+'|[^\s"'\\]+)(?:\s+|$)""")
_LIKE_A_PATH = re.compile(r"\S*(/\S*|\.[A-Za-z]\w*)")


@command()
@options.task_named("[PATH]... [FOCUS]")
@click.option("--base", metavar="REF", help="Review all that differs from where this branch left REF.")
@click.option("--commit", metavar="REF", help="Review this one commit.")
@click.option("--focus", default="", metavar="TEXT", help="What to look at most.")
@options.depth
@params.cli
@params.role
@params.context
@options.council
@click.option(
    "--fail-on", type=click.Choice(SEVERITIES, case_sensitive=False), metavar="SEVERITY",
    help="Exit 1 if a finding of this severity or worse stands: critical, high, medium or low.",
)  # fmt: skip
@click.option(
    "--format", "form", type=click.Choice(["terminal", "markdown", "json", "sarif"], case_sensitive=False),
    default="terminal", show_default=True, help="How to print the review.",
)  # fmt: skip
@options.launching
def review(**given: Any) -> Output:
    """Have uncommitted work reviewed by a vendor that did not write it; with --deep, by three.

    Leading words that are paths narrow the review, and one in which nothing has changed is reviewed whole. The other
    words are the focus.
    """
    words = list(given["words"]) if not given["typed"] and given["words"] != ("-",) else None
    flags = work.with_task(given)
    paths, focus = _paths_and_focus(words, flags.pop("task"))
    form, fail_on = flags.pop("form"), flags.pop("fail_on")
    if form == "json":
        click.get_current_context().meta["json"] = True
    elif form != "terminal" and (wants_json() or flags["detached"] or flags["dry_run"]):
        raise Misuse(f"--format {form} does not go with --json, --async or --dry-run", fix="drop one of them")
    if fail_on and flags["detached"]:
        raise Misuse("--fail-on does not go with --async, which exits before there are findings", fix="drop --async")
    focus = f"{focus} {flags.pop('focus')}".strip()
    subject, title = subject_of(params.here(), paths, focus, base=flags.pop("base"), commit=flags.pop("commit"))
    flags |= {"flow": "review", "task": title, "particulars": subject, "access": "read"}
    output = work.launch(flags | {"role": flags["role"] or "code-reviewer"})
    return _shaped(output, form, fail_on) if isinstance(output.data, Receipt) else output


def _paths_and_focus(words: list[str] | None, text: str) -> tuple[list[Path], str]:
    """`words` are as a shell split them, where one did."""
    paths = []
    if words is None:
        while (first := _FIRST_WORD.match(text)) and _is_path(word := shlex.split(first[1])[0], text[first.end() :]):
            paths.append(Path(word))
            text = text[first.end() :]
        return paths, text
    while words and _is_path(words[0], " ".join(words[1:])):
        paths.append(Path(words.pop(0)))
    return paths, " ".join(words)


def _is_path(word: str, rest: str) -> bool:
    """One that is not there may have been deleted; if it is a typo, it must not pass for the focus."""
    words = [word, *rest.split()]
    return os.path.lexists(word) or all(os.path.lexists(each) or _LIKE_A_PATH.fullmatch(each) for each in words)


def _shaped(output: Output, form: str, fail_on: str | None) -> Output:
    run: Receipt = output.data
    findings = build(list[Finding], run.report.get("findings", []))
    grave = SEVERITIES[: SEVERITIES.index(fail_on) + 1] if fail_on else ()
    exit_code = 1 if any(is_open(finding) and finding.severity in grave for finding in findings) else output.exit_code
    if form in ("terminal", "json"):
        return Output(run, output.text, exit_code)
    echo(output.text, err=True)
    if not (run.report and run.answer_path):
        return Output(run, "", exit_code)
    if form == "sarif":
        return Output(run, json.dumps(sarif(findings, complete=run.status == "done"), indent=2), exit_code)
    return Output(run, printable(Path(run.answer_path).read_text(encoding="utf-8")).rstrip(), exit_code)
