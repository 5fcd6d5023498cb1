"""What a submitter asks of Temporal about one errand's workflow."""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError, WorkflowHandle
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import ActivityError, ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from tfx_plugin.fleet.link import TIMEOUT
from tfx_plugin.fleet.messages import VERSION, WORKFLOW, Ticket

TICK_SECONDS = 1


@dataclass(frozen=True)
class Sighting:
    is_known: bool = True
    is_open: bool = False
    machine: str | None = None
    """Where it runs now or, once it has ended without an attempt, where it last failed."""
    attempt: str | None = None


async def start(client: Client, ticket: Ticket) -> None:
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


async def look(client: Client, ticket: Ticket) -> Sighting:
    with _unless_gone(client, ticket) as workflow:
        description = await workflow.describe(rpc_timeout=TIMEOUT)
        if description.status != WorkflowExecutionStatus.RUNNING:
            return await _ending(workflow)
        for pending in description.raw_description.pending_activities:
            if pending.state != PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED:
                beat = await client.data_converter.decode(pending.heartbeat_details.payloads)
                return Sighting(is_open=True, machine=next(iter(beat), None))
        return Sighting(is_open=True)
    return Sighting(is_known=False)


async def linger(client: Client, ticket: Ticket) -> None:
    """For one tick, or until it ends."""
    with _unless_gone(client, ticket) as workflow, contextlib.suppress(TimeoutError, WorkflowFailureError):
        await asyncio.wait_for(workflow.result(), TICK_SECONDS)


async def cancel(client: Client, ticket: Ticket) -> None:
    with _unless_gone(client, ticket) as workflow:
        await workflow.cancel(rpc_timeout=TIMEOUT)


async def terminate(client: Client, ticket: Ticket) -> None:
    with _unless_gone(client, ticket) as workflow:
        await workflow.terminate(rpc_timeout=TIMEOUT)


async def _ending(workflow: WorkflowHandle[object, str]) -> Sighting:
    try:
        return Sighting(attempt=await workflow.result(rpc_timeout=TIMEOUT))
    except WorkflowFailureError as failure:
        fault = failure.cause.cause if isinstance(failure.cause, ActivityError) else None
        return Sighting(machine=fault.message if isinstance(fault, ApplicationError) and fault.non_retryable else None)


@contextlib.contextmanager
def _unless_gone(client: Client, ticket: Ticket) -> Iterator[WorkflowHandle[object, str]]:
    try:
        yield client.get_workflow_handle(ticket.key)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
