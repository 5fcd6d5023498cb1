"""`tfx fleet worker`: taking jobs and checks from Temporal, and running each in a fresh worktree."""

import asyncio
import contextlib
import dataclasses
import hashlib
import json
import logging
import os
import re
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

from filelock import FileLock, Timeout
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from tfx_plugin.config.settings import FleetSettings, SandboxSettings
from tfx_plugin.fleet import messages, temporal
from tfx_plugin.fleet.git_remote import PAYLOAD_FILE, REQUEST_REF, JobRefs
from tfx_plugin.fleet.messages import JobSpec, Payload, Reply, SignIn, Ticket, WorkerInfo
from tfx_plugin.git.command import git
from tfx_plugin.routing.roles import Candidate
from tfx_plugin.runs import lookup, supervisor, worktrees
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.runs.job import Conversation, JobRequest, close_unfinished_jobs, run_job
from tfx_plugin.runs.process import run_check
from tfx_plugin.runs.records import FLEET_ATTEMPT, Check, Problem, Request, WorktreeSettings, decode, encode
from tfx_plugin.runs.run import Cancelled, NotDone, Run, cancel_request
from tfx_plugin.runs.store import Store
from tfx_plugin.state import paths, watchlist
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.text import some_of

_HEARTBEAT = timedelta(seconds=0.5)

_STEP = "attempt"
_MOVED_NOTE = "The work has moved: it is now in your current folder, and the folder that you worked in before is gone."


def sign_ins(available: AvailableLanes) -> list[SignIn]:
    """The lanes that are usable and signed in on this machine."""
    lanes = (Candidate(name, lane.profile, "", None) for name, lane in available.settings.lanes.items())
    allowed = (lane for lane in lanes if available.lasting_obstacle(lane.lane, named=False) is None)
    return [SignIn(lane.lane, billing) for lane in allowed if (billing := available.billing(lane)) != "unknown"]


def serve(
    fleet: FleetSettings,
    remote: str,
    info: WorkerInfo,
    available: AvailableLanes,
    report: Callable[[str], None],
    *,
    tied: bool,
) -> None:
    """Take jobs until a signal arrives or, if `tied`, until standard input ends."""
    logging.getLogger("temporalio.activity").setLevel(logging.ERROR)  # It would repeat each error, with a traceback.
    folder = Path(paths.private_state_dir("fleet"))
    try:
        lock = FileLock(folder / f"worker-{info.machine}.lock").acquire(blocking=False)
    except Timeout:
        raise Misuse(
            f"a worker named {info.machine} is already running here", fix="stop it, or pass another --name"
        ) from None
    with lock, ThreadPoolExecutor(info.slots) as slots:
        repository = folder / f"{info.machine}-{hashlib.sha256(os.fsencode(remote)).hexdigest()[:12]}.git"
        git(folder, "init", "--quiet", "--bare", "--template=", str(repository))
        _clean_up_lost_runs(repository)
        asyncio.run(_Machine(remote, info, available, repository, slots, report).serve(fleet, tied))


