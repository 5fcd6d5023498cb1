"""Commands on runs that exist. ID may be a prefix, and defaults to this repository's latest run."""

import io
import os
import sys
import tempfile

import click

from tfx_plugin.cli import options
from tfx_plugin.cli.output import Output, command, echo, style, wants_json
from tfx_plugin.cli.start import follow, listing, receipt_output, refuse_timeout_with_async, started
from tfx_plugin.launch.start import start_run
from tfx_plugin.runs import lookup
from tfx_plugin.runs.cancel import cancel_run
from tfx_plugin.runs.lookup import latest_receipts, wait_for_receipt
from tfx_plugin.state import files
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.literals import Access, CheckAccess
from tfx_plugin.state.text import counted, printable

_LISTED_RUNS = 50
_JSON_TEXT_BYTES = 200_000
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@command()
@options.run_id
@click.option("--all", "everywhere", is_flag=True, help="List the runs of every repository.")
@click.option("--limit", type=click.IntRange(1, 10**9), help=f"How many runs to list.  [default: {_LISTED_RUNS}]")
def status(run_id: str | None, everywhere: bool, limit: int | None) -> Output:
    """List this repository's runs, or show one."""
    if run_id:
        if everywhere or limit:
            raise Misuse("--all and --limit are for the list of runs, and ID shows one", fix="drop them, or the ID")
        return receipt_output(
            wait_for_receipt(lookup.find_run(run_id, options.here()), 0), exit_code=0, with_answer=False
        )
    runs = latest_receipts(None if everywhere else options.here(), limit or _LISTED_RUNS)
    if not runs and (hint := lookup.moved_folders_hint()):
        return Output({"runs": runs, "notices": [hint]}, f"{listing(runs, with_roots=False)}\nNote: {hint}.")
    return Output({"runs": runs}, listing(runs, with_roots=everywhere))


@command()
@options.run_id
@options.flags("timeout")
def wait(run_id: str | None, timeout: float | None) -> Output:
    """Wait for a run to end, and print its receipt. Ctrl-C ends only the waiting."""
    return receipt_output(follow(lookup.find_run(run_id, options.here()), timeout, ctrl_c_cancels=False))


@command()
@options.run_id
def result(run_id: str | None) -> Output:
    """Print a run's answer and receipt, without waiting."""
    return receipt_output(wait_for_receipt(lookup.find_run(run_id, options.here()), 0))


@command()
@options.run_id
@click.option("-f", "--follow", "following", is_flag=True, help="Keep printing until the run ends.")
def logs(run_id: str | None, following: bool) -> Output:
    """Print what a run has done, line by line."""
    record = lookup.find_run(run_id, options.here())
    for line in lookup.log_lines(record, follow=following):
        if following or not wants_json():
            echo(printable(line.rstrip("\n")), err=wants_json())
    log = files.tail(record.log_path, _JSON_TEXT_BYTES)
    return Output({"id": record.id, "log": log, "log_path": str(record.log_path)}, "")


@command()
@options.run_id
def diff(run_id: str | None) -> Output:
    """Print what changed during a run, as a patch, and then the work on each branch that it has kept."""
    from tfx_plugin.runs.diffs import write_diff

    record = lookup.find_run(run_id, options.here())
    with tempfile.TemporaryFile() as patch:
        write_diff(record, patch)
        is_empty = not patch.tell()
        patch.seek(0)
        if wants_json():
            text = patch.read(_JSON_TEXT_BYTES).decode(errors="replace")
            return Output({"id": record.id, "changed": record.changed, "diff": text, "cut": bool(patch.read(1))}, "")
        if is_empty and not (record.changed or record.is_live):
            echo(f"run {record.id} changed nothing; `tfx status` lists the others", err=True)
        elif not sys.stdout.isatty():
            sys.stdout.buffer.writelines(patch)
        else:
            for line in io.TextIOWrapper(patch, encoding="utf-8", errors="replace"):
                echo(style(line.rstrip("\n"), _DIFF_COLOURS.get(line[0])))
    return Output({}, "")


@command()
@options.run_id
def cancel(run_id: str | None) -> Output:
    """Stop a run and all its processes. What it has changed stays."""
    return receipt_output(cancel_run(lookup.find_run(run_id, options.here())), exit_code=0, with_answer=False)


