"""The roles and models of roles.toml, and choosing a lane for a role."""

import dataclasses
import functools
import time
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from tfx_plugin.config.settings import Settings
from tfx_plugin.state.errors import Misuse, NoLane
from tfx_plugin.state.literals import Access

STRAINED_PERCENT = 95


@dataclass(frozen=True)
class Profile:
    model: str
    effort: str | None = None


@dataclass(frozen=True)
class Price:
    """In dollars per million tokens."""

    models: Sequence[str]
    input: float
    cached: float
    output: float
    aliases: Sequence[str] = ()
    since: str = ""


@dataclass(frozen=True)
class Role:
    name: str
    access: Access
    profiles: Mapping[str, str]
    brief: str
    first: str | None = None
    web: bool = False
    ultra: bool = False
    english: Sequence[str] = ()
    korean: Sequence[str] = ()


@dataclass(frozen=True)
class RoleTable:
    default_role: str
    lane_order: Sequence[str]
    escalation: Sequence[str]
    prices: Sequence[Price]
    ladder: Mapping[str, Sequence[str]]
    model_names: Mapping[str, str]
    profiles: Mapping[str, Mapping[str, Profile]]
    next_models: Mapping[str, Mapping[str, Sequence[str]]]
    profile_aliases: Mapping[str, str]
    roles: Mapping[str, Role]
    lane_roles: Mapping[str, str]

    def role(self, name: str) -> Role:
        name = self.default_role if name in self.lane_roles else name
        if name not in self.roles:
            raise unknown_name("role", name, self.roles)
        return self.roles[name]


@functools.cache
def role_table() -> RoleTable:
    data = tomllib.loads(Path(__file__).with_name("roles.toml").read_text(encoding="utf-8"))
    data["roles"] = {name: Role(name, **fields) for name, fields in data["roles"].items()}
    data["profiles"] = {
        cli: {name: Profile(**fields) for name, fields in profiles.items()}
        for cli, profiles in data["profiles"].items()
    }
    data["prices"] = [Price(**fields) for fields in data["prices"]]
    return RoleTable(**data)


def price_of(model: str, *, or_alias: bool = False) -> Price | None:
    """Today's list price."""
    today = time.strftime("%Y-%m-%d", time.gmtime())
    current = (price for price in reversed(role_table().prices) if price.since <= today)
    return next((price for price in current if model in price.models or (or_alias and model in price.aliases)), None)


def unknown_name(kind: str, name: str, known: Iterable[str]) -> Misuse:
    import difflib

    names = list(known)
    guess = "".join(f"did you mean {close}? " for close in difflib.get_close_matches(name, names, n=1))
    return Misuse(f"there is no {kind} '{name}'", fix=f"{guess}use one of: {', '.join(names)}")


@dataclass(frozen=True)
class Candidate:
    lane: str
    profile: str | None
    model: str
    """Empty where only the CLI, or the user's own profile file, knows."""
    effort: str | None
    preferred: bool = False
    """The default lane or the user's own first choice, which may bill by the token without an opt-in."""
    pinned: bool = True
    """The user chose this model, so no other of its lane takes its place."""
    keeps_effort: bool = False
    """The effort is that of --effort, which no profile overrides."""

    @property
    def model_name(self) -> str:
        return self.model or self.profile or "its default model"


def models_in_turn(candidate: Candidate, settings: Settings) -> list[Candidate]:
    """The candidate, then those of its lane that it gives way to."""
    lane, table = settings.lanes[candidate.lane], role_table()
    found = [candidate]
    for name in () if candidate.pinned else table.next_models.get(lane.cli, {}).get(candidate.model, ()):
        profile = table.profiles[lane.cli][name] if name else Profile("")
        effort = candidate.effort if candidate.keeps_effort else lane.effort or profile.effort
        found.append(dataclasses.replace(candidate, profile=name or None, model=profile.model, effort=effort))
    return found


def with_model(candidate: Candidate, settings: Settings, model: str | None, effort: str | None) -> Candidate:
    """The candidate as --model and --effort change it."""
    if model:
        # A profile that is not built in may name the server too, so it stays.
        lane = settings.lanes[candidate.lane]
        profile = None if candidate.profile in role_table().profiles[lane.cli] else candidate.profile
        candidate = dataclasses.replace(candidate, profile=profile, model=model, effort=lane.effort, pinned=True)
    return dataclasses.replace(candidate, effort=effort, keeps_effort=True) if effort else candidate


