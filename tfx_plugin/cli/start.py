"""The way from a command's flags to a run, and from the run to its receipt as text."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import click

from tfx_plugin import flows
from tfx_plugin.cli import options
from tfx_plugin.cli.options import here, read_task
from tfx_plugin.cli.output import Command, Output, duration, echo, rows, style, wants_json
from tfx_plugin.git.command import find_root
from tfx_plugin.launch.start import Options, RunPlan, default_params, plan_run, refuse_unaccepted
from tfx_plugin.routing.intent import FlowChoice
from tfx_plugin.runs import lookup
from tfx_plugin.runs.cancel import cancel_run
from tfx_plugin.runs.lookup import JobReceipt, Receipt, wait_for_receipt
from tfx_plugin.runs.records import BRANCH_FLOW, MAX_LISTED_TESTS, Cost, Proof, RunRecord, from_json
from tfx_plugin.runs.run import cancel_request
from tfx_plugin.state import files, watchlist
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.literals import PROOF_LEVELS
from tfx_plugin.state.programs import wait_until
from tfx_plugin.state.text import clock, counted, one_line, printable, some_of

# Claude Code gives a foreground command 600 s at most.
SECONDS_IN_CLAUDE_CODE = 540
# The model reads the steps too, so after the first ones only a sample is printed.
_STEPS_IN_FULL, _SECONDS_BETWEEN_LATER_STEPS, _STEP_CHARACTERS = 30, 15, 100
_FOREGROUND = "foreground"
_COLOURS = {
    "done": "green",
    "running": "cyan",
    "parked": "cyan",
    "partial": "yellow",
    "cancelled": "yellow",
    "needs_input": "yellow",
}
_LISTED_FILES, _LISTED_FINDINGS = 40, 10
_NEXT_STEPS = {"tx.plan": "tfx tx apply", "tx.apply": "tfx tx verify", "tx.verify": "tfx tx close"}


@dataclass
class Arguments:
    """What the user passed to a command that starts a run."""

    task: str
    flags: dict[str, Any]
    """Only those that were given, by their keys in `options.FLAGS`. A command takes out those that are its own."""
    notices: tuple[str, ...] = ()


def flow_command(name: str) -> click.Command:
    """The command for a flow that needs nothing but a task and its flags."""
    flow = flows.load(name)

    @options.task(flow.argument)
    @options.flags(*flow.flags, *options.LAUNCH_FLAGS)
    def run(**_: Any) -> Output:
        return launch(FlowChoice(name), read_arguments())

    return click.command(name, cls=Command, help=flow.help)(run)


def read_arguments() -> Arguments:
    """With --typed, the flags in the typed text override those that the skill passed."""
    ctx = click.get_current_context()
    words, flags = ctx.params["words"], _given_flags(ctx)
    if ctx.params["typed"]:
        typed = _typed_arguments(read_task(words) if words else _what_the_user_typed())
    else:
        typed = Arguments(read_task(words), {})
    given = {name: value for name, value in (flags | typed.flags).items() if value is not None}
    return replace(typed, flags=given)


def only_given(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a command's flags that are on its command line."""
    given = _given_flags(click.get_current_context())
    return {name: value for name, value in flags.items() if name in given and value is not None}


def _given_flags(ctx: click.Context) -> dict[str, Any]:
    given = (name for name in ctx.params if ctx.get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE)
    return {name: ctx.params[name] for name in given if name not in ("words", "typed")}


def launch(choice: FlowChoice, arguments: Arguments, *, layout: str | None = "2x2", **params: object) -> Output:
    """Start the run and follow it. `layout` is for a team's panes, and `params` are those that no flag fills."""
    flags = dict(arguments.flags)
    detached, timeout, dry_run = (flags.pop(name, None) for name in options.LAUNCH_FLAGS)
    refuse_timeout_with_async(detached, timeout)
    lists_workers = not flags.pop("no_native_bridge_ui", False)
    plan = plan_from(choice, replace(arguments, flags=flags), params, may_ask=not dry_run)
    if not (lists_workers or plan.draft.has_workers):
        raise Misuse("--no-native-bridge-ui has no effect without a team or a race", fix="drop it")
    if dry_run:
        return route_output(plan)
    if plan.draft.forecast:
        echo(f"expect {plan.draft.forecast}", err=True)
    run_id = plan.start()
    if plan.draft.has_workers:
        from tfx_plugin.teams import watcher

        watcher.start(run_id, watcher.View(layout, lists_workers))
    return started(run_id, detached, timeout)


