"""Sending an errand, following it through Temporal, and bringing its answer home or calling it back."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from temporalio.client import Client

from tfx_plugin.config.settings import FleetSettings
from tfx_plugin.fleet import link, tracking
from tfx_plugin.fleet.errands import Errand
from tfx_plugin.fleet.messages import Offer, Ticket
from tfx_plugin.runs.run import Run
from tfx_plugin.state.errors import NoLane, TfxError

T = TypeVar("T")

_USUAL_SECONDS = 2
"""A longer wait for a machine is worth a word."""
_RECALL_SECONDS = 8
"""Less than `tfx cancel` gives a supervisor."""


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
        ticket = errand.ticket
        last_well = last_taken = time.monotonic()
        machine = said = None
        while not errand.reply:
            if run.is_cancelled():
                return self.recall(errand)
            news = None
            try:
                seen = self._ask(tracking.look, ticket)
                if seen.is_known and not seen.is_open:
                    return self._conclude(run, errand, seen)
                # Temporal forgets a workflow some time after its end; the remote still has the answer.
                if not seen.is_known and errand.was_sent and errand.depot.attempts():
                    return self._bring_home(errand, None)
                if not seen.is_known:
                    errand = self._send(errand)
                    last_taken = time.monotonic()
                elif seen.machine:
                    last_taken = time.monotonic()
                    if seen.machine != machine:
                        on_move(machine := seen.machine)
                elif time.monotonic() - last_taken > _USUAL_SECONDS:
                    news = f"waiting for a free slot on {self._takers(ticket)}"
                self._ask(tracking.linger, ticket)
                last_well = time.monotonic()
            except (link.Unreachable, NoLane) as trouble:
                if time.monotonic() - last_well > self._fleet.patience_seconds:
                    fix = f"{trouble.fix}; `tfx resume {run.id}` then goes on, and `tfx cancel {run.id}` withdraws it"
                    raise TfxError(trouble.message, fix=fix) from None
                news = f"{trouble.message}; waiting up to {self._fleet.patience_seconds:g} s"
                time.sleep(tracking.TICK_SECONDS)
            if news and news != said:
                run.log(news)
            said = news
        errand.depot.clear_remote()
        return errand

    def recall(self, errand: Errand) -> Errand:
        """Stop it, and take whatever its machine hands in."""
        ticket, deadline = errand.ticket, time.monotonic() + _RECALL_SECONDS
        self._ask(tracking.cancel, ticket)
        while (seen := self._ask(tracking.look, ticket)).is_open and seen.machine and time.monotonic() < deadline:
            self._ask(tracking.linger, ticket)
        if seen.is_open:
            # A cancel needs a worker to carry it out. A machine that is out of touch stops at its next heartbeat.
            self._ask(tracking.terminate, ticket)
        return self._bring_home(errand, seen.attempt)

    def _conclude(self, run: Run, errand: Errand, seen: tracking.Sighting) -> Errand:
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
        if ticket.needs_holder:
            raise NoLane(f"{ticket.holder} has the conversation, and has left", fix="start `tfx fleet worker` there")
        raise NoLane(f"no worker is left for {ticket.lane or 'the check'}", fix="start one with `tfx fleet worker`")

    def _send(self, errand: Errand) -> Errand:
        errand = errand.marked_sent()
        with self._pushing:
            errand.depot.send(errand.order)
        self._ask(tracking.start, errand.ticket)
        return errand

    def _ask(self, question: Callable[..., Awaitable[T]], *about: Ticket) -> T:
        async def ask() -> T:
            self._client = self._client or await link.connect(self._fleet)
            return await question(self._client, *about)

        with link.explained(self._fleet):
            return asyncio.run(ask())
