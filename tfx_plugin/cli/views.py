"""Formatting runs and other results as text for the terminal."""

import time
from collections.abc import Iterator, Sequence

from tfx_plugin.cli.output import Output, style
from tfx_plugin.runs.lookup import JobReceipt, Receipt
from tfx_plugin.runs.records import from_json
from tfx_plugin.state.text import one_line, printable, some_of, time_span

_COLOURS = {"done": "green", "running": "cyan", "parked": "cyan", "partial": "yellow", "cancelled": "yellow"}
_LISTED_FILES = 40
_NEXT_STEPS = {"tx.plan": "tfx tx apply", "tx.apply": "tfx tx verify", "tx.verify": "tfx tx close"}


def receipt_output(run: Receipt, *, exit_code: int | None = None, with_answer: bool = True) -> Output:
    answer = [_answer(run), ""] if with_answer and run.answer else []
    headline = f"{_status(run)}  {style(f'run {run.id} · {duration(run.seconds)}', dim=True)}"
    text = "\n".join([*answer, headline, rows(list(_details(run)))]).rstrip()
    return Output(run, text, run.exit_code if exit_code is None else exit_code)


def listing(runs: Sequence[Receipt], *, with_roots: bool) -> str:
    if not runs:
        return 'No runs here yet. Start one with: tfx auto "fix the failing test"'
    lanes = [",".join(dict.fromkeys(job.lane for job in run.jobs)) or "-" for run in runs]
    return "\n".join(
        f"{run.id}  {_status(run, 17)} {lane:{max(map(len, lanes))}}  {duration(time.time() - run.started):>6} ago  "
        + one_line(run.title, 60)
        + (style(f"  {run.root}", dim=True) if with_roots else "")
        for run, lane in zip(runs, lanes, strict=True)
    )


def rows(labelled: Sequence[tuple[str, str]]) -> str:
    colours = {"note": "yellow", "error": "red"}
    return "\n".join(
        f"  {style(f'{label:8}', colours.get(label), dim=label not in colours)} "
        + printable(text).replace("\n", "\n" + " " * 11)
        for label, text in labelled
    )


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s" if seconds < 10 else f"{seconds:.0f}s"
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes}m{second:02}s" if minutes < 60 else time_span(seconds)


def _answer(run: Receipt) -> str:
    if run.flow != "review" or not run.report:
        return printable(run.answer.strip())
    from tfx_plugin.cli.findings import findings_text, verdict_text
    from tfx_plugin.consensus.findings import Finding

    findings = from_json(list[Finding], run.report["findings"])
    alone = len(run.report["reviewers"]) == 1
    verdict = verdict_text(run.report["verdict"], findings, alone=alone)
    summaries = rows([(said["lane"], said["summary"]) for said in run.report["reviewers"] if said["summary"]])
    return "\n\n".join(filter(None, [summaries, findings_text(findings, alone=alone) if findings else "", verdict]))


def _status(run: Receipt, width: int = 0) -> str:
    words: str = run.status
    if run.status == "done" and run.flow != "undo" and (run.verified or run.access != "read"):
        words += ", verified" if run.verified else ", unverified"
    colour = "yellow" if words.endswith("unverified") else _COLOURS.get(run.status, "red")
    return style(words.ljust(width), colour, bold=True)


def _details(run: Receipt) -> Iterator[tuple[str, str]]:
    if run.flow == "undo" and run.status == "done":
        yield "undid", one_line(run.title.removeprefix("undo "), 100)
    yield from (("job", _job(job)) for job in run.jobs)
    if run.check:
        verdict = "passed" if run.check.passed else f"failed with exit {run.check.exit_code}"
        place = f" on {run.check.machine}" if run.check.machine else ""
        yield "check", f"{one_line(run.check.command, 200)} · {verdict} in {duration(run.check.seconds)}{place}"
    if run.changed:
        yield "reverted" if run.flow == "undo" else "changed", some_of(run.changed, _LISTED_FILES)
    if run.branches and not run.is_live:
        yield from (("kept", f"{branch.name} in {branch.worktree}") for branch in run.branches)
        yield "", f"`tfx merge {run.id}` lands kept work; `git worktree remove --force` and `git branch -D` drop it"
    yield from (("note", notice) for notice in run.notices)
    if run.error:
        yield from (("error", run.error.message), ("fix", run.error.fix))
    if run.activity:
        yield "now", run.activity
    if commands := list(_next_commands(run)):
        yield "next", " · ".join(commands)


def _next_commands(run: Receipt) -> Iterator[str]:
    if run.activity:
        yield from (f"tfx wait {run.id}", f"tfx logs -f {run.id}", f"tfx cancel {run.id}")
        return
    if run.changed and run.flow != "undo" and run.access != "read":
        yield f"tfx diff {run.id}"
        # A transaction commits each step, so an undo would leave a tree that its next step refuses.
        if run.flow not in _NEXT_STEPS:
            yield f"tfx undo {run.id}"
    if run.status == "done" and run.flow in _NEXT_STEPS:
        yield _NEXT_STEPS[run.flow]


def _job(job: JobReceipt) -> str:
    parts = [
        f"{job.id} {job.role} on {job.lane}" + (f" as {job.worker}" if job.worker not in (None, job.lane) else ""),
        *([f"machine: {job.machine}"] if job.machine else []),
        f"{job.model} {job.effort or ''}".strip(),
        f"billing: {job.billing}",
        f"{job.outcome or 'running'} {duration(job.seconds)}",
    ]
    spent = [f"{job.tokens.input:,} in, {job.tokens.output:,} out"] if job.tokens.input else []
    return " · ".join(parts + spent)
