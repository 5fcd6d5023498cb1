"""Running a job or a check on the fleet, behind the same calls as a local one."""

import contextlib
import dataclasses
import json
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path

from tfx_plugin.config.settings import Limits
from tfx_plugin.fleet import remote_jobs, temporal
from tfx_plugin.fleet.lanes import FleetLanes
from tfx_plugin.fleet.messages import JobSpec, Payload, Reply, Ticket
from tfx_plugin.fleet.remote_jobs import FleetClient, RemoteJob
from tfx_plugin.git import commits
from tfx_plugin.git.command import find_root
from tfx_plugin.routing.roles import Candidate
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.runs.context import REFUSALS, RunContext
from tfx_plugin.runs.job import JobRequest, new_job
from tfx_plugin.runs.records import Check, CheckResult, Job, Problem, decode
from tfx_plugin.runs.run import NotDone, Run
from tfx_plugin.runs.worktrees import ignored_at_start, note_start, require_same_branch
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import some_of

_FIELDS_FROM_WORKER = (
    "model",
    "effort",
    "billing",
    "outcome",
    "seconds",
    "tokens",
    "dollars",
    "session",
    "resets_at",
    "only_model",
)


def context_for(run: Run, available: AvailableLanes) -> RunContext:
    """A context whose jobs and checks run on the fleet. Call it in the supervisor, which does not fork again."""
    assert isinstance(available, FleetLanes)
    # A machine that shuts down sends TERM, which must not cancel the jobs on the fleet.
    if threading.current_thread() is threading.main_thread():  # The tasks of a queue each have a thread.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    awaited = (remote_job.ticket.lane for remote_job in remote_jobs.outstanding(run.record))
    available.awaited = {*available.awaited, *awaited}
    return _Dispatcher(run, available).ctx


class _Dispatcher:
    def __init__(self, run: Run, available: FleetLanes) -> None:
        self._available, self._fleet = available, available.settings.fleet
        self._client = FleetClient(self._fleet)
        self._transfer = Transfer(self._client, PrivateFiles(run))
        self.ctx = RunContext(run, available, self.run_job, self.run_check)

    def run_job(self, run: Run, _: AvailableLanes, request: JobRequest, candidate: Candidate) -> Job:
        run.stop_if_cancelled()
        earlier = remote_jobs.find(run.record, request.step)
        job = self._collect_job(run, earlier) if earlier and run.store.job(str(earlier.job)) else None
        if job is None or job.outcome == "cancelled":
            job = self._collect_job(run, self._prepare_job(run, request, candidate))
        if job.outcome in REFUSALS and job.error:
            run.notice(job.error.message)
            with contextlib.suppress(temporal.Unreachable):
                self._available.workers = self._client.workers()
        return job

    def run_check(self, run: Run, step: str, check: Check, _: Limits) -> CheckResult:
        run.stop_if_cancelled()
        name = run.qualified(step)
        log = run.record.folder / f"{name}.log"
        remote_job = remote_jobs.find(run.record, name)
        if remote_job and remote_job.changed_since(ignored_at_start(run)):
            self._client.cancel(remote_job).close()
            remote_job = None
        while True:
            ticket = Ticket(remote_jobs.new_key(run), None, run.request.sandbox.access, self._fleet.heartbeat_seconds)
            remote_job = remote_job or self._transfer.prepare(
                run,
                name,
                Path(check.cwd),
                ticket,
                Payload(check.command, check_access=run.request.sandbox.access, junit=check.junit),
                None,
            )
            remote_job, reply = self._transfer.collect(
                run, remote_job, log, lambda machine: run.log(f"running {check.command} on {machine}")
            )
            unseen = remote_job.changed_since(ignored_at_start(run)) if Path(remote_job.top) == run.root else []
            self._transfer.close(run, remote_job, reply)
            if reply and reply.check:
                if unseen:
                    run.notice(f"a check on {reply.machine} did not see what changed here meanwhile: {some_of(unseen)}")
                    self.ctx.tree.is_unproven = True
                result = dataclasses.replace(reply.check, log_path=str(log), machine=reply.machine)
                Path(result.tests_path).write_text(reply.tests, encoding="utf-8")
                return result
            remote_job = None

    def _prepare_job(self, run: Run, request: JobRequest, candidate: Candidate) -> RemoteJob:
        job, session = new_job(run, self._available, request, candidate), request.session_on(candidate.lane)
        ticket = self._ticket(run, job, session)
        schema = json.dumps(request.schema) if request.schema else None
        brief = JobSpec(job.role, candidate, job.access, request.prompt, session, request.follow_up, schema)
        remote_job = self._transfer.prepare(run, request.step, request.cwd, ticket, Payload(None, brief), job.id)
        run.store.save_job(dataclasses.replace(job, session=None))
        run.log(f"job {job.id} goes to the fleet, as {job.role} on {job.lane}")
        return remote_job

    def _ticket(self, run: Run, job: Job, session: str | None) -> Ticket:
        holder = next((held.machine for held in run.store.jobs_in_session(session)), None) if session else None
        avoid, heartbeat = list(self._available.avoided(job.lane)), self._fleet.heartbeat_seconds
        if holder and run.request.continues:
            self._available.require_holder(holder, job.lane)
            return Ticket(remote_jobs.new_key(run), job.lane, job.access, heartbeat, holder, needs_holder=True)
        return Ticket(
            remote_jobs.new_key(run), job.lane, job.access, heartbeat, None if holder in avoid else holder, avoid
        )

    def _collect_job(self, run: Run, remote_job: RemoteJob) -> Job:
        job = run.store.job(str(remote_job.job))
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
            remote_job, reply = self._transfer.collect(run, remote_job, job.answer_path, on_move)
        except TfxError as error:
            save(dataclasses.replace(waiting, outcome="stalled", error=Problem(error.message, error.fix)))
            raise
        if reply and reply.machine != waiting.machine:
            on_move(reply.machine)
        holder = remote_job.ticket.holder
        if reply and holder and holder != reply.machine:
            run.notice(f"{holder} has the conversation but was not free, so {reply.machine} began a new one")
        save(ended := _ended(waiting, reply))
        self._transfer.close(run, remote_job, reply)
        return ended