@command()
@options.run_id
def undo(run_id: str | None) -> Output:
    """Revert what changed during a run. It refuses if those files were edited since.

    Without ID, it takes the latest run here that is not undone, so each `tfx undo` goes one run further back.
    `tfx redo` goes forward again.
    """
    from tfx_plugin.runs.undo import undo as undo_run

    return receipt_output(undo_run(run_id, options.here()))


@command()
@options.run_id
def redo(run_id: str | None) -> Output:
    """Bring back the changes of a run that was undone. Without ID, it takes the one that was undone last."""
    from tfx_plugin.runs.undo import redo as redo_run

    return receipt_output(redo_run(run_id, options.here()))


@command()
@click.option(
    "--older-than", "days", type=click.FloatRange(min=0), default=30, metavar="DAYS", show_default=True,
    help="Remove runs that ended longer ago than this.",
)  # fmt: skip
@click.option("--dry-run", is_flag=True, help="Only say how many would go.")
def gc(days: float, dry_run: bool) -> Output:
    """Remove old runs, with their logs and the snapshots that undo needs. Unmerged work is never removed."""
    from tfx_plugin.runs.gc import collect

    result = collect(days, dry_run=dry_run)
    runs = counted(len(result.removed), "run")
    summary = f"{'Would remove' if dry_run else 'Removed'} {runs} that ended over {days:g} days ago."
    kept = []
    for branch in result.kept:
        place = f", in {branch.worktree}" if os.path.isdir(branch.worktree) else ""
        kept.append(printable(f"Kept {branch.name}, which holds unmerged work{place}"))
    for run_id in result.kept_for_fleet:
        kept.append(f"Kept run {run_id}, which has work in the fleet: `tfx resume {run_id}` or `tfx cancel {run_id}`")
    return Output(result, "\n".join([summary, *kept]))


@command()
@click.argument("words", metavar="[ID] TEXT", nargs=-1, required=True, shell_complete=options.complete_run)
@options.flags("check", "check_access", "access", "detached", "timeout")
def reply(
    words: tuple[str, ...],
    check: str | None,
    check_access: CheckAccess | None,
    access: Access | None,
    detached: bool,
    timeout: float | None,
) -> Output:
    """Continue a worker's conversation, with the same role, access and check unless you give others.

    ID names a run or one of its jobs. If TEXT is `-`, it is read from standard input.
    """
    from tfx_plugin.launch.resume import reply as start_reply

    refuse_timeout_with_async(detached, timeout)
    name, text = (words[0], words[1:]) if len(words) > 1 else (None, words)
    run_id = start_reply(name, options.read_task(text), check, options.here(), access=access, check_access=check_access)
    return started(run_id, detached, timeout)


@command()
@options.run_id
@options.flags("detached", "timeout")
def accept(run_id: str | None, detached: bool, timeout: float | None) -> Output:
    """Accept the edits to tests that a run is waiting on, and let the run finish."""
    from tfx_plugin.launch.resume import accept as start_accept

    refuse_timeout_with_async(detached, timeout)
    return started(start_accept(run_id, options.here()), detached, timeout)


@command()
@options.run_id
@options.flags("check_access", "dollars", "detached", "timeout")
def resume(
    run_id: str | None, check_access: CheckAccess | None, dollars: float | None, detached: bool, timeout: float | None
) -> Output:
    """Continue a run that was lost, cancelled or refused. No finished job is repeated."""
    from tfx_plugin.launch.resume import resume as start_again
    from tfx_plugin.teams import watcher

    refuse_timeout_with_async(detached, timeout)
    resumed = start_again(run_id, options.here(), check_access, dollars)
    watcher.start(resumed)
    return started(resumed, detached, timeout)


@command()
@options.run_id
@click.option("--branch", "branches", multiple=True, metavar="NAME", help="Only this one; a race needs exactly one.")
@options.flags("check", "check_access", "detached", "timeout")
def merge(
    run_id: str | None,
    branches: tuple[str, ...],
    check: str | None,
    check_access: CheckAccess | None,
    detached: bool,
    timeout: float | None,
) -> Output:
    """Land the branches that a run has kept, under its check.

    A conflict is put into the branch's worktree, for you to resolve there before you merge again.
    """
    from tfx_plugin.flows.merge import request_for

    refuse_timeout_with_async(detached, timeout)
    return started(start_run(request_for(run_id, branches, check, check_access, options.here())), detached, timeout)