def candidates(role: Role, settings: Settings, *, lane: str | None, nested: bool) -> list[Candidate]:
    """With `lane`, that one alone."""
    if misspelt := settings.role_lanes.keys() - role_table().roles.keys():
        raise unknown_name("role to configure named", min(misspelt), role_table().roles)
    built_in = dict.fromkeys(filter(None, [role.first, *role_table().lane_order]))
    entries = [entry.partition(":") for entry in settings.role_lanes.get(role.name, built_in)]
    wanted = [(lane_name(name, settings), profile) for name, _, profile in entries]
    if lane:
        wanted = [next((entry for entry in wanted if entry[0] == lane), (lane, ""))]
    is_own_list = role.name in settings.role_lanes and role.name not in settings.project_roles
    preferred = wanted[0][0] if is_own_list else role_table().lane_order[0]
    found = (_candidate(name, profile, role, settings, nested) for name, profile in wanted)
    return [dataclasses.replace(candidate, preferred=candidate.lane == preferred) for candidate in found]


def lane_name(spelling: str, settings: Settings) -> str:
    name = role_table().lane_roles.get(spelling.lower(), spelling.lower())
    if name not in settings.lanes:
        raise unknown_name("lane", spelling, settings.lanes)
    return name


def _candidate(name: str, listed_profile: str, role: Role, settings: Settings, nested: bool) -> Candidate:
    lane = settings.lanes[name]
    chosen = (settings.codex_profile if name == "codex" else None) or listed_profile
    if lane.model and not chosen:
        return Candidate(name, lane.profile, lane.model, lane.effort)
    if not (profile := chosen or lane.profile or role.profiles.get(lane.cli)):
        return Candidate(name, None, "", lane.effort)
    profile = role_table().profile_aliases.get(profile.lower(), profile)
    if profile == role_table().profile_aliases["ultra"] and (nested or not role.ultra):
        profile = role_table().profile_aliases["max"]
    known = role_table().profiles.get(lane.cli, {})
    # Only Codex has profile files of the user's own.
    if profile not in known and lane.cli != "codex":
        raise unknown_name(f"{lane.cli} profile", profile, known)
    found = known.get(profile, Profile(model=""))
    return Candidate(name, profile, found.model, lane.effort or found.effort, pinned=bool(chosen or lane.profile))


@dataclass(frozen=True)
class Obstacle:
    reason: str
    fix: str
    expected: bool = False
    """The lane is off until the user opts in, so skipping it needs no notice."""
    until: float | None = None
    """When a usage limit lifts."""
    worth_a_try: Candidate | None = None
    """A model that is only remembered as refused. It is tried if nothing else can be."""


class Lanes(Protocol):
    """What is true of the lanes on this machine now."""

    def obstacle(self, candidate: Candidate, *, named: bool) -> Obstacle | None: ...

    def model_obstacles(self, candidate: Candidate, *, named: bool) -> tuple[list[Obstacle], Candidate | None]:
        """Why each model is passed over, up to the first of the candidate's lane that is not refused."""

    def would_cost_unasked(self, candidate: Candidate) -> bool: ...

    def used_percent(self, candidate: Candidate) -> float: ...


@dataclass(frozen=True)
class Choice:
    candidate: Candidate
    passed_over: tuple[Obstacle, ...]
    is_next_model: bool = False

    @property
    def notices(self) -> list[str]:
        unexpected = [obstacle.reason for obstacle in self.passed_over if not obstacle.expected]
        model = f" with {self.candidate.model_name}" if self.is_next_model else ""
        return [f"{'; '.join(unexpected)}; used {self.candidate.lane}{model}"] if unexpected else []


class AllAtLimit(NoLane):
    """No lane can take the work now, but one can at `until`."""

    until: float


