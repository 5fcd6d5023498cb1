"""The `tfx review` command and its output formats."""

import json
import os
import re
import shlex
from pathlib import Path
from typing import Any

import click

from tfx_plugin.cli import options, start
from tfx_plugin.cli.output import Output, command, echo, wants_json
from tfx_plugin.cli.sarif import sarif
from tfx_plugin.consensus.findings import SEVERITIES, Finding
from tfx_plugin.consensus.voting import is_open
from tfx_plugin.flows.review import FLOW
from tfx_plugin.routing.intent import FlowChoice
from tfx_plugin.runs.lookup import Receipt
from tfx_plugin.runs.records import from_json
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.text import printable

_FIRST_WORD = re.compile(r"""\s*("[^"]+"|'[^']+'|[^\s"'\\]+)(?:\s+|$)""")
_LIKE_A_PATH = re.compile(r"\S*(/\S*|\.[A-Za-z]\w*)")


@command()
@options.task("[PATH]... [FOCUS]")
@options.flags(*FLOW.flags, *options.LAUNCH_FLAGS)
@click.option(
    "--fail-on", type=click.Choice(SEVERITIES, case_sensitive=False), metavar="SEVERITY",
    help="Exit 1 if there is an open finding of this severity or worse: critical, high, medium or low.",
)  # fmt: skip
@click.option(
    "--format", "form", type=click.Choice(["terminal", "markdown", "json", "sarif"], case_sensitive=False),
    default="terminal", show_default=True, help="How to print the review.",
)  # fmt: skip
def review(words: tuple[str, ...], typed: bool, **_: Any) -> Output:
    """Have uncommitted work reviewed by a vendor that did not write it; with --deep, by three.

    Paths at the start limit the review to them. A path with no changes is reviewed in full. Any other words say what to
    focus on.
    """
    arguments = start.read_arguments()
    flags = arguments.flags
    paths, focus = _paths_and_focus(None if typed or words == ("-",) else list(words), arguments.task)
    if flags.get("form") == "terminal" and wants_json():
        raise Misuse("--format terminal does not go with --json", fix="drop one of them")
    form, fail_on = flags.pop("form", "terminal"), flags.pop("fail_on", None)
    has_no_findings = "detached" in flags or "dry_run" in flags
    if form == "json":
        click.get_current_context().meta["json"] = True
    elif form != "terminal" and (wants_json() or has_no_findings):
        raise Misuse(f"--format {form} does not go with --json, --async or --dry-run", fix="drop one of them")
    if fail_on and has_no_findings:
        message = "--fail-on does not go with --async or --dry-run, which exit before there are findings"
        raise Misuse(message, fix="drop one of them")
    flags["focus"] = f"{focus} {flags.get('focus', '')}".strip()
    output = start.launch(FlowChoice("review"), arguments, paths=list(map(str, paths)))
    return _formatted(output, form, fail_on) if isinstance(output.data, Receipt) else output


def _paths_and_focus(words: list[str] | None, text: str) -> tuple[list[Path], str]:
    """`words` are the arguments as the shell split them, or None if the text did not come through a shell."""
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
    """A missing path still counts: it may have been deleted, and a typo must not be mistaken for the focus."""
    words = [word, *rest.split()]
    return os.path.lexists(word) or all(os.path.lexists(each) or _LIKE_A_PATH.fullmatch(each) for each in words)


def _formatted(output: Output, form: str, fail_on: str | None) -> Output:
    run: Receipt = output.data
    findings = from_json(list[Finding], run.report.get("findings", []))
    severe = SEVERITIES[: SEVERITIES.index(fail_on) + 1] if fail_on else ()
    exit_code = 1 if any(is_open(finding) and finding.severity in severe for finding in findings) else output.exit_code
    if form in ("terminal", "json"):
        return Output(run, output.text, exit_code)
    echo(output.text, err=True)
    if not (run.report and run.answer_path):
        return Output(run, "", exit_code)
    if form == "sarif":
        return Output(run, json.dumps(sarif(findings, complete=run.status == "done"), indent=2), exit_code)
    return Output(run, printable(Path(run.answer_path).read_text(encoding="utf-8")).rstrip(), exit_code)
