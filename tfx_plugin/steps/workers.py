"""One worker of a team or a race: its worktree, its status, and the commit that triflux makes for it."""

import dataclasses
import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfx_plugin.git.worktrees import Worktree
from tfx_plugin.runs.context import RunContext
from tfx_plugin.runs.job import JobRequest
from tfx_plugin.runs.records import Job, Problem, RunRecord, Worker, decode, encode
from tfx_plugin.runs.run import Cancelled, NotDone, Run
from tfx_plugin.runs.worktrees import open_worktree
from tfx_plugin.state import locks
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import some_of

_QUESTION = "question"


@dataclass(frozen=True)
class WorkerCommit:
    """A worker's finished work."""

    name: str
    commit: str
    job: Job


def add_workers(run: Run, workers: list[Worker]) -> None:
    known = {worker.name: worker for worker in run.record.workers if worker.status == "completed"}
    run.update(workers=[known.get(worker.name, worker) for worker in workers])


def run_worker(ctx: RunContext, start: Callable[[], str], work: Callable[[Worktree], Job]) -> WorkerCommit | None:
    """Do `work` in a worktree of the commit that `start` gives. None if it failed or was stopped, which is noted."""
    run = ctx.run
    try:
        finished = run.step("piece", WorkerCommit, lambda: _work_and_commit(ctx, start(), work))
    except Cancelled:
        _update_worker(ctx, status="stopped", ended=time.time())
        return None
    except TfxError as failure:
        needs_input = isinstance(failure, NotDone) and failure.status == "needs_input"
        question = encode(Problem(failure.message, failure.fix) if needs_input else None)
        run.store.save_step(run.id, run.qualified(_QUESTION), question)
        # A reply reaches this worker only if the run ends with its question, which then has the fix.
        run.notice(f"failed: {failure.message}" + (f"; {failure.fix}" if failure.fix and not needs_input else ""))
        _update_worker(ctx, status="failed", ended=time.time())
        return None
    _update_worker(ctx, status="completed", ended=time.time())
    return finished


def stop_if_a_worker_asked(run: Run, unfinished: Iterable[str]) -> None:
    """Ends the run as `needs_input` if that is why one of these workers did not finish."""
    for name in unfinished:
        if question := decode(Problem, run.store.step(run.id, f"{name}_{_QUESTION}") or "null"):
            raise NotDone("needs_input", f"{name}: {question.message}", fix=question.fix)


def pass_on_messages(ctx: RunContext, first: JobRequest, job: Job, work: Callable[[JobRequest], Job]) -> Job:
    """Give the worker what `tfx multi send` has left for it, now that its turn has ended."""
    for number, text in _messages(ctx.run):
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
        fix = f"take them from {worktree.path}, or give the task to a single worker, which edits them in place"
        raise NotDone("failed", message, fix=fix)
    return commit


def require_resolved(worktree: Worktree, command: str) -> None:
    if marked := worktree.unresolved():
        message = f"conflict markers are left in {some_of(marked)}"
        raise NotDone("conflict", message, fix=f"resolve them in {worktree.path}, then run `{command}` again")


def _work_and_commit(ctx: RunContext, start: str, work: Callable[[Worktree], Job]) -> WorkerCommit:
    run = ctx.run
    assert run.worker
    run.stop_if_cancelled()
    _update_worker(ctx, status="running", started=time.time())
    worktree = open_worktree(run, run.worker, start, ctx.lanes.settings.limits)
    require_resolved(worktree, f"tfx resume {run.id}")
    title = next(worker.title for worker in run.record.workers if worker.name == run.worker)
    try:
        job = work(worktree)
    except (Cancelled, TfxError):
        worktree.commit(f"{title} (unfinished)")
        raise
    return WorkerCommit(run.worker, commit_all(worktree, title), job)


def _update_worker(ctx: RunContext, **fields: Any) -> None:
    run = ctx.run
    with run.editing() as record:
        workers = list(record.workers)
        place = [worker.name for worker in workers].index(str(run.worker))
        # A resumed run passes a finished worker again, and must keep its times.
        if workers[place].status != "completed":
            workers[place] = dataclasses.replace(workers[place], **fields)
            run.update(workers=workers)
            ctx.update_status()


def send_message(record: RunRecord, worker: str, text: str) -> None:
    """Once this returns, the message will be read unless the worker fails first."""
    folder = _inbox(record, worker)
    with locks.hold(str(folder / "lock")):
        if (folder / "closed").exists():
            raise TfxError(
                f"{worker} has finished", fix=f"continue its conversation with `tfx reply`, once {record.id} ends"
            )
        (folder / f"{len(list(folder.glob('*.txt'))) + 1}.txt").write_text(text, encoding="utf-8")


def _messages(run: Run) -> Iterator[tuple[int, str]]:
    """Each message with its number, those that arrive meanwhile too. After the last, no more are taken."""
    assert run.worker
    folder = _inbox(run.record, run.worker)
    for number in itertools.count(1):
        with locks.hold(str(folder / "lock")):
            if not (path := folder / f"{number}.txt").exists():
                (folder / "closed").touch()
                return
        yield number, path.read_text(encoding="utf-8")


def _inbox(record: RunRecord, worker: str) -> Path:
    folder = record.folder / f"inbox-{worker}"
    folder.mkdir(exist_ok=True)
    return folder
