"""The commands that deliver a run's work, or give it up."""

import click

from tfx_plugin.cli import options
from tfx_plugin.cli.output import Output, command, rows, style
from tfx_plugin.runs.run import refuse_writing_in_plan_mode
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.text import some_of
from tfx_plugin.steps import delivery


@command()
@options.run_id
@click.option(
    "-m", "--message", metavar="TEXT", help="The message, instead of one written from the task and the proof."
)
@click.option("--trust-hooks", is_flag=True, help="Commit although the run edited a git hook or its settings.")
def commit(run_id: str | None, message: str | None, trust_hooks: bool) -> Output:
    """Commit one run's changes, as you and with your hooks. Your other staged and unstaged work stays as it is."""
    if message is not None and not message.strip():
        raise Misuse("the message is empty", fix="write one, or drop --message")
    refuse_writing_in_plan_mode("write")
    made = delivery.commit_run(run_id, options.here(), message=message, trusts_hooks=trust_hooks)
    details = [
        ("commit", f"{made.commit[:7]} on {made.branch or 'a detached HEAD'}: {made.subject}"),
        ("changed", some_of(made.changed, 40)),
        *(("note", notice) for notice in made.notices),
        ("next", f"tfx pr {made.id}"),
    ]
    return Output(made, f"{style('committed', 'green', bold=True)}\n{rows(details)}")


@command()
@options.run_id
def pr(run_id: str | None) -> Output:
    """Push a run's branch or commit, and open a draft pull request that shows the proof."""
    refuse_writing_in_plan_mode("write")
    opened = delivery.open_pull_request(run_id, options.here())
    details = [("branch", f"{opened.branch} at {opened.commit[:7]}"), *(("note", notice) for notice in opened.notices)]
    return Output(opened, f"{style(opened.pull_request_url, bold=True)}\n{rows(details)}")


@command()
@click.argument("run_id", metavar="ID", shell_complete=options.complete_run)
def drop(run_id: str) -> Output:
    """Delete a run's branches and worktrees, or those of all the tasks of a queue."""
    if not run_id:
        raise Misuse("the ID is empty", fix="`tfx status` lists the runs")
    refuse_writing_in_plan_mode("write")
    dropped = delivery.drop_run(run_id, options.here())
    details = [
        ("deleted", f"{branch.name}; `git branch {branch.name} {branch.commit[:10]}` brings it back")
        for branch in dropped.branches
        if branch.commit
    ]
    details += [("note", notice) for notice in dropped.notices]
    return Output(dropped, f"{style('dropped', bold=True)}\n{rows(details)}".rstrip())
