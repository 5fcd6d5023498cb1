"""One member of a team or a race: its worktree, its line on the board, and the commit that triflux makes for it."""

import dataclasses
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tfx_plugin.git.worktrees import Worktree
from tfx_plugin.runs import inbox
from tfx_plugin.runs.crew import Crew, Order
from tfx_plugin.runs.records import Job, Worker
from tfx_plugin.runs.run import Cancelled, NotDone, Run
from tfx_plugin.runs.workshop import open_worktree
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import some_of


@dataclass(frozen=True)
class Piece:
    """A member's finished work."""

    name: str
    commit: str
    job: Job


def enlist(run: Run, workers: list[Worker]) -> None:
    known = {worker.name: worker for worker in run.record.workers if worker.status == "completed"}
    run.update(workers=[known.get(worker.name, worker) for worker in workers])


def take_part(crew: Crew, start: Callable[[], str], work: Callable[[Worktree], Job]) -> Piece | None:
    """Do `work` in a worktree of the commit that `start` gives. None if it failed or was stopped, which is noted."""
    run = crew.run
    try:
        piece = run.step("piece", Piece, lambda: _make_piece(crew, start(), work))
    except Cancelled:
        _mark(crew, status="stopped", ended=time.time())
        return None
    except TfxError as failure:
        run.notice(f"failed: {failure.message}" + (f"; {failure.fix}" if failure.fix else ""))
        _mark(crew, status="failed", ended=time.time())
        return None
    _mark(crew, status="completed", ended=time.time())
    return piece


def heed_messages(crew: Crew, first: Order, job: Job, work: Callable[[Order], Job]) -> Job:
    """Give the worker what `tfx multi send` has left for it, now that its turn has ended."""
    for number, text in inbox.messages(crew.run):
        prompt = f"{first.prompt}\n\n<message_from_the_user>\n{text}\n</message_from_the_user>"
        follow_up = f"The user adds:\n{text}"
        job = work(
            dataclasses.replace(first, step=f"message-{number}", prompt=prompt, follows=job, follow_up=follow_up)
        )
    return job


def commit_all(worktree: Worktree, message: str) -> str:
    commit = worktree.commit(message)
    if left := worktree.uncommitted():
        message = f"a branch cannot hold changes in a submodule or a nested repository: {some_of(left)}"
        raise NotDone("failed", message, fix=f"take them from {worktree.path}")
    return commit


def require_resolved(worktree: Worktree, command: str) -> None:
    if marked := worktree.unresolved():
        message = f"conflict markers are left in {some_of(marked)}"
        raise NotDone("conflict", message, fix=f"resolve them in {worktree.path}, then run `{command}` again")


def _make_piece(crew: Crew, start: str, work: Callable[[Worktree], Job]) -> Piece:
    run = crew.run
    assert run.worker
    run.stop_if_cancelled()
    _mark(crew, status="running", started=time.time())
    worktree = open_worktree(run, run.worker, start, crew.roster.settings.limits)
    require_resolved(worktree, f"tfx resume {run.id}")
    title = next(worker.title for worker in run.record.workers if worker.name == run.worker)
    try:
        job = work(worktree)
    except (Cancelled, TfxError):
        worktree.commit(f"{title} (unfinished)")
        raise
    return Piece(run.worker, commit_all(worktree, title), job)


def _mark(crew: Crew, **fields: Any) -> None:
    run = crew.run
    with run.editing() as record:
        workers = list(record.workers)
        place = [worker.name for worker in workers].index(str(run.worker))
        # A resumed run passes a finished member again, whose times are to stay.
        if workers[place].status != "completed":
            workers[place] = dataclasses.replace(workers[place], **fields)
            run.update(workers=workers)
            crew.update_status()
