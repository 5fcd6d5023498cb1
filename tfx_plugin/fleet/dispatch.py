"""A job and a check on the fleet, behind the same calls as local ones."""

import contextlib
import dataclasses
import json
import signal
import time
from pathlib import Path

from tfx_plugin.config.settings import Limits
from tfx_plugin.fleet import errands, link
from tfx_plugin.fleet.courier import Courier
from tfx_plugin.fleet.errands import Errand
from tfx_plugin.fleet.messages import Brief, Parcel, Reply, Ticket
from tfx_plugin.fleet.post import Post
from tfx_plugin.fleet.private import PrivateFiles
from tfx_plugin.fleet.roster import FleetRoster
from tfx_plugin.routing.choice import Candidate
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.runs.context import REFUSALS, RunContext
from tfx_plugin.runs.job import JobRequest, new_job
from tfx_plugin.runs.records import Check, CheckResult, Job, Problem
from tfx_plugin.runs.run import Run
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import some_of

_TOLD_BY_WORKER = ("model", "effort", "billing", "outcome", "seconds", "tokens", "session", "resets_at")


def context_for(run: Run, available: AvailableLanes) -> RunContext:
    """Call this in the supervisor, which forks no more."""
    assert isinstance(available, FleetRoster)
    # A machine that shuts down sends TERM, which must leave the fleet at work.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    available.awaited = {errand.ticket.lane for errand in errands.outstanding(run.record)}
    return _Dispatch(run, available).ctx


class _Dispatch:
    def __init__(self, run: Run, available: FleetRoster) -> None:
        self._available, self._fleet = available, available.settings.fleet
        self._courier = Courier(self._fleet)
        self._post = Post(self._courier, PrivateFiles(run))
        self.ctx = RunContext(run, available, self.run_job, self.run_check)

    def run_job(self, run: Run, _: AvailableLanes, request: JobRequest, candidate: Candidate) -> Job:
        run.stop_if_cancelled()
        earlier = errands.find(run.record, request.step)
        job = self._collect_job(run, earlier) if earlier and run.store.job(str(earlier.job)) else None
        if job is None or job.outcome == "cancelled":
            job = self._collect_job(run, self._write_job(run, request, candidate))
        if job.outcome in REFUSALS and job.error:
            run.notice(job.error.message)
            with contextlib.suppress(link.Unreachable):
                self._available.offers = self._courier.offers()
        return job

    def run_check(self, run: Run, step: str, check: Check, _: Limits) -> CheckResult:
        run.stop_if_cancelled()
        name = run.qualified(step)
        log = run.record.folder / f"{name}.log"
        errand = errands.find(run.record, name)
        if errand and errand.changed_since():
            self._courier.recall(errand).close()
            errand = None
        while True:
            ticket = Ticket(errands.new_key(run), None, "write", self._fleet.heartbeat_seconds)
            errand = errand or self._post.write(run, name, Path(check.cwd), ticket, Parcel(check.command), None)
            errand, reply = self._post.collect(
                run, errand, log, lambda place: run.log(f"running {check.command} on {place}")
            )
            unseen = errand.changed_since() if Path(errand.top) == run.root else []
            self._post.close(run, errand, reply)
            if reply and reply.check:
                if unseen:
                    run.notice(f"a check on {reply.machine} did not see what changed here meanwhile: {some_of(unseen)}")
                    self.ctx.tree.is_unproven = True
                return dataclasses.replace(reply.check, log_path=str(log), machine=reply.machine)
            errand = None

    def _write_job(self, run: Run, request: JobRequest, candidate: Candidate) -> Errand:
        job, session = new_job(run, self._available, request, candidate), request.session_on(candidate.lane)
        ticket = self._ticket(run, job, session)
        schema = json.dumps(request.schema) if request.schema else None
        brief = Brief(job.role, candidate, job.access, request.prompt, session, request.follow_up, schema)
        errand = self._post.write(run, request.step, request.cwd, ticket, Parcel(request.check, brief), job.id)
        run.store.save_job(dataclasses.replace(job, session=None))
        run.log(f"job {job.id} goes to the fleet, as {job.role} on {job.lane}")
        return errand

    def _ticket(self, run: Run, job: Job, session: str | None) -> Ticket:
        holder = next((held.machine for held in run.store.jobs_in_session(session)), None) if session else None
        avoid, beat = list(self._available.avoided(job.lane)), self._fleet.heartbeat_seconds
        if holder and run.request.continues:
            self._available.require_holder(holder, job.lane)
            return Ticket(errands.new_key(run), job.lane, job.access, beat, holder, needs_holder=True)
        return Ticket(errands.new_key(run), job.lane, job.access, beat, None if holder in avoid else holder, avoid)

    def _collect_job(self, run: Run, errand: Errand) -> Job:
        job = run.store.job(str(errand.job))
        assert job
        waiting = dataclasses.replace(job, outcome=None, error=None)

        def save(changed: Job) -> None:
            run.store.save_job(changed)
            run.publish()

        def on_move(machine: str) -> None:
            nonlocal waiting
            if waiting.machine not in (None, machine):
                run.notice(f"job {job.id} moved from {waiting.machine} to {machine}, and began again")
            if waiting.machine != machine:
                waiting = dataclasses.replace(waiting, machine=machine, started=time.time())
            run.log(f"job {job.id} runs on {machine}")
            save(waiting)

        save(waiting)
        try:
            errand, reply = self._post.collect(run, errand, job.answer_path, on_move)
        except TfxError as trouble:
            save(dataclasses.replace(waiting, outcome="stalled", error=Problem(trouble.message, trouble.fix)))
            raise
        if reply and reply.machine != waiting.machine:
            on_move(reply.machine)
        holder = errand.ticket.holder
        if reply and holder and holder != reply.machine:
            run.notice(f"{holder} has the conversation but was not free, so {reply.machine} began a new one")
        save(ended := _ended(waiting, reply))
        self._post.close(run, errand, reply)
        return ended


def _ended(job: Job, reply: Reply | None) -> Job:
    if reply and reply.job:
        error = reply.job.error and Problem(f"on {reply.machine}, {reply.job.error.message}", reply.job.error.fix)
        told = {name: getattr(reply.job, name) for name in _TOLD_BY_WORKER}
        # A short job may be over before it is first seen.
        return dataclasses.replace(job, error=error, started=min(job.started, time.time() - reply.job.seconds), **told)
    if reply and reply.problem:
        return dataclasses.replace(job, outcome="crashed", error=reply.problem)
    error = Problem(f"{job.lane}: was cancelled in the fleet", f"`tfx resume {job.run_id}` sends it again")
    return dataclasses.replace(job, outcome="cancelled", error=error)
