"""Jobs and checks that were sent to the fleet: their record on disk, and the client that sends and follows them."""

import asyncio
import dataclasses
import os
import shutil
import threading
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from temporalio.client import Client

from tfx_plugin.config.settings import FleetSettings
from tfx_plugin.fleet import temporal
from tfx_plugin.fleet.code import PrivateObjects
from tfx_plugin.fleet.git_remote import PAYLOAD_FILE, JobRefs
from tfx_plugin.fleet.messages import Payload, Ticket, WorkerInfo
from tfx_plugin.git import commits
from tfx_plugin.git.landing import BaseRef
from tfx_plugin.runs.records import RunRecord, encode, from_json
from tfx_plugin.runs.run import Run
from tfx_plugin.state import files
from tfx_plugin.state.errors import NoLane, TfxError
from tfx_plugin.state.text import some_of

T = TypeVar("T")

_QUIET_WAIT_SECONDS = 2
"""A longer wait for a machine is reported in the run's log."""
_CANCEL_SECONDS = 8
"""Shorter than the time that `tfx cancel` gives a supervisor to stop."""


@dataclass(frozen=True)
class RemoteJob:
    """A job or a check on the fleet. It is saved before it is sent, so that a resumed run can collect its result.

    The field names are a stored format.
    """

    path: str
    root: str
    top: str
    """The working tree that the job is for: the user's, or a worktree."""
    remote: str
    ticket: Ticket
    order: str
    """The commit that holds the request."""
    job: str | None
    was_sent: bool = False
    reply: str | None = None
    """The commit of the accepted attempt, once it has been fetched."""
    base: str | None = None
    """The commit of the tracked files that were sent. None if the request's code is in the user's repository."""
    work: str | None = None
    """The reply's changes, as a commit in the user's repository."""

    @property
    def objects(self) -> PrivateObjects:
        return PrivateObjects(Path(self.root), Path(self.path).with_name(f"objects-{self.ticket.key}"))

    @property
    def refs(self) -> JobRefs:
        if not self.objects.path.exists():
            self.objects.create()
        return JobRefs(Path(self.root), self.remote, self.ticket.key, self.objects.path)

    @property
    def base_ref(self) -> BaseRef:
        return BaseRef(Path(self.top), self.ticket.key)

    def changed_since(self, leaving: Collection[str]) -> list[str]:
        """The local files that differ from what was sent or, once there is a reply, from what came back."""
        then = self.refs.code(self.reply or self.order)
        now = self.objects.commit_with_untracked(Path(self.top), self.base_ref.catch_up(), leaving)
        return commits.outside(commits.changes(Path(self.top), then, now, self.objects.path), leaving)

    def with_work(self, run: Run, leaving: Collection[str]) -> "RemoteJob":
        """`leaving` is what git ignored when the run began."""
        if self.work or not self.reply:
            return self
        sent, work, root = self.refs.code(self.order), self.refs.code(self.reply), Path(self.root)
        if self.base is None and commits.resolve(root, work):
            # An earlier release fetched it, and may have landed it.
            return dataclasses.replace(self, work=work)
        changes = commits.changes(root, sent, work, self.objects.path)
        new = {name for name, change in changes.items() if change.old.mode == commits.ABSENT}
        if private := new.difference(commits.outside(new, leaving)):
            folder = run.record.folder / f"ignored-{self.ticket.key}"
            self.objects.check_out(work, private, folder)
            run.notice(
                f"git ignored {some_of(sorted(private), 3)} at the start, so it has not landed; it is in {folder}"
            )
        home = self.objects.bring_home(self.base or sent, sent, work, changes.keys() - private)
        return dataclasses.replace(self, work=home).saved()

    def saved(self) -> "RemoteJob":
        files.write_record(self.path, 1, dataclasses.asdict(self))
        return self

    def marked_sent(self) -> "RemoteJob":
        return dataclasses.replace(self, was_sent=True).saved()

    def with_reply(self, attempt: str) -> "RemoteJob":
        return dataclasses.replace(self, reply=self.refs.fetch(attempt)).saved()

    def close(self) -> None:
        files.discard(self.path)
        self.refs.clear_local()
        shutil.rmtree(self.objects.path, ignore_errors=True)
        BaseRef(Path(self.root), self.ticket.key).forget()  # Its worktree may be gone.


def new_key(run: Run) -> str:
    """The id of the workflow and of the refs. A run id alone is unique only on one machine."""
    return f"{run.id}-{os.urandom(5).hex()}"


def create(
    run: Run, step: str, top: Path, ticket: Ticket, payload: Payload, job: str | None, leaving: Collection[str]
) -> RemoteJob:
    assert run.request.fleet
    base, path = BaseRef(top, ticket.key).catch_up(), str(_path(run.record, step))
    draft = RemoteJob(path, str(run.root), str(top), run.request.fleet.remote, ticket, "", job, base=base)
    refs = draft.refs
    code = draft.objects.commit_with_untracked(top, base, leaving)
    return dataclasses.replace(draft, order=refs.pack(code, {PAYLOAD_FILE: encode(payload).encode()})).saved()


def find(record: RunRecord, step: str) -> RemoteJob | None:
    return _read(_path(record, step))


