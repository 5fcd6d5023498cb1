"""The one workflow: have an errand attempted until a machine answers. Temporal does the queueing and the watching."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, CancelledError, RetryState

from tfx_plugin.fleet.messages import ACTIVITY, WORKFLOW, Ticket, machine_queue

_FAULTS = 3
_AGAIN = timedelta(seconds=1)
_HOLDERS_TURN = timedelta(seconds=10)
# Temporal demands an end. The worker's own limits come long before it.
_LONGEST = timedelta(days=30)


@workflow.defn(name=WORKFLOW, sandboxed=False)
class ErrandWorkflow:
    @workflow.run
    async def run(self, ticket: Ticket) -> str:
        """The name of the accepted attempt."""
        *turns, last = [ticket.holder] * bool(ticket.holder) + [None] * _FAULTS
        for machine in turns:
            try:
                return await _attempt(ticket, machine)
            except ActivityError as error:
                if isinstance(error.cause, CancelledError) or error.retry_state == RetryState.CANCEL_REQUESTED:
                    raise
        return await _attempt(ticket, last)


async def _attempt(ticket: Ticket, machine: str | None) -> str:
    """Without a machine, a missed heartbeat or a worker that declines only puts it back in the queue."""
    attempt: str = await workflow.execute_activity(
        ACTIVITY,
        ticket,
        task_queue=machine_queue(machine) if machine else ticket.queue,
        schedule_to_start_timeout=_HOLDERS_TURN if machine else None,
        start_to_close_timeout=_LONGEST,
        heartbeat_timeout=timedelta(seconds=ticket.heartbeat_seconds),
        retry_policy=RetryPolicy(initial_interval=_AGAIN, backoff_coefficient=1, maximum_attempts=1 if machine else 0),
        cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
    )
    return attempt
