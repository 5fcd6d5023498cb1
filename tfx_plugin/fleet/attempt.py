"""One attempt at an errand, on a worker: a run of this machine's own, with the usual runner in a fresh worktree."""

import contextlib
import dataclasses
import json
from pathlib import Path

from tfx_plugin.fleet.depot import ORDER, Depot
from tfx_plugin.fleet.messages import Brief, Offer, Parcel, Reply, Ticket
from tfx_plugin.git.command import git
from tfx_plugin.runs import lookup, supervisor, worktrees
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.runs.job import Conversation, JobRequest, close_unfinished_jobs, run_job
from tfx_plugin.runs.process import run_check
from tfx_plugin.runs.records import FLEET_ATTEMPT, Check, Problem, Request, WorktreeSettings, decode, encode
from tfx_plugin.runs.run import Cancelled, NotDone, Run, cancel_request
from tfx_plugin.runs.store import Store
from tfx_plugin.state import watchlist
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import some_of

_NAME = "attempt"
_MOVED = "The work has moved: it is now in your current folder, and the folder that you worked in before is gone."


def clear_lost(repository: Path) -> None:
    """End what a worker that was killed has left here. Its errands have gone to others."""
    with Store() as store:
        for record in store.live(repository):
            if not (run := Run(store, lookup.current(store, record))).record.is_live:
                for branch in run.record.branches:
                    worktrees.remove_worktree(run, worktrees.worktree_of(run, branch))
                watchlist.drop(run.id)


class Attempt:
    def __init__(self, ticket: Ticket, name: str, depot: Depot, offer: Offer, available: AvailableLanes) -> None:
        self._ticket, self._name, self._depot, self._offer, self._available = ticket, name, depot, offer, available
        self._run: Run | None = None
        self.is_wanted = True
        """Otherwise the errand has gone to another, and this attempt says nothing."""

    def stop(self) -> None:
        """From another thread, again and again until `make` has returned."""
        if self._run:
            cancel_request(self._run.record).touch()

    def make(self) -> None:
        depot = self._depot
        order = depot.fetch(ORDER)
        # Kept, so that the next fetch brings only what is new. Another thread may hold the ref, which is as good.
        git(depot.root, "update-ref", "refs/latest", order, ok=(0, 128))
        depot.clear_here()
        parcel = decode(Parcel, depot.read(order, "parcel").decode())
        lane = parcel.brief and parcel.brief.candidate.lane
        # Anyone who reaches Temporal can write a ticket, so only the parcel is believed.
        if (lane, parcel.access) != (self._ticket.lane, self._ticket.access):
            raise TfxError("the ticket does not match its parcel", fix="see who else reaches this Temporal server")
        title = f"{'job' if lane else 'check'} {depot.key} of the fleet"
        role = parcel.brief.role if parcel.brief else ""
        request = Request(
            FLEET_ATTEMPT, title, str(depot.root), role, parcel.access, worktrees=WorktreeSettings(setup=parcel.setup)
        )
        with supervisor.new_run(request, depot.root) as record, Store() as store:
            self._run = run = Run(store, record)
            run.env = {"TFX_WORKER_INDEX": parcel.index} if parcel.index else {}
            try:
                reply, output = self._work(run, parcel, depot.code(order))
                message = self._pack(run, reply, output, depot.code(order))
                if self.is_wanted:
                    depot.answer(order, self._name, message)
                run.finish("cancelled" if run.is_cancelled() else "done" if reply.went_well else "failed")
            finally:
                if run.record.is_live:
                    close_unfinished_jobs(run)
                    run.finish("failed", Problem("it could not answer", "see what `tfx fleet worker` printed"))
                watchlist.drop(run.id)

    def _work(self, run: Run, parcel: Parcel, code: str) -> tuple[Reply, Path]:
        """With the file that has the answer, or the output of the check or of a setup that failed."""
        reply, output = Reply(self._offer.machine), run.record.folder / f"setup-{_NAME}.log"
        limits = self._available.settings.limits
        try:
            worktree = worktrees.open_worktree(run, _NAME, code, limits)
            cwd = worktrees.inside(worktree, str(run.root / parcel.folder))
            if parcel.brief:
                with contextlib.suppress(Cancelled):
                    run_job(
                        run, self._available, self._job_request(parcel.brief, parcel.check, cwd), parcel.brief.candidate
                    )
                for job in run.store.jobs(run.id):
                    reply, output = dataclasses.replace(reply, job=job), job.answer_path
            else:
                check = run_check(run, "check", Check(str(parcel.check), str(cwd)), limits)
                reply, output = dataclasses.replace(reply, check=check), Path(check.log_path)
        except Cancelled:
            pass
        except NotDone as setup:
            reply = dataclasses.replace(reply, problem=Problem(setup.message, "mend that there"))
        except TfxError as error:
            reply = dataclasses.replace(reply, problem=Problem(error.message, error.fix))
        return reply, output

    def _pack(self, run: Run, reply: Reply, output: Path, code: str) -> str:
        work = _put_away(run, code)
        files = {
            "reply": encode(dataclasses.replace(reply, notices=run.record.notices)).encode(),
            "output": output.read_bytes() if output.exists() else b"",
            "log": run.record.log_path.read_bytes(),
        }
        return self._depot.pack(work, files)

    def _job_request(self, brief: Brief, check: str | None, cwd: Path) -> JobRequest:
        session = brief.session if self._ticket.holder == self._offer.machine else None
        schema = json.loads(brief.schema) if brief.schema else None
        return JobRequest(
            _NAME, brief.role, brief.prompt, cwd, brief.access, check=check, schema=schema,
            follows=Conversation(brief.candidate.lane, session), follow_up=f"{brief.follow_up}\n\n{_MOVED}",
        )  # fmt: skip


def _put_away(run: Run, code: str) -> str:
    """The commit of what is in the worktree, which is then removed."""
    for branch in run.record.branches:
        worktree = worktrees.worktree_of(run, branch)
        if worktree.is_ready and run.request.access != "read":
            code = worktree.commit(run.record.title)
        if left := worktree.uncommitted():
            run.notice(f"no commit holds {some_of(left)}, which stays in {worktree.path}")
        else:
            worktrees.remove_worktree(run, worktree)
    return code