def outstanding(record: RunRecord) -> list[RemoteJob]:
    return [remote_job for path in record.remote_job_files if (remote_job := _read(path))]


def _read(path: Path) -> RemoteJob | None:
    return from_json(RemoteJob, fields) if (fields := files.read_json(str(path))) else None


def _path(record: RunRecord, step: str) -> Path:
    return record.folder / f"errand-{step}.json"


class FleetClient:
    """Sends remote jobs, follows them through Temporal and fetches their replies. Safe to share between threads."""

    def __init__(self, fleet: FleetSettings) -> None:
        self._fleet = fleet
        self._temporal: Client | None = None
        # One push at a time, or each member of a team would upload the same history.
        self._pushing = threading.Lock()

    def workers(self) -> list[WorkerInfo]:
        return self._call(temporal.list_workers)

    def follow(self, run: Run, remote_job: RemoteJob, on_move: Callable[[str], None]) -> RemoteJob:
        """Wait until the job ends or the run is cancelled. The result has no `reply` if no machine returned one."""
        ticket = remote_job.ticket
        last_contact = last_taken = time.monotonic()
        machine = logged = None
        while not remote_job.reply:
            if run.is_cancelled():
                return self.cancel(remote_job)
            message = None
            try:
                status = self._call(temporal.workflow_status, ticket)
                if status.is_known and not status.is_open:
                    return self._finish(run, remote_job, status)
                # Temporal forgets a workflow some time after its end; the remote still has the answer.
                if not status.is_known and remote_job.was_sent and remote_job.refs.attempts():
                    return self._fetch_reply(remote_job, None)
                if not status.is_known:
                    remote_job = self._send(remote_job)
                    last_taken = time.monotonic()
                elif status.machine:
                    last_taken = time.monotonic()
                    if status.machine != machine:
                        on_move(machine := status.machine)
                elif time.monotonic() - last_taken > _QUIET_WAIT_SECONDS:
                    message = f"waiting for a free slot on {self._eligible_machines(ticket)}"
                self._call(temporal.wait_briefly, ticket)
                last_contact = time.monotonic()
            except (temporal.Unreachable, NoLane) as error:
                if time.monotonic() - last_contact > self._fleet.patience_seconds:
                    fix = (
                        f"{error.fix}; `tfx resume {run.id}` then continues the job, and `tfx cancel {run.id}` stops it"
                    )
                    raise TfxError(error.message, fix=fix) from None
                message = f"{error.message}; waiting up to {self._fleet.patience_seconds:g} s"
                time.sleep(temporal.TICK_SECONDS)
            if message and message != logged:
                run.log(message)
            logged = message
        remote_job.refs.clear_remote()
        return remote_job

    def cancel(self, remote_job: RemoteJob) -> RemoteJob:
        """Cancel the job, and fetch whatever its machine returns."""
        ticket, deadline = remote_job.ticket, time.monotonic() + _CANCEL_SECONDS
        self._call(temporal.cancel_workflow, ticket)
        while (
            (status := self._call(temporal.workflow_status, ticket)).is_open
            and status.machine
            and time.monotonic() < deadline
        ):
            self._call(temporal.wait_briefly, ticket)
        if status.is_open:
            # A cancel needs a worker to carry it out. An unreachable machine stops at its next heartbeat.
            self._call(temporal.terminate_workflow, ticket)
        return self._fetch_reply(remote_job, status.attempt)

    def _finish(self, run: Run, remote_job: RemoteJob, status: temporal.WorkflowStatus) -> RemoteJob:
        remote_job = self._fetch_reply(remote_job, status.attempt)
        if status.machine and not remote_job.reply:
            remote_job.close()
            fix = f"check that worker's output, and that it uses the same git remote; then run `tfx resume {run.id}`"
            raise TfxError(f"{status.machine} could not fetch the job or push its result", fix=fix)
        return remote_job

    def _fetch_reply(self, remote_job: RemoteJob, accepted: str | None) -> RemoteJob:
        if not remote_job.reply and (attempt := accepted or next(reversed(remote_job.refs.attempts()), None)):
            remote_job = remote_job.with_reply(attempt)
        remote_job.refs.clear_remote()
        return remote_job

    def _eligible_machines(self, ticket: Ticket) -> str:
        if machines := [worker.machine for worker in self.workers() if worker.takes(ticket)]:
            return ", ".join(machines)
        if ticket.needs_holder:
            raise NoLane(f"{ticket.holder} has the conversation but is offline", fix="start `tfx fleet worker` there")
        raise NoLane(f"no worker is left for {ticket.lane or 'the check'}", fix="start one with `tfx fleet worker`")

    def _send(self, remote_job: RemoteJob) -> RemoteJob:
        remote_job = remote_job.marked_sent()
        with self._pushing:
            remote_job.refs.push_request(remote_job.order)
        self._call(temporal.start_workflow, remote_job.ticket)
        return remote_job

    def _call(self, function: Callable[..., Awaitable[T]], *arguments: Ticket) -> T:
        async def call() -> T:
            self._temporal = self._temporal or await temporal.connect(self._fleet)
            return await function(self._temporal, *arguments)

        with temporal.explained_errors(self._fleet):
            return asyncio.run(call())
