"""Talking to Temporal: the connection, the one workflow, and the calls that start, watch and stop it.

Temporal's client starts threads, so a process that may still fork must go through `runs.fleet_query` instead.
"""

import asyncio
import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from temporalio import workflow
from temporalio.api.enums.v1 import PendingActivityState, TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError, WorkflowHandle
from temporalio.common import RetryPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import (
    ActivityError,
    ApplicationError,
    CancelledError,
    RetryState,
    WorkflowAlreadyStartedError,
)
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from tfx_plugin.config.settings import FleetSettings
from tfx_plugin.fleet.messages import ACTIVITY, VERSION, WORKFLOW, Ticket, WorkerInfo, machine_queue
from tfx_plugin.runs.records import decode
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.text import one_line

API_KEY = "TEMPORAL_API_KEY"
TIMEOUT = timedelta(seconds=5)

_MAX_FAILURES = 3
_RETRY_INTERVAL = timedelta(seconds=1)
_WAIT_FOR_HOLDER = timedelta(seconds=10)
# Temporal requires a timeout. The worker's own limits apply long before this one.
_ATTEMPT_TIMEOUT = timedelta(days=30)

TICK_SECONDS = 1


class Unreachable(TfxError):
    """Temporal did not answer, or refused the request."""


@contextlib.contextmanager
def explained_errors(fleet: FleetSettings) -> Iterator[None]:
    """Turn the client's errors into `Unreachable`, with a fix."""
    try:
        yield
    except (RPCError, RuntimeError, TimeoutError, ValueError) as error:
        is_down = isinstance(error, RPCError) and error.status == RPCStatusCode.UNAVAILABLE
        if fleet.is_local and (is_down or "ConnectionRefused" in str(error)):
            message, fix = f"no Temporal server answers at {fleet.address}", "start one with `tfx fleet up`"
        elif _is_refusal(error):
            message = f"Temporal at {fleet.address} refused access"
            fix = f"set {API_KEY} to a key for the namespace {fleet.namespace}; it is sent only with TLS"
        else:
            message = f"Temporal at {fleet.address} cannot be used: {one_line(str(error), 200) or 'no answer'}"
            fix = f"check address, namespace and tls under [fleet] in your config.toml, and {API_KEY}"
        raise Unreachable(message, fix=fix) from None


async def connect(fleet: FleetSettings, identity: str = "tfx") -> Client:
    connecting = Client.connect(
        fleet.address, namespace=fleet.namespace, api_key=_api_key(fleet), tls=_tls(fleet), identity=identity
    )
    with explained_errors(fleet):
        return await asyncio.wait_for(connecting, 3 * TIMEOUT.seconds)


async def list_workers(client: Client) -> list[WorkerInfo]:
    """The workers that are online. Each polls for workflow tasks even when all its slots are busy."""
    request = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=VERSION),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
    )
    pollers = (await client.workflow_service.describe_task_queue(request, retry=True, timeout=TIMEOUT)).pollers
    latest_last = sorted(pollers, key=lambda poller: poller.last_access_time.ToNanoseconds())
    by_machine = {worker.machine: worker for worker in (decode(WorkerInfo, poller.identity) for poller in latest_last)}
    return [by_machine[name] for name in sorted(by_machine)]


def query_workers(fleet: FleetSettings) -> list[WorkerInfo]:
    """`list_workers`, for a caller that has no connection and no event loop."""

    async def ask() -> list[WorkerInfo]:
        return await list_workers(await connect(fleet))

    with explained_errors(fleet):
        return asyncio.run(ask())


def _is_refusal(error: Exception) -> bool:
    if isinstance(error, RPCError):
        return error.status in (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED)
    return "code: Unauthenticated" in str(error) or "code: PermissionDenied" in str(error)


def _api_key(fleet: FleetSettings) -> str | None:
    """The key is sent only over TLS, so that a cluster's key never reaches whatever listens on a local port."""
    key = os.environ.get(API_KEY, "").strip()  # The client silently drops a key that ends in a line break.
    return key if key and _tls(fleet) else None


def _tls(fleet: FleetSettings) -> TLSConfig | bool:
    files = (fleet.tls_ca, fleet.tls_cert, fleet.tls_key)
    if not (fleet.tls if fleet.tls is not None else any(files) or not fleet.is_local):
        return False
    try:
        authority, certificate, key = (Path(name).expanduser().read_bytes() if name else None for name in files)
    except OSError as error:
        raise Misuse(f"{error.filename} cannot be read", fix="correct it under [fleet] in your config.toml") from None
    return TLSConfig(server_root_ca_cert=authority, client_cert=certificate, client_private_key=key)


