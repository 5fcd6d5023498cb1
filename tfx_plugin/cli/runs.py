"""Commands on runs that exist. ID may be a prefix, and defaults to this repository's latest run."""

import io
import sys
import tempfile

import click

from tfx_plugin.cli import params, views
from tfx_plugin.cli.follow import follow
from tfx_plugin.cli.output import Output, command, echo, style, wants_json
from tfx_plugin.flows.afterwards import watching
from tfx_plugin.state import files
from tfx_plugin.state.text import counted, printable

_JSON_TEXT_BYTES = 200_000
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@command()
@params.run_id
@click.option("--all", "everywhere", is_flag=True, help="List the runs of every repository.")
@click.option("--limit", type=click.IntRange(1, 10**9), default=50, show_default=True, help="How many to list.")
def status(run_id: str | None, everywhere: bool, limit: int) -> Output:
    """List this repository's runs, or show one."""
    if run_id:
        return views.receipt_output(
            watching.wait(watching.find(run_id, params.here()), 0), exit_code=0, with_answer=False
        )
    runs = watching.listing(None if everywhere else params.here(), limit)
    return Output({"runs": runs}, views.listing(runs, with_roots=everywhere))


@command()
@params.run_id
@params.timeout
def wait(run_id: str | None, timeout: float | None) -> Output:
    """Wait for a run to end, and print its receipt. Ctrl-C ends only the waiting."""
    return views.receipt_output(follow(watching.find(run_id, params.here()), timeout, ctrl_c_cancels=False))


@command()
@params.run_id
def result(run_id: str | None) -> Output:
    """Print a run's answer and receipt, without waiting."""
    return views.receipt_output(watching.wait(watching.find(run_id, params.here()), 0))


@command()
@params.run_id
@click.option("-f", "--follow", "following", is_flag=True, help="Keep printing until the run ends.")
def logs(run_id: str | None, following: bool) -> Output:
    """Print what a run has done, line by line."""
    record = watching.find(run_id, params.here())
    for line in watching.log_lines(record, follow=following):
        if following or not wants_json():
            echo(printable(line.rstrip("\n")), err=wants_json())
    log = files.tail(record.log_path, _JSON_TEXT_BYTES)
    return Output({"id": record.id, "log": log, "log_path": str(record.log_path)}, "")


@command()
@params.run_id
def diff(run_id: str | None) -> Output:
    """Print what changed during a run, as a patch."""
    record = watching.find(run_id, params.here())
    with tempfile.TemporaryFile() as patch:
        watching.write_diff(record, patch)
        patch.seek(0)
        if wants_json():
            text = patch.read(_JSON_TEXT_BYTES).decode(errors="replace")
            return Output({"id": record.id, "changed": record.changed, "diff": text, "cut": bool(patch.read(1))}, "")
        if not (record.changed or record.is_live):
            echo(f"run {record.id} changed nothing; `tfx status` lists the others", err=True)
        elif not sys.stdout.isatty():
            sys.stdout.buffer.writelines(patch)
        else:
            for line in io.TextIOWrapper(patch, encoding="utf-8", errors="replace"):
                echo(style(line.rstrip("\n"), _DIFF_COLOURS.get(line[0])))
    return Output({}, "")


@command()
@params.run_id
def cancel(run_id: str | None) -> Output:
    """Stop a run and all its processes. What it has changed stays."""
    return views.receipt_output(watching.cancel(watching.find(run_id, params.here())), exit_code=0, with_answer=False)


@command()
@params.run_id
def undo(run_id: str | None) -> Output:
    """Revert what changed during a run. It refuses if those files were edited since.

    Without ID, it takes the latest run that changed files here. An undo is such a run, so a second `tfx undo`
    brings the work back; to go further back, give the earlier run's ID.
    """
    from tfx_plugin.flows.afterwards.undo import undo as undo_run

    return views.receipt_output(undo_run(run_id, params.here()))


@command()
@click.option(
    "--older-than", "days", type=click.FloatRange(min=0), default=30, metavar="DAYS", show_default=True,
    help="Remove runs that ended longer ago than this.",
)  # fmt: skip
@click.option("--dry-run", is_flag=True, help="Only say how many would go.")
def gc(days: float, dry_run: bool) -> Output:
    """Remove old runs, with their logs and the snapshots that undo needs. Unmerged work is never removed."""
    from tfx_plugin.flows.afterwards.gc import collect

    swept = collect(days, dry_run=dry_run)
    runs = counted(len(swept.removed), "run")
    summary = f"{'Would remove' if dry_run else 'Removed'} {runs} that ended over {days:g} days ago."
    kept = [printable(f"Kept {branch.name}, which holds unmerged work, in {branch.worktree}") for branch in swept.kept]
    for run_id in swept.kept_for_fleet:
        kept.append(f"Kept run {run_id}, which has work in the fleet: `tfx resume {run_id}` or `tfx cancel {run_id}`")
    return Output(swept, "\n".join([summary, *kept]))
