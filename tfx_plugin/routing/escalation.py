"""The steps that `--retry auto-escalate` climbs."""

from collections.abc import Mapping, Sequence

from tfx_plugin.config.settings import Settings
from tfx_plugin.routing.candidates import Candidate, lane_name
from tfx_plugin.routing.table import Profile, table
from tfx_plugin.state.errors import Misuse


def chain(own: Sequence[Mapping[str, str]] | None, settings: Settings, named_lane: str | None) -> list[Candidate]:
    """The project's own steps, or else the built-in ones; with a named lane, only those on it."""
    entries = own or [dict(zip(("cli", "profile"), step.split(":"), strict=True)) for step in table().escalation]
    steps = [_step(entry, settings) for entry in entries]
    if on_lane := [step for step in steps if named_lane in (None, step.lane)]:
        return on_lane
    raise Misuse(f"the escalation chain has no step on {named_lane}", fix="drop --cli, or use --retry ralph")


def _step(entry: Mapping[str, str], settings: Settings) -> Candidate:
    lane = lane_name(entry["cli"], settings)
    profile = table().profile_aliases.get(entry.get("profile", ""), entry.get("profile"))
    known = table().profiles.get(settings.lanes[lane].cli, {}).get(profile or entry["model"], Profile(""))
    return Candidate(lane, profile, entry.get("model", known.model), known.effort, lane == table().lane_order[0])
