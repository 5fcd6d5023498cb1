"""Sending an errand, following it through Temporal, and bringing its answer home or calling it back."""

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import ActivityError, ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from tfx_plugin.config.settings import FleetSettings
from tfx_plugin.fleet import link
from tfx_plugin.fleet.errands import Errand
from tfx_plugin.fleet.messages import VERSION, WORKFLOW, Offer, Ticket
from tfx_plugin.runs.run import Run
from tfx_plugin.state.errors import NoLane, TfxError

T = TypeVar("T")

_USUAL_SECONDS = 2
"""A longer wait for a machine is worth a word."""
_RECALL_SECONDS = 8
"""Less than `tfx cancel` gives a supervisor."""


@dataclass(frozen=True)
class _Sighting:
    is_known: bool = True
    is_open: bool = False
    machine: str | None = None
    """Where it runs now or, once it has ended without an attempt, where it last failed."""
    attempt: str | None = None


class Courier:
    """Safe to share between threads."""

    def __init__(self, fleet: FleetSettings) -> None:
        self._fleet = fleet
        self._client: Client | None = None
        # One push at a time, or each member of a team would upload the same history.
        self._pushing = threading.Lock()

    def offers(self) -> list[Offer]:
        return self._ask(link.offers)

    def follow(self, run: Run, errand: Errand, on_move: Callable[[str], None]) -> Errand:
        """Until it has ended, or the run is cancelled. It has no reply if no machine has answered."""
        began = last_well = last_taken = time.monotonic()
        machine = said = None
        while not errand.reply:
            if run.is_cancelled():
                return self.recall(errand)
            news = None
            try:
                seen = self._look(errand.ticket)
                if seen.is_known and not seen.is_open:
                    return self._conclude(run, errand, seen)
                # Temporal forgets a workflow some time after its end; the remote still has the answer.
                if not seen.is_known and errand.depot.attempts():
                    return self._bring_home(errand, None)
                if not seen.is_known:
                    self._send(errand)
                    last_taken = time.monotonic()
                elif seen.machine:
                    last_taken = time.monotonic()
                    if seen.machine != machine:
                        on_move(machine := seen.machine)
                elif time.monotonic() - last_taken > _USUAL_SECONDS:
                    news = f"waiting for a free slot on {self._takers(errand.ticket)}"
                last_well = time.monotonic()
            except (link.Unreachable, NoLane) as trouble:
                if time.monotonic() - last_well > self._fleet.patience_seconds:
                    fix = f"{trouble.fix}; `tfx resume {run.id}` then goes on, and `tfx cancel {run.id}` withdraws it"
                    raise TfxError(trouble.message, fix=fix) from None
                news = f"{trouble.message}; waiting up to {self._fleet.patience_seconds:g} s"
            if news and news != said:
                run.log(news)
            said = news
            time.sleep(0.2 if time.monotonic() - began < 10 else 1)
        errand.depot.clear_remote()
        return errand

    def recall(self, errand: Errand) -> Errand:
        """Stop it, and take whatever its machine hands in."""
        key, deadline = errand.ticket.key, time.monotonic() + _RECALL_SECONDS
        if (seen := self._look(errand.ticket)).is_open:
            self._ask(lambda client: _unless_gone(client.get_workflow_handle(key).cancel(rpc_timeout=link.TIMEOUT)))
        while seen.is_open and seen.machine and time.monotonic() < deadline:
            time.sleep(0.1)
            seen = self._look(errand.ticket)
        if seen.is_open and (seen := self._look(errand.ticket)).is_open:
            # A cancel needs a worker to carry it out. A machine that is out of touch stops at its next heartbeat.
            self._ask(lambda client: _unless_gone(client.get_workflow_handle(key).terminate(rpc_timeout=link.TIMEOUT)))
        return self._bring_home(errand, seen.attempt)

    def _conclude(self, run: Run, errand: Errand, seen: _Sighting) -> Errand:
        errand = self._bring_home(errand, seen.attempt)
        if seen.machine and not errand.reply:
            errand.close()
            fix = f"see what `tfx fleet worker` printed there, and that it has this remote; then `tfx resume {run.id}`"
            raise TfxError(f"{seen.machine} could not fetch the work or hand it in", fix=fix)
        return errand

    def _bring_home(self, errand: Errand, accepted: str | None) -> Errand:
        if not errand.reply and (attempt := accepted or next(reversed(errand.depot.attempts()), None)):
            errand = errand.brought_home(attempt)
        errand.depot.clear_remote()
        return errand

    def _takers(self, ticket: Ticket) -> str:
        if takers := [offer.machine for offer in self.offers() if offer.takes(ticket)]:
            return ", ".join(takers)
        raise NoLane(f"no worker is left for {ticket.lane or 'the check'}", fix="start one with `tfx fleet worker`")

    def _send(self, errand: Errand) -> None:
        with self._pushing:
            errand.depot.send(errand.order)
        self._ask(lambda client: _start(client, errand.ticket))

    def _look(self, ticket: Ticket) -> _Sighting:
        return self._ask(lambda client: _unless_gone(_sight(client, ticket))) or _Sighting(is_known=False)

    def _ask(self, question: Callable[[Client], Coroutine[Any, Any, T]]) -> T:
        async def ask() -> T:
            self._client = self._client or await link.connect(self._fleet)
            return await question(self._client)

        with link.explained(self._fleet):
            return asyncio.run(ask())


async def _start(client: Client, ticket: Ticket) -> None:
    try:
        await client.start_workflow(
            WORKFLOW,
            ticket,
            id=ticket.key,
            task_queue=VERSION,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            task_timeout=timedelta(seconds=min(10, ticket.heartbeat_seconds)),
            rpc_timeout=link.TIMEOUT,
        )
    except WorkflowAlreadyStartedError:
        return


async def _sight(client: Client, ticket: Ticket) -> _Sighting:
    handle = client.get_workflow_handle(ticket.key)
    description = await handle.describe(rpc_timeout=link.TIMEOUT)
    if description.status == WorkflowExecutionStatus.RUNNING:
        for pending in description.raw_description.pending_activities:
            is_taken = pending.state != PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
            for machine in await client.data_converter.decode(pending.heartbeat_details.payloads) if is_taken else ():
                return _Sighting(is_open=True, machine=machine)
        return _Sighting(is_open=True)
    try:
        return _Sighting(attempt=await handle.result(rpc_timeout=link.TIMEOUT))
    except WorkflowFailureError as failure:
        fault = failure.cause.cause if isinstance(failure.cause, ActivityError) else None
        return _Sighting(machine=fault.message if isinstance(fault, ApplicationError) and fault.non_retryable else None)


async def _unless_gone(call: Coroutine[Any, Any, T]) -> T | None:
    try:
        return await call
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return None