def _ended(job: Job, reply: Reply | None) -> Job:
    if reply and reply.job:
        error = reply.job.error and Problem(f"on {reply.machine}, {reply.job.error.message}", reply.job.error.fix)
        reported = {name: getattr(reply.job, name) for name in _FIELDS_FROM_WORKER}
        # A short job may be over before it is first seen.
        return dataclasses.replace(
            job, error=error, started=min(job.started, time.time() - reply.job.seconds), **reported
        )
    if reply and reply.problem:
        return dataclasses.replace(job, outcome="crashed", error=reply.problem)
    error = Problem(f"{job.lane}: was cancelled in the fleet", f"`tfx resume {job.run_id}` sends it again")
    return dataclasses.replace(job, outcome="cancelled", error=error)


class PrivateFiles:
    """Keeps the files that git ignored when the run began on this machine, even if a worker rewrites .gitignore."""

    def __init__(self, run: Run) -> None:
        self._run = run
        note_start(run)
        self._names = frozenset(ignored_at_start(run))
        self._folders = tuple(name for name in self._names if name.endswith("/"))

    def require_hidden(self) -> None:
        untracked = commits.untracked(self._run.root)
        if exposed := [name for name in untracked if name in self._names or name.startswith(self._folders)]:
            fix = f"ignore it again, or `git add` it to allow sending it; then run `tfx resume {self._run.id}`"
            raise TfxError(f"git no longer ignores {some_of(exposed)}, so nothing more is sent to the fleet", fix=fix)


class Transfer:
    """Packs a working tree for the fleet, and applies the changes that come back."""

    def __init__(self, client: FleetClient, private: PrivateFiles) -> None:
        self._client, self._private = client, private

    def prepare(self, run: Run, step: str, cwd: Path, ticket: Ticket, payload: Payload, job: str | None) -> RemoteJob:
        assert run.request.fleet
        self._private.require_hidden()
        top = find_root(cwd)
        payload = dataclasses.replace(
            payload,
            folder=cwd.resolve().relative_to(top).as_posix(),
            setup=None if ticket.access == "read" else run.request.fleet.setup,
            index=run.env.get("TFX_WORKER_INDEX"),
        )
        return remote_jobs.create(run, step, top, ticket, payload, job, ignored_at_start(run))

    def collect(
        self, run: Run, remote_job: RemoteJob, output: Path, on_move: Callable[[str], None]
    ) -> tuple[RemoteJob, Reply | None]:
        """Wait for the reply, and apply its changes to the working tree. Calling this twice is harmless."""
        remote_job = self._client.follow(run, remote_job, on_move)
        if remote_job.reply is None:
            return remote_job, None
        refs = remote_job.refs
        reply = decode(Reply, refs.read(remote_job.reply, "reply").decode())
        (_setup_log(run, remote_job) if reply.problem else output).write_bytes(refs.read(remote_job.reply, "output"))
        for line in refs.read(remote_job.reply, "log").decode(errors="replace").splitlines():
            run.log(f"on {reply.machine}: {line.partition(' ')[2]}")
        for notice in reply.notices:
            run.notice(f"on {reply.machine}: {notice}")
        if remote_job.ticket.access != "read" and refs.code(remote_job.reply) != refs.code(remote_job.order):
            remote_job = remote_job.with_work(run, ignored_at_start(run))
            if Path(remote_job.top) == run.root:
                require_same_branch(run, f"tfx resume {run.id}")
            if conflicts := remote_job.base_ref.land(work := str(remote_job.work)).conflicts:
                message = f"the work of {reply.machine} conflicts with your {some_of(conflicts)}"
                fix = f"move yours aside, then `tfx resume {run.id}`; `git show {work[:12]}` shows the work"
                raise NotDone("conflict", message, fix=fix)
        return remote_job, reply

    def close(self, run: Run, remote_job: RemoteJob, reply: Reply | None) -> None:
        """Delete the job's record and refs. Raises if the run was cancelled or the machine could not start the job."""
        remote_job.close()
        run.stop_if_cancelled()
        if reply and reply.problem:
            log = _setup_log(run, remote_job)
            read = f"the setup's output is in {log}; " if log.stat().st_size else ""
            fix = f"{read}{reply.problem.fix}, then `tfx resume {run.id}`"
            raise TfxError(f"on {reply.machine}, {reply.problem.message}", fix=fix)


def _setup_log(run: Run, remote_job: RemoteJob) -> Path:
    return run.record.folder / f"setup-{remote_job.ticket.key}.log"
