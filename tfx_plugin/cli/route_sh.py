"""bin/tfx-route.sh: the Node triflux's arguments, markers and exit codes, over our runs."""

import os
import time
from pathlib import Path

import click

from tfx_plugin.cli.output import print_error
from tfx_plugin.launch.start import Options, default_params, plan_run
from tfx_plugin.routing.intent import Hints, choose_flow
from tfx_plugin.routing.roles import role_table
from tfx_plugin.runs import lookup
from tfx_plugin.runs.cancel import cancel_run
from tfx_plugin.runs.lookup import JobReceipt, Receipt, wait_for_receipt
from tfx_plugin.runs.records import RunRecord
from tfx_plugin.state import files
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.text import printable

_USAGE = (
    "tfx-route.sh [--async] ROLE PROMPT [MCP_PROFILE] [SECONDS] [CONTEXT_FILE], "
    "or --job-status ID, --job-wait ID [SECONDS], --job-result ID"
)
# Scripts have to fill this position to reach the next. Every worker gets the MCP servers of its role.
_MCP_PROFILES = (
    "auto", "default", "minimal", "none", "executor", "implement", "analyze", "review", "reviewer", "docs", "writer",
    "designer", "explore",
)  # fmt: skip
_CONTEXT_BYTES = 32 * 1024
_BODY_BYTES = 51_200
_WAIT_SECONDS, _HEARTBEAT_SECONDS = 540, 15
_MISUSE, _TIMEOUT = 64, 124
_EXIT_CODES = {"timeout": _TIMEOUT, "stalled": _TIMEOUT, "empty": 68}