def choose(candidates: Sequence[Candidate], lanes: Lanes, *, named: bool, extra: bool = False) -> Choice:
    """`extra` is for a second opinion, which the user has not agreed to pay for."""
    passed: list[Obstacle] = []
    allowed = usable(candidates, lanes, passed, named=named, extra=extra)
    first = next(allowed, None)
    if first is None:
        if doubted := next((obstacle.worth_a_try for obstacle in passed if obstacle.worth_a_try), None):
            return Choice(doubted, tuple(obstacle for obstacle in passed if obstacle.worth_a_try != doubted))
        raise _refusal(passed)
    before_first = tuple(passed)
    # Credits may pay for a lane whose allowance is spent, so a reading only ever changes the order.
    if (percent := lanes.used_percent(first)) > STRAINED_PERCENT:
        if percent >= 100:
            better = next((other for other in allowed if lanes.used_percent(other) < 100), None)
        else:
            second = next(allowed, None)
            better = second if second and lanes.used_percent(second) <= STRAINED_PERCENT else None
        if better:
            before_first += (Obstacle(f"{first.lane} has used {percent:.0f}% of its quota", ""),)
            first = better
    refused, served = lanes.model_obstacles(first, named=named)
    return Choice(served or first, (*before_first, *refused), is_next_model=bool(refused and served))


def usable(
    candidates: Sequence[Candidate], lanes: Lanes, passed: list[Obstacle], *, named: bool, extra: bool = False
) -> Iterator[Candidate]:
    """The candidates that may be used, found lazily since asking costs time. The others go to `passed`."""
    for candidate in candidates:
        obstacle = lanes.obstacle(candidate, named=named)
        is_wanted = named or (candidate.preferred and not extra)
        if obstacle is None and not is_wanted and lanes.would_cost_unasked(candidate):
            obstacle = Obstacle(
                f"{candidate.lane} bills by the token while you work on a subscription",
                f"allow it with enabled = true under [lanes.{candidate.lane}] in your config.toml",
            )
        if obstacle is None:
            refused, served = lanes.model_obstacles(candidate, named=named)
            obstacle = None if served else _as_one(refused)
        extra = extra or not (obstacle and obstacle.expected)
        if obstacle:
            passed.append(obstacle)
        else:
            yield candidate


def _as_one(refused: Sequence[Obstacle]) -> Obstacle:
    return Obstacle(
        "; ".join(obstacle.reason for obstacle in refused),
        "; or ".join(dict.fromkeys(obstacle.fix for obstacle in refused)),
        until=min((obstacle.until for obstacle in refused if obstacle.until), default=None),
        worth_a_try=next((obstacle.worth_a_try for obstacle in refused if obstacle.worth_a_try), None),
    )


def _refusal(passed: Sequence[Obstacle]) -> NoLane:
    unexpected = [obstacle for obstacle in passed if not obstacle.expected] or passed
    message = f"no lane can take this: {'; '.join(obstacle.reason for obstacle in unexpected)}"
    fix = "; or ".join(dict.fromkeys(obstacle.fix for obstacle in unexpected))
    if resets := [obstacle.until for obstacle in unexpected if obstacle.until]:
        refusal = AllAtLimit(message, fix=fix)
        refusal.until = min(resets)
        return refusal
    return NoLane(message, fix=fix)


def escalation_chain(
    own: Sequence[Mapping[str, str]] | None, settings: Settings, named_lane: str | None
) -> list[Candidate]:
    """The project's own steps, or else the built-in ones; with a named lane, only those on it."""
    entries = own or [dict(zip(("cli", "profile"), step.split(":"), strict=True)) for step in role_table().escalation]
    steps = [dataclasses.replace(_escalation_step(entry, settings), pinned=bool(own)) for entry in entries]
    if on_lane := [step for step in steps if named_lane in (None, step.lane)]:
        return on_lane
    raise Misuse(f"the escalation chain has no step on {named_lane}", fix="drop --cli, or use --retry ralph")


def _escalation_step(entry: Mapping[str, str], settings: Settings) -> Candidate:
    lane = lane_name(entry["cli"], settings)
    profile = role_table().profile_aliases.get(entry.get("profile", ""), entry.get("profile"))
    known = role_table().profiles.get(settings.lanes[lane].cli, {}).get(profile or entry["model"], Profile(""))
    return Candidate(lane, profile, entry.get("model", known.model), known.effort, lane == role_table().lane_order[0])
