"""The lanes that a request starts with: the one it names, its lead, and those that it may escalate to."""

from pathlib import Path

from tfx_plugin.flows.intake.asked import Asked
from tfx_plugin.routing.choice import AllAtLimit, Candidate, Choice, choose, lane_name
from tfx_plugin.routing.roles import Role, role_table
from tfx_plugin.runs.records import Request
from tfx_plugin.runs.roster import Roster


def named(asked: Asked, roster: Roster) -> str | None:
    if asked.names_lane:
        return lane_name(asked.cli, roster.settings)
    return role_table().lane_roles.get((asked.role or "").lower())


def lead(asked: Asked, role: Role, roster: Roster) -> str | None:
    return asked.lead and roster.pick(role.name, lane_name(asked.lead, roster.settings)).candidate.lane


def first(request: Request, roster: Roster) -> Choice:
    """Refuses, before a run is recorded, what no lane can take."""
    team = request.team
    lane = request.lane or (team and next(filter(None, [*team.lanes, *(task.lane for task in team.assigned)]), None))
    options = request.chain or roster.options(request.role, lane or None)
    if request.voices and request.access == "read":
        lane, options = request.voices[0], [roster.options(request.role, voice)[0] for voice in request.voices]
    try:
        return choose(options, roster, named=bool(lane))
    except AllAtLimit:
        if not request.wait_for_quota:
            raise
        return Choice(next(option for option in options if roster.binary(option.lane)), ())


def escalation(root: Path, roster: Roster, lane: str | None) -> list[Candidate]:
    from tfx_plugin.config.project import read_chain
    from tfx_plugin.routing.choice import escalation_chain

    return escalation_chain(read_chain(root), roster.settings, lane)