class _Verbatim(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.params["words"] = args
        return []


@click.command("route-sh", cls=_Verbatim, hidden=True)
def route_sh(words: list[str]) -> int:
    try:
        match words:
            case ["--job-status", job]:
                return _status(_find(job))
            case ["--job-wait", job, *seconds] if len(seconds) <= 1:
                return _wait(_find(job), _seconds("".join(seconds), _WAIT_SECONDS))
            case ["--job-result", job]:
                return _result(_find(job))
            case ["--async", role, prompt, *extras] if len(extras) <= 3:
                click.echo(f"{int(time.time())}-{os.getpid()}-{_start(role, prompt, *extras).id}")
                return 0
            case [role, prompt, *extras] if len(extras) <= 3 and not role.startswith("-"):
                return _foreground(_start(role, prompt, *extras))
            case _:
                raise Misuse("those arguments do not fit", fix=f"use {_USAGE}")
    except TfxError as error:
        print_error(error, as_json=False)
        return _MISUSE if isinstance(error, Misuse) else error.exit_code


def _start(role: str, prompt: str, mcp_profile: str = "", seconds: str = "", context_file: str = "") -> RunRecord:
    if mcp_profile and mcp_profile not in _MCP_PROFILES:
        fix = f"put the whole prompt in quotes; for flags such as --cli or --check, use `tfx auto`. Usage: {_USAGE}"
        raise Misuse(f"'{mcp_profile}' is not an MCP profile ({', '.join(_MCP_PROFILES)})", fix=fix)
    limit = _seconds(seconds, 0)
    try:
        role_table().role(role.lower())
    except Misuse as unknown:
        raise TfxError(unknown.message, fix=unknown.fix) from None
    if context_file:
        if not os.path.isfile(context_file):
            raise Misuse(f"there is no context file {context_file}", fix="correct the path, or leave it out")
        prompt += f"\n\n<prior_context>\n{files.head(Path(context_file), _CONTEXT_BYTES)[0]}\n</prior_context>"
    # SECONDS is an estimate, unless the caller asks for the clock to end the run.
    if limit and os.environ.get("TFX_TIMEOUT_MODE") == "wallclock":
        os.environ["TFX_HARD_CEILING_SEC"] = str(limit)
    cli, skill = os.environ.get("TFX_CLI_MODE") or "auto", os.environ.get("TFX_INJECT_SKILL")
    if role.lower() == "verifier" and cli == "auto":
        cli = os.environ.get("TFX_VERIFIER_OVERRIDE") or cli
    options = Options(prompt, cli=None if cli.lower() == "auto" else cli, role=role, skill=skill)
    choice = choose_flow(prompt, Hints(role=role, mode="quick"))
    plan = plan_run(choice, options, default_params(choice), Path.cwd())
    if os.environ.get("TFX_QUOTA_REROUTE") == "0":
        # A limit that is on record must not move the job to another lane either.
        draft = plan.draft
        draft.lanes.forget_limits()
        first = draft.lanes.pick(draft.request.role, draft.request.lane)
        draft.change(lane=first.candidate.lane)
        draft.notices += first.notices
    return lookup.find_run(plan.start(), Path.cwd())


def _find(job: str) -> RunRecord:
    try:
        return lookup.find_run(job.rpartition("-")[2] or "?", Path.cwd())
    except Misuse:
        click.echo("error: job not found")
        raise click.exceptions.Exit(1) from None


def _foreground(record: RunRecord) -> int:
    try:
        wait_for_receipt(record, None)
    except KeyboardInterrupt:
        cancel_run(record)
    return _result(record)


def _status(record: RunRecord) -> int:
    run = wait_for_receipt(record, 0)
    if not run.is_live:
        click.echo(_ending(run))
    else:
        click.echo(f"running elapsed={run.seconds:.0f}s output={_printed(record)}B" if run.jobs else "starting")
    return 0


def _wait(record: RunRecord, seconds: int) -> int:
    for waited in range(0, max(seconds, 1), _HEARTBEAT_SECONDS):
        if waited:
            click.echo(f"waiting elapsed={waited}s progress={_printed(record)}B")
        run = wait_for_receipt(record, min(_HEARTBEAT_SECONDS, seconds - waited))
        if not run.is_live:
            click.echo(f"failed (exit={_exit_code(run)})" if _ending(run) == "failed" else _ending(run))
            return 0
    click.echo(f"still_running elapsed={seconds}s")
    return 0


def _result(record: RunRecord) -> int:
    run = wait_for_receipt(record, 0, answer_bytes=_BODY_BYTES)
    if run.is_live:
        click.echo("error: job still running")
        return 1
    job = _worker(run)
    fields = {
        "agent": job and job.role,
        "cli": job and job.lane,
        "effort": job and job.effort,
        "run_mode": "fg",
        "opus_oversight": "false",
        "exit_code": _exit_code(run),
        "timeout": "none",
        "elapsed": f"{run.seconds:.0f}s",
        "mcp_profile": "auto",
        "stderr_log": run.log_path,
        "status": run.status if run.status == "needs_input" else _ending(run).replace("done", "success"),
        "run_id": run.id,
        "model": job and job.model,
    }
    lines = [
        "=== TFX-ROUTE RESULT ===",
        *(f"{key}: {'none' if value is None else value}" for key, value in fields.items()),
    ]
    if run.status == "done":
        lines += ["=== OUTPUT ===", run.answer]
    else:
        reason = f"{run.error.message}\nfix: {run.error.fix}" if run.error else run.status
        lines += ["=== PARTIAL OUTPUT ===", run.answer, "=== STDERR ===", reason]
    for notice in run.notices:
        _warn(notice)
    click.echo(printable("\n".join(lines)))
    return _exit_code(run)


def _worker(run: Receipt) -> JobReceipt | None:
    """The last job may be a review of the worker's edits to tests."""
    return next((job for job in reversed(run.jobs) if job.role == run.jobs[0].role), None)


def _exit_code(run: Receipt) -> int:
    job = _worker(run)
    return _EXIT_CODES.get(str(job.outcome), run.exit_code) if job else run.exit_code


def _ending(run: Receipt) -> str:
    """Scripts poll until they read one of these three words, so `needs_input` is `failed` here, with exit 4."""
    return {0: "done", _TIMEOUT: "timeout"}.get(_exit_code(run), "failed")


def _printed(record: RunRecord) -> int:
    return sum(path.stat().st_size for path in record.folder.glob("*/events.jsonl"))


def _seconds(text: str, default: int) -> int:
    if text and not text.isdecimal():
        raise Misuse(f"'{text}' is not a number of seconds", fix=f"use {_USAGE}")
    return int(text or default)


def _warn(text: str) -> None:
    click.echo(printable(f"[tfx-route] {text}"), err=True)
