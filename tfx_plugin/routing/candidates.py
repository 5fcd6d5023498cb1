"""The lanes that could take a role, best first, each with the model it would use."""

import dataclasses
from dataclasses import dataclass

from tfx_plugin.config.settings import Settings
from tfx_plugin.routing.table import Profile, Role, table, unknown


@dataclass(frozen=True)
class Candidate:
    lane: str
    profile: str | None
    model: str
    """Empty where only the CLI, or the user's own profile file, knows."""
    effort: str | None
    preferred: bool = False
    """The default lane or the user's own first choice, which may bill by the token without an opt-in."""


def candidates(role: Role, settings: Settings, *, lane: str | None, nested: bool) -> list[Candidate]:
    """With `lane`, that one alone."""
    if misspelt := settings.role_lanes.keys() - table().roles.keys():
        raise unknown("role to configure named", min(misspelt), table().roles)
    built_in = dict.fromkeys(filter(None, [role.first, *table().lane_order]))
    entries = [entry.partition(":") for entry in settings.role_lanes.get(role.name, built_in)]
    wanted = [(lane_name(name, settings), profile) for name, _, profile in entries]
    if lane:
        wanted = [next((entry for entry in wanted if entry[0] == lane), (lane, ""))]
    is_own_list = role.name in settings.role_lanes and role.name not in settings.project_roles
    preferred = wanted[0][0] if is_own_list else table().lane_order[0]
    found = (_candidate(name, profile, role, settings, nested) for name, profile in wanted)
    return [dataclasses.replace(candidate, preferred=candidate.lane == preferred) for candidate in found]


def lane_name(spelling: str, settings: Settings) -> str:
    name = table().lane_roles.get(spelling.lower(), spelling.lower())
    if name not in settings.lanes:
        raise unknown("lane", spelling, settings.lanes)
    return name


def _candidate(name: str, listed_profile: str, role: Role, settings: Settings, nested: bool) -> Candidate:
    lane = settings.lanes[name]
    chosen = (settings.codex_profile if name == "codex" else None) or listed_profile
    if lane.model and not chosen:
        return Candidate(name, lane.profile, lane.model, lane.effort)
    if not (profile := chosen or lane.profile or role.profiles.get(lane.cli)):
        return Candidate(name, None, "", lane.effort)
    profile = table().profile_aliases.get(profile.lower(), profile)
    if profile == table().profile_aliases["ultra"] and (nested or not role.ultra):
        profile = table().profile_aliases["max"]
    known = table().profiles.get(lane.cli, {})
    # Only Codex has profile files of the user's own.
    if profile not in known and lane.cli != "codex":
        raise unknown(f"{lane.cli} profile", profile, known)
    found = known.get(profile, Profile(model=""))
    return Candidate(name, profile, found.model, lane.effort or found.effort)
