"""The front door: from what the user asked to a request that can run."""

from dataclasses import dataclass, replace
from pathlib import Path

from tfx_plugin.config import settings
from tfx_plugin.flows.intake.asked import Asked, refuse_conflicts
from tfx_plugin.flows.intake.choosing import choose_flow, choose_role
from tfx_plugin.flows.intake.requests import Approve, given_check, is_allowed, refuse_deep_nesting, require_sendable
from tfx_plugin.flows.intake.start import roster_for
from tfx_plugin.flows.refining.budget import Forecast
from tfx_plugin.flows.work.proof import suggest_check
from tfx_plugin.git.workspace import find_root
from tfx_plugin.routing.candidates import Candidate, lane_name
from tfx_plugin.routing.choice import AllAtLimit, Choice, choose
from tfx_plugin.routing.table import Role, table
from tfx_plugin.runs.codec import encode
from tfx_plugin.runs.records import Check, Request
from tfx_plugin.runs.roster import Roster
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.words import Access

_NEEDS_CHECK = {"race": "--race", "qa": "tfx qa", "deslop": "tfx deslop", "refine": "tfx refine"}


@dataclass(frozen=True)
class Plan:
    request: Request
    root: Path
    roster: Roster
    choice: Choice
    reasons: dict[str, str]
    notices: tuple[str, ...]
    forecast: Forecast | None


def plan(asked: Asked, cwd: Path, *, approve: Approve = lambda _: False) -> Plan:
    refuse_deep_nesting()
    root = find_root(cwd)
    role, role_reason = choose_role(asked)
    access = _access(role, role_reason, asked.access)
    asked, flow_reason = choose_flow(asked, role, access)
    refuse_conflicts(asked)
    current, fleet, about_fleet = settings.load(root), None, list[str]()
    if asked.on_fleet:
        from tfx_plugin.flows.intake.staffing import charter

        fleet, about_fleet = charter(asked, root, current, approve, writes=access != "read")
    roster = roster_for(current, access, on_fleet=asked.on_fleet)
    flow = str(asked.flow)
    lane = _named_lane(asked, roster)
    if flow == "live":
        from tfx_plugin.flows.sessions.live import pairing

        # Nothing holds a live session to reading, so the run is ready to undo what it writes.
        asked, access = replace(asked, particulars=pairing(asked, role.name, lane, roster)), "write"
    skill = _skill(asked.skill, root)
    require_sendable(asked.task, skill, asked.context, asked.options, asked.criteria, asked.experts)
    check, notices = _check(asked, access, cwd, root, roster.settings.project_check, approve)
    if check is None and flow in _NEEDS_CHECK:
        fix = notices[0] if notices else f"pass --check '{suggest_check(cwd, root) or 'YOUR TEST COMMAND'}'"
        raise Misuse(f"{_NEEDS_CHECK[flow]} needs a check", fix=fix)
    if access == "read" and not (asked.role or asked.access or asked.mode == "consensus"):
        notices.append(f"read-only, as {role_reason}; for changes, pass --role {table().default_role}")
    team = None
    if asked.needs_worktrees:
        from tfx_plugin.flows.intake.staffing import staff

        team, about_team = staff(asked, role.name, root, roster, approve, writes=access != "read")
        notices += about_team
    voices: list[str] = []
    if asked.needs_council:
        from tfx_plugin.flows.intake.seating import seat

        voices, about_voices = seat(asked, role.name, roster)
        notices += about_voices
    request = Request(
        flow=flow,
        task=asked.task,
        cwd=str(cwd),
        role=role.name,
        access=access,
        lane=lane,
        check=check,
        retry=asked.retry,
        skill=skill,
        context=asked.context,
        max_iterations=asked.max_iterations if asked.retry not in ("0", "1") else None,
        chain=_chain(root, roster, lane) if asked.retry == "auto-escalate" else [],
        wait_for_quota=asked.wait_for_quota,
        lead=_lead(asked, role, roster),
        team=team,
        fleet=fleet,
        voices=voices,
        particulars=encode(asked.particulars) if asked.particulars else "",
    )
    reasons = {"role": role_reason, "flow": flow_reason}
    return Plan(
        request,
        root,
        roster,
        _first_choice(request, roster),
        reasons,
        (*asked.notices, *current.warnings, *about_fleet, *notices),
        _forecast(request, root, roster),
    )


def _forecast(request: Request, root: Path, roster: Roster) -> Forecast | None:
    if request.flow != "refine":
        return None
    from tfx_plugin.flows.refining.refinement import forecast

    return forecast(request, root, roster)


def _access(role: Role, role_reason: str, wanted: Access | None) -> Access:
    if role.access == "read" and wanted not in (None, "read"):
        raise Misuse(
            f"--access {wanted} does not go with the read-only role {role.name} ({role_reason})",
            fix=f"drop --access, or pass --role {table().default_role}",
        )
    return wanted or role.access


def _named_lane(asked: Asked, roster: Roster) -> str | None:
    if asked.names_lane:
        return lane_name(asked.cli, roster.settings)
    return table().lane_roles.get((asked.role or "").lower())


def _lead(asked: Asked, role: Role, roster: Roster) -> str | None:
    return asked.lead and roster.pick(role.name, lane_name(asked.lead, roster.settings)).candidate.lane


def _first_choice(request: Request, roster: Roster) -> Choice:
    """Refuses, before a run is recorded, what no lane can take."""
    team = request.team
    named = request.lane or (team and next(filter(None, [*team.lanes, *(task.lane for task in team.assigned)]), None))
    options = request.chain or roster.options(request.role, named or None)
    if request.voices and request.access == "read":
        named, options = request.voices[0], [roster.options(request.role, lane)[0] for lane in request.voices]
    try:
        return choose(options, roster, named=bool(named))
    except AllAtLimit:
        if not request.wait_for_quota:
            raise
        return Choice(next(option for option in options if roster.binary(option.lane)), ())


def _chain(root: Path, roster: Roster, lane: str | None) -> list[Candidate]:
    from tfx_plugin.config.chain import read_chain
    from tfx_plugin.routing.escalation import chain

    return chain(read_chain(root), roster.settings, lane)


def _skill(name: str | None, root: Path) -> str:
    if not name:
        return ""
    from tfx_plugin.config.skill_files import read_skill

    return read_skill(name, root)


def _check(
    asked: Asked, access: Access, cwd: Path, root: Path, projects: str | None, approve: Approve
) -> tuple[Check | None, list[str]]:
    if asked.check is not None:
        return given_check(asked.check, cwd), []
    if projects is None or access == "read":
        return None, []
    if is_allowed(root, projects, approve):
        return Check(projects, str(root)), []
    return None, [f"the project's check `{projects}` did not run: approve it once with `tfx approve`"]
