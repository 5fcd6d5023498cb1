"""Commands that take up a run which has ended: reply, resume and merge."""

import click

from tfx_plugin.cli import params
from tfx_plugin.cli.output import Output, command
from tfx_plugin.cli.work import started


@command()
@click.argument("words", metavar="[ID] TEXT", nargs=-1, required=True, shell_complete=params.complete_run)
@params.check
@params.detached
@params.timeout
def reply(words: tuple[str, ...], check: str | None, detached: bool, timeout: float | None) -> Output:
    """Continue a worker's conversation, with the same role, access and check.

    ID names a run or one of its jobs. With `-` for TEXT, it is read from standard input.
    """
    from tfx_plugin.flows.afterwards.reply import reply as start_reply

    name, text = (words[0], words[1:]) if len(words) > 1 else (None, words)
    return started(start_reply(name, params.read_task(text), check, params.here()), detached, timeout)


@command()
@params.run_id
@params.detached
@params.timeout
def resume(run_id: str | None, detached: bool, timeout: float | None) -> Output:
    """Continue a run that was lost, cancelled or refused. No finished job is repeated."""
    from tfx_plugin.flows.afterwards.resume import resume as start_again
    from tfx_plugin.flows.teams import watcher

    resumed = start_again(run_id, params.here())
    watcher.start(resumed)
    return started(resumed, detached, timeout)


@command()
@params.run_id
@click.option("--branch", "branches", multiple=True, metavar="NAME", help="Only this one; a race needs exactly one.")
@params.check
@params.detached
@params.timeout
def merge(
    run_id: str | None, branches: tuple[str, ...], check: str | None, detached: bool, timeout: float | None
) -> Output:
    """Land the branches that a run has kept, under its check.

    A conflict is put into the branch's worktree, for you to resolve there before you merge again.
    """
    from tfx_plugin.flows.teams.merge import merge as start_merge

    return started(start_merge(run_id, branches, check, params.here()), detached, timeout)