def plan_from(choice: FlowChoice, arguments: Arguments, params: Mapping[str, object], *, may_ask: bool) -> RunPlan:
    """Each flag goes to the field of its name, in `Options` or in the flow's params."""
    refuse_unaccepted(choice, arguments.flags)
    flags = dict(arguments.flags)
    if flags.pop("index", False):
        flags["context"] = f"{flags.get('context', '')}\n\n{_repository_map()}".strip()
    shared = {field.name: flags.pop(field.name) for field in fields(Options) if field.name in flags}
    return plan_run(
        replace(choice, notices=(*arguments.notices, *choice.notices)),
        Options(arguments.task, **shared),
        replace(default_params(choice), **flags, **params),
        here(),
        approve=lambda command: may_ask and _ask_to_approve(command),
    )


def refuse_timeout_with_async(detached: bool, timeout: float | None) -> None:
    if detached and timeout is not None:
        raise Misuse("--timeout has no effect with --async, which does not wait", fix="drop one of them")


def started(run_id: str, detached: bool, timeout: float | None) -> Output:
    record = lookup.find_run(run_id, here())
    files.discard(str(record.folder / _FOREGROUND))
    if not detached:
        return receipt_output(follow(record, timeout, ctrl_c_cancels=True))
    receipt = wait_for_receipt(record, 0)
    return receipt_output(receipt, exit_code=0 if receipt.is_live else None)


def route_output(plan: RunPlan) -> Output:
    from tfx_plugin.launch.explain import explain

    found = explain(plan)
    model = f"{found.model} {found.effort or ''}".strip()
    text = rows(
        [
            ("skill", f"/{found.skill}"),
            ("flow", f"{found.flow}: {found.reasons['flow']}"),
            ("role", f"{found.role}: {found.reasons['role']}"),
            ("access", found.access),
            *([("lanes", ", ".join(found.voices))] if found.voices else []),
            ("lane", f"{found.lane}: {found.reasons['lane']}"),
            ("model", f"{model} (profile {found.profile})" if found.profile else model),
            ("billing", found.billing),
            ("check", f"{found.check} ({found.reasons['check']})" if found.check else "none"),
            *([("expect", str(found.forecast))] if found.forecast else []),
            *(("note", notice) for notice in found.notices),
        ]
    )
    return Output(found, text)


def _repository_map() -> str:
    from tfx_plugin.index.page import build_map

    return build_map(find_root(here())).text


def _what_the_user_typed() -> str:
    from tfx_plugin.state import typed_text

    text = typed_text.recall(os.environ.get("CLAUDE_CODE_SESSION_ID", ""))
    if text is None:
        raise Misuse(
            "the user has typed no triflux command in this turn", fix="pass the request as `-`, on standard input"
        )
    return text


def _typed_arguments(text: str) -> Arguments:
    from tfx_plugin.cli.typed import split

    outer = click.get_current_context()
    options = [param for param in outer.command.params if isinstance(param, click.Option) and param.name != "typed"]
    typed = split(text, {name: not option.is_flag for option in options for name in _spellings(option)})
    try:
        inner = outer.command.make_context(outer.info_name, typed.flags, parent=outer.parent)
    except click.UsageError as misuse:
        fix = f"see `{outer.command_path} --help`; to have it read as part of the task, put the task in quotes"
        raise Misuse(misuse.format_message(), fix=fix) from None
    notices = tuple(f"{flag} is inside the task, so it was left as text" for flag in typed.left_as_text)
    return Arguments(typed.task, _given_flags(inner), notices)


def _spellings(option: click.Option) -> list[str]:
    return [*option.opts, *option.secondary_opts]


