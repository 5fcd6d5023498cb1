"""The front door: from what the user asked to a request that can run."""

from dataclasses import dataclass, replace
from pathlib import Path

from tfx_plugin.config import settings
from tfx_plugin.flows.intake import lane_choice
from tfx_plugin.flows.intake.asked import Asked
from tfx_plugin.flows.intake.choosing import choose_access, choose_flow, choose_role
from tfx_plugin.flows.intake.conflicts import refuse_conflicts
from tfx_plugin.flows.intake.requests import Approve, given_check, is_allowed, refuse_deep_nesting, require_sendable
from tfx_plugin.flows.intake.start import roster_for, start
from tfx_plugin.flows.refining.budget import Forecast
from tfx_plugin.flows.work.proof import suggest_check
from tfx_plugin.git.command import find_root
from tfx_plugin.routing.choice import Choice
from tfx_plugin.routing.roles import role_table
from tfx_plugin.runs.codec import encode
from tfx_plugin.runs.records import Check, Request
from tfx_plugin.runs.roster import Roster
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.literals import Access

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

    def start(self) -> str:
        """Returns the run's id at once."""
        return start(self.request, self.root, self.roster, self.notices)


def plan(asked: Asked, cwd: Path, *, approve: Approve = lambda _: False) -> Plan:
    refuse_deep_nesting()
    root = find_root(cwd)
    role, role_reason = choose_role(asked)
    access = choose_access(role, role_reason, asked.access)
    asked, flow_reason = choose_flow(asked, role, access)
    refuse_conflicts(asked)
    current, fleet, about_fleet = settings.load(root), None, list[str]()
    if asked.on_fleet:
        from tfx_plugin.flows.intake.staffing import charter

        fleet, about_fleet = charter(asked, root, current, approve, writes=access != "read")
    roster = roster_for(current, access, on_fleet=asked.on_fleet)
    flow = str(asked.flow)
    lane = lane_choice.named(asked, roster)
    if flow == "live":
        from tfx_plugin.flows.live import pairing

        # Nothing holds a live session to reading, so the run is ready to undo what it writes.
        asked, access = replace(asked, particulars=pairing(asked, role.name, lane, roster)), "write"
    skill = _skill(asked.skill, root)
    require_sendable(asked.task, skill, asked.context, asked.options, asked.criteria, asked.experts)
    check, notices = _check(asked, access, cwd, root, roster.settings.project_check, approve)
    if check is None and flow in _NEEDS_CHECK:
        fix = notices[0] if notices else f"pass --check '{suggest_check(cwd, root) or 'YOUR TEST COMMAND'}'"
        raise Misuse(f"{_NEEDS_CHECK[flow]} needs a check", fix=fix)
    if access == "read" and not (asked.role or asked.access or asked.mode == "consensus"):
        notices.append(f"read-only, as {role_reason}; for changes, pass --role {role_table().default_role}")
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
        chain=lane_choice.escalation(root, roster, lane) if asked.retry == "auto-escalate" else [],
        wait_for_quota=asked.wait_for_quota,
        lead=lane_choice.lead(asked, role, roster),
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
        lane_choice.first(request, roster),
        reasons,
        (*asked.notices, *current.warnings, *about_fleet, *notices),
        _forecast(request, root, roster),
    )


def _forecast(request: Request, root: Path, roster: Roster) -> Forecast | None:
    if request.flow != "refine":
        return None
    from tfx_plugin.flows.refining.refinement import forecast

    return forecast(request, root, roster)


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
