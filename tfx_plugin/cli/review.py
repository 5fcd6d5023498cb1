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
from tfx_plugin.git import changes, commits
from tfx_plugin.git.command import find_root, is_repository
from tfx_plugin.routing.intent import FlowChoice
from tfx_plugin.runs.lookup import Receipt
from tfx_plugin.runs.records import from_json
from tfx_plugin.runs.run import refuse_writing_in_plan_mode
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.text import printable
from tfx_plugin.steps.github import is_pull_url

_FIRST_WORD = re.compile(r"""\s*("[^"]+"|'[^']+'|[^\s"'\\]+)(?:\s+|$)""")
_COMMIT = re.compile(r"^(?:HEAD[~^\d]*|[0-9a-f]{7,64})$")
_LIKE_A_PATH = re.compile(r"\S*(/\S*|\.[A-Za-z]\w*)")


@command()
@options.task("[BRANCH|RANGE] [PATH]... [FOCUS]")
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

    The first word may name other work: a branch, a range such as main..feat, or a pull request's URL. Paths limit the
    review to them, and a path with no changes is reviewed in full. Any other words say what to focus on.
    """
    arguments = start.read_arguments()
    flags = arguments.flags
    rest, text = None if typed or words == ("-",) else list(words), arguments.task
    first = (rest or text.split() or [""])[0]
    subject = {} if {"pr", "commit"} & flags.keys() else _subject(first)
    if subject:
        rest, text = rest and rest[1:], text.lstrip().removeprefix(first)
    paths, focus = _paths_and_focus(rest, text)
    if flags.get("comment") and "dry_run" not in flags:
        refuse_writing_in_plan_mode("write")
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
    output = start.launch(FlowChoice("review"), arguments, layout=None, paths=list(map(str, paths)), **subject)
    return _formatted(output, form, fail_on) if isinstance(output.data, Receipt) else output


def _subject(word: str) -> dict[str, str]:
    """The param that the first word fills, if it names something to review. A path of the same name comes first."""
    if is_pull_url(word):
        return {"pr": word}
    root = find_root(options.here())
    if not re.fullmatch(r"[^\s\0-][^\s\0]{0,999}", word) or os.path.lexists(word) or not is_repository(root):
        return {}
    if changes.is_branch(root, word):
        return {"branch": word}
    # One real end makes it a range, so that a typo in the other is reported.
    names = filter(None, word.replace("...", "..").split("..")) if changes.range_ends(word) else _COMMIT.findall(word)
    return {"commit": word} if any(commits.resolve(root, name) for name in names if name[0] != "-") else {}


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
        log = sarif(findings, run.report["first_file"], complete=run.status == "done")
        return Output(run, json.dumps(log, indent=2), exit_code)
    return Output(run, printable(Path(run.answer_path).read_text(encoding="utf-8")).rstrip(), exit_code)