class Attempt:
    """One attempt at a remote job. It is an ordinary run on this machine, in a fresh worktree."""

    def __init__(self, ticket: Ticket, name: str, refs: JobRefs, info: WorkerInfo, available: AvailableLanes) -> None:
        self._ticket, self._name, self._refs, self._info, self._available = ticket, name, refs, info, available
        self._run: Run | None = None
        self.is_wanted = True
        """False once the job has gone to another worker. This attempt then sends no reply."""

    def stop(self) -> None:
        """Called from another thread, repeatedly, until `execute` has returned."""
        if self._run:
            cancel_request(self._run.record).touch()

    def execute(self) -> None:
        refs = self._refs
        request_commit = refs.fetch(REQUEST_REF)
        # Kept, so that the next fetch brings only what is new. Another thread may hold the ref, which does as well.
        git(refs.root, "update-ref", "refs/latest", request_commit, ok=(0, 128))
        refs.clear_local()
        payload = decode(Payload, refs.read(request_commit, PAYLOAD_FILE).decode())
        lane = payload.brief and payload.brief.candidate.lane
        # Anyone who reaches Temporal can write a ticket, so only the payload from git is trusted.
        if (lane, payload.access) != (self._ticket.lane, self._ticket.access):
            raise TfxError(
                "the job in Temporal does not match the one in git", fix="check who else can reach this server"
            )
        title = f"{'job' if lane else 'check'} {refs.key} of the fleet"
        role = payload.brief.role if payload.brief else ""
        request = Request(
            FLEET_ATTEMPT,
            title,
            str(refs.root),
            role,
            payload.access,
            sandbox=SandboxSettings("write" if payload.access == "read" else payload.access),
            worktrees=WorktreeSettings(setup=payload.setup),
        )
        with supervisor.new_run(request, refs.root) as record, Store() as store:
            self._run = run = Run(store, record)
            run.env = {"TFX_WORKER_INDEX": payload.index} if payload.index else {}
            try:
                reply, output = self._work(run, payload, refs.code(request_commit))
                message = self._pack(run, reply, output, refs.code(request_commit))
                if self.is_wanted:
                    refs.push_reply(request_commit, self._name, message)
                run.finish("cancelled" if run.is_cancelled() else "done" if reply.succeeded else "failed")
            finally:
                if run.record.is_live:
                    close_unfinished_jobs(run)
                    run.finish("failed", Problem("the result could not be sent", "see what `tfx fleet worker` printed"))
                watchlist.drop(run.id)

    def _work(self, run: Run, payload: Payload, code: str) -> tuple[Reply, Path]:
        """Returns the reply, and the file that holds the answer or the output of the check or of a failed setup."""
        reply, output = Reply(self._info.machine), run.record.folder / f"setup-{_STEP}.log"
        limits = self._available.settings.limits
        try:
            worktree = worktrees.open_worktree(run, _STEP, code, limits)
            cwd = worktrees.inside(worktree, str(run.root / payload.folder))
            if payload.brief:
                with contextlib.suppress(Cancelled):
                    run_job(run, self._available, self._job_request(payload.brief, cwd), payload.brief.candidate)
                for job in run.store.jobs(run.id):
                    reply, output = dataclasses.replace(reply, job=job), job.answer_path
            else:
                check = run_check(run, "check", Check(str(payload.check), str(cwd), junit=payload.junit), limits)
                reply, output = (
                    dataclasses.replace(reply, check=check, tests=Path(check.tests_path).read_text(encoding="utf-8")),
                    Path(check.log_path),
                )
        except Cancelled:
            pass
        except NotDone as setup:
            reply = dataclasses.replace(reply, problem=Problem(setup.message, "fix the setup on that machine"))
        except TfxError as error:
            reply = dataclasses.replace(reply, problem=Problem(error.message, error.fix))
        return reply, output

    def _pack(self, run: Run, reply: Reply, output: Path, code: str) -> str:
        work = _commit_and_remove_worktree(run, code)
        files = {
            "reply": encode(dataclasses.replace(reply, notices=run.record.notices)).encode(),
            "output": output.read_bytes() if output.exists() else b"",
            "log": run.record.log_path.read_bytes(),
        }
        return self._refs.pack(work, files)

    def _job_request(self, brief: JobSpec, cwd: Path) -> JobRequest:
        session = brief.session if self._ticket.holder == self._info.machine else None
        schema = json.loads(brief.schema) if brief.schema else None
        return JobRequest(
            _STEP, brief.role, brief.prompt, cwd, brief.access, schema=schema,
            follows=Conversation(brief.candidate.lane, session), follow_up=f"{brief.follow_up}\n\n{_MOVED_NOTE}",
        )  # fmt: skip