def _ask_to_approve(command: str) -> bool:
    if wants_json() or not (sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    question = f"This project's config.toml asks for:\n  {printable(command)}\nAllow that, now and later?"
    return click.confirm(question, err=True)


def follow(record: RunRecord, seconds: float | None, *, ctrl_c_cancels: bool) -> Receipt:
    receipt = _wait(record, seconds, ctrl_c_cancels=ctrl_c_cancels)
    if receipt.workers and not receipt.is_live:
        from tfx_plugin.teams import watcher

        watcher.await_end(record.id)
    return receipt


def _wait(record: RunRecord, seconds: float | None, *, ctrl_c_cancels: bool) -> Receipt:
    try:
        if os.environ.get("CLAUDECODE"):
            return _wait_in_claude_code(record, seconds, is_starter=ctrl_c_cancels)
        with _progress(record):
            return wait_for_receipt(record, seconds)
    except KeyboardInterrupt:
        if not ctrl_c_cancels:
            return wait_for_receipt(record, 0)
        echo(f"cancelling run {record.id}…", err=True)
        return cancel_run(record)


def _wait_in_claude_code(record: RunRecord, seconds: float | None, *, is_starter: bool) -> Receipt:
    """A foreground run may outlast one tool call, so Esc also cancels it in the `tfx wait` that follows."""

    def cancel(*_: object) -> None:
        cancel_request(record).touch()  # At once, since SIGKILL may follow.
        raise SystemExit(128 + signal.SIGTERM)

    if is_starter and seconds is None:
        (record.folder / _FOREGROUND).touch()
    if record.is_live:
        is_foreground = is_starter or (record.folder / _FOREGROUND).exists()
        usual = signal.signal(signal.SIGTERM, cancel if is_foreground else signal.getsignal(signal.SIGTERM))
        try:
            _print_steps(record, SECONDS_IN_CLAUDE_CODE if seconds is None else seconds)
        finally:
            signal.signal(signal.SIGTERM, usual)
    return wait_for_receipt(record, 0 if watchlist.is_alive(record.id) else None)


def _print_steps(record: RunRecord, seconds: float) -> None:
    """Claude Code shows the last lines of a command's output while it runs."""
    echo(f"run {record.id} is running", err=True)
    shown: list[tuple[float, str]] = []

    def has_ended() -> bool:
        step, now = watchlist.latest_step(record.id), time.time()
        if not watchlist.is_alive(record.id):
            return True
        is_due = len(shown) < _STEPS_IN_FULL or now - shown[-1][0] > _SECONDS_BETWEEN_LATER_STEPS
        if step and is_due and not (shown and shown[-1][1] == step):
            shown.append((now, step))
            echo(f"{clock(now - record.started)} {one_line(step, _STEP_CHARACTERS)}", err=True)
        return False

    wait_until(has_ended, seconds)


@contextlib.contextmanager
def _progress(record: RunRecord) -> Iterator[None]:
    if not record.is_live:
        yield
    elif not sys.stderr.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        echo(f"run {record.id} is running; `tfx logs -f {record.id}` shows it", err=True)
        yield
    else:
        from tfx_plugin.cli.progress import live_view

        with live_view(record):
            yield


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


def _answer(run: Receipt) -> str:
    if run.flow != "review" or not run.report:
        return printable(run.answer.strip())
    from tfx_plugin.cli.findings_text import findings_text, verdict_text
    from tfx_plugin.consensus.findings import Finding

    findings = from_json(list[Finding], run.report["findings"])
    alone = len(run.report["reviewers"]) == 1
    verdict = verdict_text(run.report["verdict"], findings, alone=alone)
    summaries = rows([(said["lane"], said["summary"]) for said in run.report["reviewers"] if said["summary"]])
    listed = findings_text(findings, alone=alone) if findings else ""
    return "\n\n".join(filter(None, [summaries, listed, printable(run.report.get("fix", "").strip()), verdict]))


def _status(run: Receipt, width: int = 0) -> str:
    words: str = run.status
    if run.status == "done" and run.flow != "undo" and (run.verified or run.access != "read"):
        words += ", verified" if run.verified else ", unverified"
    if run.undone:
        words = f"{run.status}, undone"
    colour = "yellow" if words.endswith(("unverified", "undone")) else _COLOURS.get(run.status, "red")
    return style(words.ljust(width), colour, bold=True)


def _details(run: Receipt) -> Iterator[tuple[str, str]]:
    if run.flow == "undo" and run.status == "done":
        verb, _, what = run.title.partition(" ")
        yield "redid" if verb == "redo" else "undid", one_line(what, 100)
    yield from (("job", _job(job)) for job in run.jobs)
    if run.cost.input or run.cost.known_dollars:
        yield "cost", cost_text(run.cost)
    if run.check:
        verdict = "passed" if run.check.passed else f"failed with exit {run.check.exit_code}"
        place = f" on {run.check.machine}" if run.check.machine else ""
        yield "check", f"{one_line(run.check.command, 200)} · {verdict} in {duration(run.check.seconds)}{place}"
    if run.proof:
        yield from _proof(run.proof)
    if run.changed:
        yield (
            "reverted" if run.flow == "undo" and run.title.startswith("undo") else "changed",
            some_of(run.changed, _LISTED_FILES),
        )
    if run.flow == BRANCH_FLOW and run.branch:
        folder = run.branches[0].worktree
        yield "branch", run.branch + (f" in {folder}" if os.path.isdir(folder) else "")
        if url := run.report.get("pull_request_url"):
            yield "pull", url
    elif run.flow == "review" and run.branches and not run.is_live:
        yield "left", f"the worktrees of --prove, which `tfx resume {run.id}` or `tfx drop {run.id}` removes"
    elif run.branches and not run.is_live:
        yield from (("kept", f"{branch.name} in {branch.worktree}") for branch in run.branches)
        merge = f"tfx merge {run.id}" + " --branch LANE" * (run.flow == "race")
        yield "", f"`{merge}` lands kept work, and `tfx drop {run.id}` deletes it"
    yield from (("note", notice) for notice in run.notices)
    if run.error:
        yield from (("error", run.error.message), ("fix", run.error.fix))
    if run.activity:
        yield "now", run.activity
    if commands := list(_next_commands(run)):
        yield "next", " · ".join(commands)


def _proof(proof: Proof) -> Iterator[tuple[str, str]]:
    if proof.level != "none":
        yield "proof", f"{proof.level}: {PROOF_LEVELS[proof.level]}"
    remain = "does" if len(proof.still_failing) == 1 else "do"
    groups = [
        ("fixed", "fixed", proof.fixed),
        ("broken", "broken", proof.broken),
        ("failing", f"failed before and still {remain}", proof.still_failing),
        ("not run", "no longer run", proof.no_longer_run),
        ("added", "added", proof.added),
        ("flaky", "flaky", proof.flaky),
    ]
    if any(tests for _, _, tests in groups):
        counts = [
            f"{len(tests)}{'+' * (len(tests) == MAX_LISTED_TESTS)} {words}"
            for label, words, tests in groups
            if tests or label in ("fixed", "broken")
        ]
        yield "tests", " · ".join(counts)
        yield from ((label, some_of(tests)) for label, _, tests in groups if tests)


def _next_commands(run: Receipt) -> Iterator[str]:
    if run.activity:
        yield from (f"tfx wait {run.id}", f"tfx logs -f {run.id}", f"tfx cancel {run.id}")
        return
    if run.flow == "review" and run.access == "read" and (blocking := run.report.get("blocking")):
        yield f"tfx findings fix {' '.join(blocking[:_LISTED_FINDINGS])}"
    if run.flow == BRANCH_FLOW:
        is_unsent = run.status == "done" and not run.report.get("pull_request_url")
        verbs = [*["diff", "merge"] * bool(run.changed), *["pr"] * is_unsent, "drop"]
        yield from (f"tfx {verb} {run.id}" for verb in verbs if run.branch)
    elif run.changed and run.flow != "undo" and run.access != "read":
        yield f"tfx diff {run.id}"
        # A transaction commits each step, so an undo would leave a tree that its next step refuses.
        if run.flow not in _NEXT_STEPS:
            yield f"tfx {'redo' if run.undone else 'undo'} {run.id}"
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


def cost_text(cost: Cost) -> str:
    parts = [f"{cost.input:,} tokens in ({cost.cached_share:.0%} cached), {cost.output:,} out"]
    if cost.known_dollars:
        parts.append(f"{cost} at list price" + ", which a subscription does not charge" * cost.on_subscription)
    if cost.unpriced_jobs:
        parts.append(f"no price is known for {counted(cost.unpriced_jobs, 'job')}")
    return " · ".join(parts)
