"""`tfx loop`: the advisor loop, from any terminal."""

import signal
import textwrap
import time
from pathlib import Path
from typing import Any

import click

from tfx_plugin import loop as loops
from tfx_plugin.cli import options
from tfx_plugin.cli.output import Group, Output, command, style
from tfx_plugin.hooks.loop.store import LoopStore, LoopSummary, all_summaries
from tfx_plugin.launch.start import Options, plan_run
from tfx_plugin.routing.intent import FlowChoice
from tfx_plugin.runs import lookup
from tfx_plugin.runs.cancel import cancel_run
from tfx_plugin.runs.records import Problem
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.text import one_line, printable, time_span
from tfx_plugin.steps.proof.review import ReviewMaterial

_LISTED_ENDED = 5
_COLOURS = {"on": "cyan", "waiting": "cyan", "done": "green", "off": None}
_session = click.argument("session", required=False)


@click.group(cls=Group, default="status")
def loop() -> None:
    """Watch or stop the unattended work that /tfx-loop starts in Claude Code.

    SESSION is the start of a session's id, needed only when several loops match.
    """


@command()
def status() -> Output:
    """List the live loops, and the latest that have ended."""
    every = all_summaries()
    shown = [*filter(loops.is_live, every), *[found for found in every if not loops.is_live(found)][:_LISTED_ENDED]]
    text = "\n".join(map(_described, shown)) or "No loop. Start one in Claude Code with /tfx-loop launch."
    return Output({"loops": [_fields(found) for found in shown]}, text)


@command()
@_session
def log(session: str | None) -> Output:
    """Show each round: the advice, the agent's report and the check."""
    found = loops.find(session, options.here())
    entries = LoopStore(found.session).log()
    return Output({**_fields(found), "log": entries}, "\n\n".join([_described(found), *map(_entry, entries)]))


@command()
@_session
@click.option("--all", "everywhere", is_flag=True, help="Switch off every live loop on this machine.")
def off(session: str | None, everywhere: bool) -> Output:
    """Switch a loop off. Its turn ends at the next edit, commit, subagent or stop."""
    if everywhere and session is not None:
        raise Misuse("--all cannot be combined with a session", fix="name one session, or pass --all alone")
    chosen = all_summaries() if everywhere else [loops.find(session, options.here())]
    live = [found for found in chosen if loops.is_live(found)]
    for found in live:
        LoopStore(found.session).switch_off()
    lines = [f"Switched off {found.session[:8]}: {one_line(found.launch.anchor.title, 80)}" for found in live]
    others = [found for found in all_summaries() if loops.is_live(found)]
    lines = lines or ["Nothing was switched off."]
    lines += [printable(f"Still live in {found.launch.root}: tfx loop off {found.session[:8]}") for found in others]
    fields = {"off": [found.session for found in live], "still_live": [found.session for found in others]}
    return Output(fields, "\n".join(lines))


@command()
@_session
def check(session: str | None) -> Output:
    """Run the check that was approved at launch, and record its result for the files as they are."""
    # Claude Code ends a command with SIGTERM, which would leave the check running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    found = loops.find(session, options.here())
    result = loops.check(found, lambda material: _review(material, Path(found.launch.root)))
    return Output(result, printable(f"{result.output.rstrip()}\n{result.summary}".lstrip()), 0 if result.passed else 1)


for verb in (status, log, off, check):
    loop.add_command(verb)


def _review(material: ReviewMaterial, root: Path) -> str | None:
    plan = plan_run(FlowChoice("loop_review"), Options("Review the loop's edits to the tests"), material, root)
    record = lookup.find_run(plan.start(), root)
    try:
        run = lookup.wait_for_receipt(record, None)
    except KeyboardInterrupt:
        cancel_run(record)
        raise
    if run.status == "done":
        return None
    error = run.error or Problem(f"the review ended as {run.status}", "run the check again")
    if run.verified is None:
        raise TfxError(error.message, fix=error.fix)
    return f"{error.message}; {error.fix}"


def _fields(found: LoopSummary) -> dict[str, Any]:
    anchor = found.launch.anchor
    return {
        "session": found.session,
        "status": found.status,
        "why": found.why or None,
        "round": found.loop.round,
        "max_rounds": found.loop.max_rounds,
        "deadline": round(found.loop.deadline),
        "kind": anchor.kind,
        "title": anchor.title,
        "check": anchor.check or None,
        "root": found.launch.root,
    }


def _described(found: LoopSummary) -> str:
    anchor = found.launch.anchor
    state = style(found.status, _COLOURS.get(found.status, "yellow")) + printable(found.why and f" ({found.why})")
    left = f", {time_span(found.loop.deadline - time.time())} left" if loops.is_live(found) else ""
    lines = [
        f"{style(found.session[:8], bold=True)}  {state}  round {found.loop.round} of {found.loop.max_rounds}{left}",
        printable(f"  {anchor.kind}: {one_line(anchor.title, 80)}"),
        printable(f"  in {found.launch.root}, with {f'the check {anchor.check}' if anchor.check else 'no check'}"),
    ]
    if found.status in ("stalled", "paused"):
        lines.append(f"  To resume it, type /tfx-loop on in its session (claude --resume {found.session}).")
    return "\n".join(lines)


def _entry(entry: dict[str, Any]) -> str:
    moment = time.strftime("%a %H:%M", time.localtime(entry["at"]))
    heading = style(f"{moment}  round {entry['round']}  {entry['event']}", bold=True)
    return f"{heading}\n{textwrap.indent(printable(entry['text']), '  ')}".rstrip()