@workflow.defn(name=WORKFLOW, sandboxed=False)
class RemoteJobWorkflow:
    """Has a remote job attempted until some machine returns a result. Temporal queues and monitors the attempts."""

    @workflow.run
    async def run(self, ticket: Ticket) -> str:
        """Returns the name of the accepted attempt."""
        *turns, last = [ticket.holder] * bool(ticket.holder) + [None] * _MAX_FAILURES
        for machine in turns:
            try:
                return await _attempt(ticket, machine)
            except ActivityError as error:
                if isinstance(error.cause, CancelledError) or error.retry_state == RetryState.CANCEL_REQUESTED:
                    raise
        return await _attempt(ticket, last)


async def _attempt(ticket: Ticket, machine: str | None) -> str:
    """Unless a machine is named, a missed heartbeat or a worker that declines only puts the job back in the queue."""
    attempt: str = await workflow.execute_activity(
        ACTIVITY,
        ticket,
        task_queue=machine_queue(machine) if machine else ticket.queue,
        schedule_to_start_timeout=_WAIT_FOR_HOLDER if machine else None,
        start_to_close_timeout=_ATTEMPT_TIMEOUT,
        heartbeat_timeout=timedelta(seconds=ticket.heartbeat_seconds),
        retry_policy=RetryPolicy(
            initial_interval=_RETRY_INTERVAL, backoff_coefficient=1, maximum_attempts=1 if machine else 0
        ),
        cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
    )
    return attempt


@dataclass(frozen=True)
class WorkflowStatus:
    is_known: bool = True
    is_open: bool = False
    machine: str | None = None
    """The machine that runs the job now or, if the job ended with no accepted attempt, the last that failed."""
    attempt: str | None = None


async def start_workflow(client: Client, ticket: Ticket) -> None:
    with contextlib.suppress(WorkflowAlreadyStartedError):
        await client.start_workflow(
            WORKFLOW,
            ticket,
            id=ticket.key,
            task_queue=VERSION,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            task_timeout=timedelta(seconds=min(10, ticket.heartbeat_seconds)),
            rpc_timeout=TIMEOUT,
        )


async def workflow_status(client: Client, ticket: Ticket) -> WorkflowStatus:
    with _workflow_handle(client, ticket) as handle:
        description = await handle.describe(rpc_timeout=TIMEOUT)
        if description.status != WorkflowExecutionStatus.RUNNING:
            return await _final_status(handle)
        for pending in description.raw_description.pending_activities:
            if pending.state != PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED:
                heartbeat = await client.data_converter.decode(pending.heartbeat_details.payloads)
                return WorkflowStatus(is_open=True, machine=next(iter(heartbeat), None))
        return WorkflowStatus(is_open=True)
    return WorkflowStatus(is_known=False)


async def wait_briefly(client: Client, ticket: Ticket) -> None:
    """Wait for the workflow to end, for at most TICK_SECONDS."""
    with _workflow_handle(client, ticket) as handle, contextlib.suppress(TimeoutError, WorkflowFailureError):
        await asyncio.wait_for(handle.result(), TICK_SECONDS)


async def cancel_workflow(client: Client, ticket: Ticket) -> None:
    with _workflow_handle(client, ticket) as handle:
        await handle.cancel(rpc_timeout=TIMEOUT)


async def terminate_workflow(client: Client, ticket: Ticket) -> None:
    with _workflow_handle(client, ticket) as handle:
        await handle.terminate(rpc_timeout=TIMEOUT)


async def _final_status(handle: WorkflowHandle[object, str]) -> WorkflowStatus:
    try:
        return WorkflowStatus(attempt=await handle.result(rpc_timeout=TIMEOUT))
    except WorkflowFailureError as failure:
        cause = failure.cause.cause if isinstance(failure.cause, ActivityError) else None
        return WorkflowStatus(
            machine=cause.message if isinstance(cause, ApplicationError) and cause.non_retryable else None
        )


@contextlib.contextmanager
def _workflow_handle(client: Client, ticket: Ticket) -> Iterator[WorkflowHandle[object, str]]:
    """A handle on the workflow. The block is abandoned if Temporal does not know the workflow."""
    try:
        yield client.get_workflow_handle(ticket.key)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
