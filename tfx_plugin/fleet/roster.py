"""The lanes as they stand in the fleet: who offers each, and on which machines it has been refused."""

import dataclasses
import math
import time
from collections.abc import Collection, Sequence

from tfx_plugin.config.settings import Settings
from tfx_plugin.fleet import extra
from tfx_plugin.fleet.messages import Offer
from tfx_plugin.routing.choice import Candidate, Obstacle
from tfx_plugin.runs import fleet_query
from tfx_plugin.runs.available_lanes import AvailableLanes, refusal_of
from tfx_plugin.runs.records import Job, from_json
from tfx_plugin.state.errors import NoLane
from tfx_plugin.state.literals import Access, Billing


def muster(settings: Settings, access: Access) -> "FleetRoster":
    extra.require()
    return FleetRoster(settings, from_json(list[Offer], fleet_query.ask("offers")), access)


class FleetRoster(AvailableLanes):
    """This machine's programs, sign-ins and usage figures have no say."""

    def __init__(self, settings: Settings, offers: Sequence[Offer], access: Access) -> None:
        super().__init__(settings)
        self.offers, self._access = offers, access
        self.awaited: Collection[str | None] = ()
        """Lanes with jobs to collect, for which no worker need be left."""
        self._refused: dict[tuple[str, str], Obstacle] = {}

    def avoided(self, lane: str) -> dict[str, Obstacle]:
        refused = self._refused.copy().items()
        return {
            machine: why for (its, machine), why in refused if its == lane and (why.until or math.inf) > time.time()
        }

    def require_holder(self, machine: str, lane: str) -> None:
        if why := self.avoided(lane).get(machine):
            raise NoLane(f"only {machine} has the conversation; {why.reason}", fix=why.fix)
        if machine not in (offer.machine for offer in self._offering(lane)):
            fix = "start `tfx fleet worker` there, or start anew with `tfx auto`"
            raise NoLane(f"only {machine} has the conversation, and it does not offer {lane} now", fix=fix)

    def rule_out(self, job: Job) -> None:
        why = refusal_of(job)
        self._refused[job.lane, str(job.machine)] = dataclasses.replace(why, reason=f"on {job.machine}, {why.reason}")

    def obstacle(self, candidate: Candidate, *, named: bool) -> Obstacle | None:
        if obstacle := self.lasting_obstacle(candidate.lane, named=named):
            return obstacle
        avoided = self.avoided(candidate.lane)
        if any(offer.machine not in avoided for offer in self._offering(candidate.lane)):
            return None
        return min(avoided.values(), key=lambda why: why.until or math.inf, default=None)

    def used_percent(self, candidate: Candidate) -> float:
        return 0

    def binary(self, name: str) -> str | None:
        return self.lane(name).TRAITS.binary if self._offering(name) or name in self.awaited else None

    def billing(self, candidate: Candidate) -> Billing:
        """The dearest, as any of those machines may get the job."""
        found = {offer.billing(candidate.lane) for offer in self._offering(candidate.lane)}
        dearest_first: tuple[Billing, ...] = ("api", "provider", "subscription")
        return next((billing for billing in dearest_first if billing in found), "unknown")

    def _absence(self, name: str) -> Obstacle:
        if any(offer.billing(name) for offer in self.offers):
            fix = f"start one with `tfx fleet worker --access {self._access}`"
            return Obstacle(f"no worker with {name} grants {self._access} access", fix)
        return Obstacle(f"no worker offers {name}", "run `tfx fleet worker` on a machine that is signed in")

    def _offering(self, lane: str) -> list[Offer]:
        return [offer for offer in self.offers if offer.billing(lane) and offer.grants(self._access)]