class _Machine:
    def __init__(
        self,
        remote: str,
        info: WorkerInfo,
        available: AvailableLanes,
        root: Path,
        slots: ThreadPoolExecutor,
        report: Callable[[str], None],
    ) -> None:
        self._remote, self._info, self._available, self._root = remote, info, available, root
        self._slots, self._report, self._busy = slots, report, 0

    async def serve(self, fleet: FleetSettings, tied: bool) -> None:
        info, stopping = self._info, _stop_request(tied)
        client = await temporal.connect(fleet, encode(info))
        os.environ.pop(temporal.API_KEY, None)  # Or every job and check would inherit it.
        with temporal.explained_errors(fleet):
            await temporal.list_workers(client)
        lanes = [sign_in.lane for sign_in in info.sign_ins]
        queues = [*map(messages.lane_queue, [None, *lanes]), messages.machine_queue(info.machine)]
        # No cache and few polls: whatever Temporal hands to a machine that has frozen must first time out.
        one_poll = PollerBehaviorSimpleMaximum(1)
        workers = [
            Worker(
                client,
                task_queue=messages.VERSION,
                workflows=[temporal.RemoteJobWorkflow],
                max_cached_workflows=0,
                workflow_task_poller_behavior=one_poll,
            ),
            *(
                Worker(
                    client,
                    task_queue=queue,
                    activities=[self.attempt],
                    max_concurrent_activities=info.slots,
                    activity_task_poller_behavior=one_poll,
                    max_heartbeat_throttle_interval=2 * _HEARTBEAT,
                )
                for queue in queues
            ),
        ]
        running = asyncio.gather(*(worker.run() for worker in workers))
        self._report(
            f"{info.machine} takes checks and jobs for {', '.join(lanes) or 'no lane'}, {info.slots} at a time"
        )
        self._report("whoever can push to the fleet's remote can run commands here, within this worker's --access")
        with temporal.explained_errors(fleet):
            running.add_done_callback(lambda _: stopping.set())
            await stopping.wait()
            await asyncio.gather(running, *(worker.shutdown() for worker in workers))

    @activity.defn(name=messages.ACTIVITY)
    async def attempt(self, ticket: Ticket) -> str:
        machine, task = self._info.machine, activity.info()
        # Temporal counts slots for each queue, and a machine has several queues.
        if self._busy >= self._info.slots or not self._info.takes(ticket):
            raise _declined()
        name = f"{task.activity_id}-{task.attempt:06}"
        self._busy += 1
        try:
            if not re.fullmatch(r"[a-z0-9-]+", ticket.key + name):
                raise ValueError("the job's key is not one that triflux makes")
            self._report(f"{ticket.key}: {ticket.lane or 'a check'} starts")
            attempt = Attempt(ticket, name, JobRefs(self._root, self._remote, ticket.key), self._info, self._available)
            await self._run_with_heartbeats(attempt)
        except Exception as error:
            # The error's text may quote a file, so it stays on this machine.
            self._report(f"{ticket.key}: failed: {error}")
            raise ApplicationError(machine, type=messages.FAILED, non_retryable=True) from None
        finally:
            self._busy -= 1
        self._report(f"{ticket.key}: {'answered' if attempt.is_wanted else 'given up'}")
        if not attempt.is_wanted:
            raise _declined()
        return name

    async def _run_with_heartbeats(self, attempt: Attempt) -> None:
        execution = asyncio.get_running_loop().run_in_executor(self._slots, attempt.execute)
        while not execution.done():
            activity.heartbeat(self._info.machine)
            if why := activity.cancellation_details():
                # A cancelled job still returns what it has changed.
                attempt.is_wanted = why.cancel_requested
                attempt.stop()
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([execution], timeout=_HEARTBEAT.total_seconds())
        execution.result()


def _declined() -> ApplicationError:
    return ApplicationError(messages.DECLINED, type=messages.DECLINED, category=ApplicationErrorCategory.BENIGN)


def _stop_request(tied: bool) -> asyncio.Event:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()

    def stop(*_: object) -> None:
        loop.call_soon_threadsafe(stopping.set)

    def stop_at_end_of_input() -> None:
        while os.read(sys.stdin.fileno(), 1024):
            pass
        stop()

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), stop)
    if tied:
        threading.Thread(target=stop_at_end_of_input, daemon=True).start()
    return stopping


def _clean_up_lost_runs(repository: Path) -> None:
    """Clean up after a worker that was killed on this machine. Its jobs have already gone to other workers."""
    with Store() as store:
        for record in store.live(repository):
            if not (run := Run(store, lookup.current(store, record))).record.is_live:
                for branch in run.record.branches:
                    worktrees.remove_worktree(run, worktrees.worktree_of(run, branch))
                watchlist.drop(run.id)


def _commit_and_remove_worktree(run: Run, code: str) -> str:
    """Commit what is in the worktree, remove the worktree, and return the commit."""
    for branch in run.record.branches:
        worktree = worktrees.worktree_of(run, branch)
        if worktree.is_ready and run.request.access != "read":
            code = worktree.commit(run.record.title)
        if left := worktree.uncommitted():
            run.notice(f"could not commit {some_of(left)}; look in {worktree.path}")
        else:
            worktrees.remove_worktree(run, worktree)
    return code
