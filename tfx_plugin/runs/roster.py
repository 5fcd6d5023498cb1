"""The lanes as they stand on this machine: installed or not, allowed or not, and who pays."""

import os
import shutil
from collections.abc import Mapping

from tfx_plugin.config.settings import Settings, user_path
from tfx_plugin.lanes import lane_for
from tfx_plugin.lanes.protocol import Lane
from tfx_plugin.routing.candidates import Candidate, candidates
from tfx_plugin.routing.choice import Choice, Obstacle, choose
from tfx_plugin.routing.table import table
from tfx_plugin.runs import environment
from tfx_plugin.state.words import Billing


class Roster:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._billing: dict[object, Billing] = {}

    def pick(self, role: str, named_lane: str | None) -> Choice:
        nested = bool(environment.lineage())
        options = candidates(table().role(role), self.settings, lane=named_lane, nested=nested)
        return choose(options, self, named=named_lane is not None)

    def lane(self, name: str) -> Lane:
        return lane_for(self.settings.lanes[name].cli)

    def binary(self, name: str) -> str | None:
        found = shutil.which(os.path.expanduser(self.settings.lanes[name].binary or self.lane(name).TRAITS.binary))
        return found and os.path.abspath(found)

    def obstacle(self, candidate: Candidate, *, named: bool) -> Obstacle | None:
        name = candidate.lane
        lane, traits = self.settings.lanes[name], self.lane(name).TRAITS
        if lane.disabled_by:
            return Obstacle(f"{name} is disabled", f"remove {lane.disabled_by}")
        if traits.caution and not (named or lane.enabled):
            fix = f"pass --cli {name}, or set enabled = true under [lanes.{name}] in {user_path()}"
            return Obstacle(f"{name} is not enabled", fix, expected=True)
        if self.binary(name):
            return None
        if lane.binary:
            return Obstacle(f"{name} is not at {lane.binary}", f"correct the path that you set for {name}")
        return Obstacle(f"{name} is not installed", traits.install)

    def would_cost_unasked(self, candidate: Candidate) -> bool:
        if self.settings.lanes[candidate.lane].enabled or self.billing(candidate) not in ("api", "provider"):
            return False
        others = (Candidate(name, None, "", None) for name in self.settings.lanes if name != candidate.lane)
        usable = (other for other in others if self.obstacle(other, named=False) is None)
        return any(self.billing(other) == "subscription" for other in usable)

    def env(self, candidate: Candidate) -> dict[str, str]:
        """The worker's environment, without an inherited key that would displace the user's sign-in."""
        lane = self.settings.lanes[candidate.lane]
        whole = environment.inherited() | dict(lane.env)
        keys = set(self.lane(candidate.lane).TRAITS.key_variables) - lane.env.keys()
        keyless = {name: value for name, value in whole.items() if name not in keys}
        if lane.use_api_key or keyless == whole or self._ask(candidate, keyless) != "subscription":
            return whole
        return keyless

    def billing(self, candidate: Candidate) -> Billing:
        return self._ask(candidate, self.env(candidate))

    def _ask(self, candidate: Candidate, env: Mapping[str, str]) -> Billing:
        """Asking starts the CLI, so each answer is kept."""
        question = (candidate.lane, candidate.profile, frozenset(env))
        if question not in self._billing:
            binary = self.binary(candidate.lane)
            lane = self.lane(candidate.lane)
            self._billing[question] = lane.billing(binary, env, candidate.profile) if binary else "unknown"
        return self._billing[question]
