"""The state of each lane on this machine: whether it is installed and allowed, and who pays for it."""

import dataclasses
import math
import os
import time
from collections.abc import Collection, Mapping

from tfx_plugin.config.settings import Settings, user_path
from tfx_plugin.lanes import Lane, codex, lane_for
from tfx_plugin.routing.roles import Candidate, Choice, Obstacle, candidates, choose, models_in_turn, role_table
from tfx_plugin.runs import process
from tfx_plugin.runs.records import Job
from tfx_plugin.runs.run import parent_jobs
from tfx_plugin.state import programs, usage
from tfx_plugin.state.literals import Billing

_REFUSALS = {"auth": "is not signed in", "billing": "has no credit"}


class AvailableLanes:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.excluded: Collection[str] = ()
        self.authors: Collection[str] = ()
        """This and `excluded` are as in the run's `Request`."""
        self._billing: dict[object, Billing] = {}
        self._refusals: dict[str, Obstacle] = {}
        self._refused_models: dict[tuple[str, str], Obstacle] = {}
        self._trusts_usage = True

    def options(self, role: str, lane: str | None = None) -> list[Candidate]:
        found = candidates(role_table().role(role), self.settings, lane=lane, nested=bool(parent_jobs()))
        return sorted(found, key=lambda option: self.vendor(option.lane) in self.authors) if self.authors else found

    def pick(self, role: str, named_lane: str | None) -> Choice:
        return choose(self.options(role, named_lane), self, named=named_lane is not None)

    def rule_out(self, job: Job) -> None:
        """Stop using a lane whose vendor refused a job, for the rest of this run or until its limit resets."""
        if job.outcome == "quota":
            usage.record_limit(job.lane, job.resets_at)
        self._refusals[job.lane] = refusal_of(job)

    def rule_out_model(self, job: Job, candidate: Candidate) -> None:
        """Stop using a model that the vendor refused. Later runs remember a limit, or that the plan lacks it."""
        assert job.error
        name, now = candidate.model_name, time.time()
        if job.outcome == "quota":
            refusal = usage.RefusedModel(job.model or name, "quota", _reset_of(job))
        else:
            refusal = usage.RefusedModel(job.model or name, "unavailable", now + usage.UNAVAILABLE_SECONDS)
        why = model_obstacle(job.lane, refusal)
        self._refused_models[job.lane, name] = why if why.until else dataclasses.replace(why, fix=job.error.fix)
        if not job.machine:
            usage.record_model(job.lane, name, refusal)

    def model_obstacles(self, candidate: Candidate, *, named: bool) -> tuple[list[Obstacle], Candidate | None]:
        remembered = usage.refused_models(candidate.lane) if self._trusts_usage else {}
        passed: list[Obstacle] = []
        for model in models_in_turn(candidate, self.settings):
            why = self._refused_models.get((model.lane, model.model_name))
            if why and (why.until or math.inf) > time.time():
                passed.append(why)
            elif refusal := remembered.get(model.model_name):
                why = model_obstacle(model.lane, refusal)
                passed.append(dataclasses.replace(why, worth_a_try=model) if named or not why.until else why)
            else:
                return passed, model
        return passed, None

    def forget_limits(self) -> None:
        """Ignore the recorded quota from now on, since it may be out of date."""
        self._trusts_usage = False

    def vendor(self, name: str) -> str:
        """All local models count as one, since two lanes may well run the same weights."""
        return "local" if self.is_local(name) else self.lane(name).TRAITS.vendor

    def is_local(self, name: str) -> bool:
        lane = self.settings.lanes[name]
        if lane.local is not None or lane.cli != "codex" or not lane.profile:
            return bool(lane.local)
        return codex.is_local_profile(process.inherited_env() | dict(lane.env), lane.profile, lane.model)

    def is_trusted(self, name: str) -> bool:
        """A server can force any model into well-formed JSON, so a small one's nonsense reads like a verdict."""
        return self.settings.lanes[name].trusted or not self.is_local(name)

    def used_percent(self, candidate: Candidate) -> float:
        return usage.pressure(candidate.lane)[0] or 0

    def lane(self, name: str) -> Lane:
        return lane_for(self.settings.lanes[name].cli)

    def binary(self, name: str) -> str | None:
        binary = self.settings.lanes[name].binary or self.lane(name).TRAITS.binary
        return programs.find_trusted(os.path.expanduser(binary))

    def obstacle(self, candidate: Candidate, *, named: bool) -> Obstacle | None:
        name = candidate.lane
        if obstacle := self.lasting_obstacle(name, named=named):
            return obstacle
        if (refusal := self._refusals.get(name)) and (refusal.until or math.inf) > time.time():
            return refusal
        # A lane that the user named is tried even if it is recorded as being at its limit.
        until = usage.limited_until(name) if self._trusts_usage and not named else None
        return _at_limit(name, until) if until else None

    def lasting_obstacle(self, name: str, *, named: bool) -> Obstacle | None:
        lane, traits = self.settings.lanes[name], self.lane(name).TRAITS
        if lane.disabled_by:
            return Obstacle(f"{name} is disabled", f"remove {lane.disabled_by}")
        for other in self.excluded:
            if name == other or self.vendor(name) == lane_for(other).TRAITS.vendor:
                fix = f"if the task only mentions {other}, put that name in backticks"
                return Obstacle(f"the request rules out {other}", fix)
        if traits.caution and not (named or lane.enabled):
            fix = f"pass --cli {name}, or set enabled = true under [lanes.{name}] in {user_path()}"
            return Obstacle(f"{name} is not enabled", fix, expected=True)
        return None if self.binary(name) else self._not_installed(name)

    def _not_installed(self, name: str) -> Obstacle:
        if binary := self.settings.lanes[name].binary:
            return Obstacle(f"{name} is not at {binary}", f"correct the path that you set for {name}")
        if inside := programs.find(self.lane(name).TRAITS.binary):
            reason = f"{name} is only at {inside}, where a worker could have put it"
            return Obstacle(reason, self.lane(name).TRAITS.install)
        return Obstacle(f"{name} is not installed", self.lane(name).TRAITS.install)

    def would_cost_unasked(self, candidate: Candidate) -> bool:
        lane = self.settings.lanes[candidate.lane]
        # Another profile than the lane's own may lead to another server.
        is_free = self.is_local(candidate.lane) and lane.profile in (None, candidate.profile)
        if lane.enabled or is_free or self.billing(candidate) not in ("api", "provider"):
            return False
        others = (Candidate(name, None, "", None) for name in self.settings.lanes if name != candidate.lane)
        usable = (other for other in others if self.lasting_obstacle(other.lane, named=False) is None)
        return any(self.billing(other) == "subscription" for other in usable)

    def env(self, candidate: Candidate) -> dict[str, str]:
        """The worker's environment, without an inherited key that would displace the user's sign-in."""
        lane = self.settings.lanes[candidate.lane]
        env = process.inherited_env() | dict(lane.env)
        keys = set(self.lane(candidate.lane).TRAITS.key_variables) - lane.env.keys()
        keyless = {name: value for name, value in env.items() if name not in keys}
        if lane.use_api_key or keyless == env or self._cached_billing(candidate, keyless) != "subscription":
            return env
        return keyless

    def billing(self, candidate: Candidate) -> Billing:
        return self._cached_billing(candidate, self.env(candidate))

    def _cached_billing(self, candidate: Candidate, env: Mapping[str, str]) -> Billing:
        """Answers are cached, because getting one starts the CLI."""
        question = (candidate.lane, candidate.profile, frozenset(env))
        if question not in self._billing:
            binary = self.binary(candidate.lane)
            lane = self.lane(candidate.lane)
            self._billing[question] = lane.billing(binary, env, candidate.profile) if binary else "unknown"
        return self._billing[question]


