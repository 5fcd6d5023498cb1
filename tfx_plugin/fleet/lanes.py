"""The lanes that the fleet's workers provide, and the machines on which a lane has refused a job."""

import dataclasses
import math
import time
from collections.abc import Collection, Sequence

from tfx_plugin.config.settings import Settings
from tfx_plugin.fleet import extra
from tfx_plugin.fleet.messages import WorkerInfo
from tfx_plugin.routing.roles import Candidate, Obstacle
from tfx_plugin.runs import fleet_query
from tfx_plugin.runs.available_lanes import AvailableLanes, refusal_of
from tfx_plugin.runs.records import Job, from_json
from tfx_plugin.state.errors import NoLane
from tfx_plugin.state.literals import Access, Billing


def load_fleet_lanes(settings: Settings, access: Access) -> "FleetLanes":
    extra.require()
    return FleetLanes(settings, from_json(list[WorkerInfo], fleet_query.ask("workers")), access)


class FleetLanes(AvailableLanes):
    """Lane availability according to the workers. This machine's CLIs, sign-ins and usage are not consulted."""

    def __init__(self, settings: Settings, workers: Sequence[WorkerInfo], access: Access) -> None:
        super().__init__(settings)
        self.workers, self._access = workers, access
        self.awaited: Collection[str | None] = ()
        """Lanes with results still to collect. They count as available even if no worker provides them any more."""
        self._refused: dict[tuple[str, str], Obstacle] = {}

    def avoided(self, lane: str) -> dict[str, Obstacle]:
        """The machines on which the lane is ruled out for now, each with the reason."""
        refused = self._refused.copy().items()
        return {
            machine: why
            for (refused_lane, machine), why in refused
            if refused_lane == lane and (why.until or math.inf) > time.time()
        }

    def require_holder(self, machine: str, lane: str) -> None:
        if why := self.avoided(lane).get(machine):
            raise NoLane(f"only {machine} has the conversation; {why.reason}", fix=why.fix)
        if machine not in (worker.machine for worker in self._workers_with(lane)):
            fix = "start `tfx fleet worker` there, or start a new run with `tfx auto`"
            raise NoLane(f"only {machine} has the conversation, and it does not offer {lane} now", fix=fix)

    def rule_out(self, job: Job) -> None:
        why = refusal_of(job)
        self._refused[job.lane, str(job.machine)] = dataclasses.replace(why, reason=f"on {job.machine}, {why.reason}")

    def obstacle(self, candidate: Candidate, *, named: bool) -> Obstacle | None:
        if obstacle := self.lasting_obstacle(candidate.lane, named=named):
            return obstacle
        avoided = self.avoided(candidate.lane)
        if any(worker.machine not in avoided for worker in self._workers_with(candidate.lane)):
            return None
        return min(avoided.values(), key=lambda why: why.until or math.inf, default=None)

    def used_percent(self, candidate: Candidate) -> float:
        return 0

    def binary(self, name: str) -> str | None:
        return self.lane(name).TRAITS.binary if self._workers_with(name) or name in self.awaited else None

    def billing(self, candidate: Candidate) -> Billing:
        """The most expensive kind among the workers, because any of them may get the job."""
        found = {worker.billing(candidate.lane) for worker in self._workers_with(candidate.lane)}
        most_expensive_first: tuple[Billing, ...] = ("api", "provider", "subscription")
        return next((billing for billing in most_expensive_first if billing in found), "unknown")

    def _not_installed(self, name: str) -> Obstacle:
        if any(worker.billing(name) for worker in self.workers):
            fix = f"start one with `tfx fleet worker --access {self._access}`"
            return Obstacle(f"no worker with {name} grants {self._access} access", fix)
        return Obstacle(f"no worker offers {name}", "run `tfx fleet worker` on a machine that is signed in")

    def _workers_with(self, lane: str) -> list[WorkerInfo]:
        return [worker for worker in self.workers if worker.billing(lane) and worker.grants(self._access)]