def refusal_of(job: Job) -> Obstacle:
    assert job.error
    if job.outcome != "quota":
        return Obstacle(f"{job.lane} {_REFUSALS[str(job.outcome)]} ({job.error.fix})", job.error.fix)
    return _at_limit(job.lane, _reset_of(job))


def _reset_of(job: Job) -> float:
    # A reset that is unknown, or already past, must not make a parked run spin.
    return job.resets_at if job.resets_at and job.resets_at > time.time() else time.time() + usage.LIMIT_WITHOUT_RESET


def model_obstacle(lane: str, refusal: usage.RefusedModel) -> Obstacle:
    if refusal.outcome == "quota":
        return _at_limit(f"{refusal.model} on {lane}", refusal.until)
    return Obstacle(f"{refusal.model} is not available on {lane}", "if it should be, run `tfx doctor --probe`")


def local_time(moment: float) -> str:
    """A local time, with its day unless that is today."""
    is_today = time.localtime(moment)[:3] == time.localtime()[:3]
    return time.strftime("%H:%M" if is_today else "%b %d %H:%M", time.localtime(moment))


def _at_limit(lane: str, until: float) -> Obstacle:
    fix = "wait for the reset, which --wait-for-quota does for you"
    return Obstacle(f"{lane} is at its limit until {local_time(until)}", fix, until=until)
