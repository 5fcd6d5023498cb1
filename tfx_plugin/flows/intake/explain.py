"""What a request would do, and why, for `tfx route` and `--dry-run`."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.flows.intake.auto import Plan
from tfx_plugin.flows.refining.budget import Forecast
from tfx_plugin.routing.roles import role_table
from tfx_plugin.runs.codec import decode
from tfx_plugin.runs.jobs import Assignment, prepare
from tfx_plugin.runs.records import Request
from tfx_plugin.state.literals import Access, Billing

_FLOWS_WITH_A_SKILL = ("live", "review", "plan", "research", "debate", "panel", "qa", "deslop", "refine")
_SKILL_OF_ROLE = {
    "code-reviewer": "tfx-review",
    "quality-reviewer": "tfx-review",
    "security-reviewer": "tfx-review",
    "planner": "tfx-plan",
    "analyst": "tfx-analysis",
    "architect": "tfx-analysis",
    "deslop": "tfx-deslop",
}


@dataclass(frozen=True)
class Route:
    skill: str
    flow: str
    role: str
    access: Access
    voices: list[str]
    lane: str
    profile: str | None
    model: str
    effort: str | None
    billing: Billing
    check: str | None
    reasons: dict[str, str]
    notices: tuple[str, ...]
    forecast: Forecast | None


def explain(plan: Plan) -> Route:
    request, candidate = plan.request, plan.choice.candidate
    # Only the lane knows whether the user's own profile changes the model, or whether it would refuse.
    with tempfile.TemporaryDirectory() as scratch:
        assignment = Assignment("route", request.role, candidate, "", Path(request.cwd), request.access)
        launch = prepare(plan.roster, assignment, Path(scratch))
    passed_over = "; ".join(obstacle.reason for obstacle in plan.choice.passed_over)
    lane_reason = "you named it" if request.lane else passed_over or f"the first choice for {request.role}"
    if request.voices and request.access == "read":
        lane_reason = "the first of the voices"
    voices = request.voices
    if request.flow == "live":
        voices, lane_reason = _live_sides(request), "one of the two sessions"
    return Route(
        skill=_skill(request),
        flow=request.flow,
        role=request.role,
        access=request.access,
        voices=voices,
        lane=candidate.lane,
        profile=candidate.profile,
        model=launch.model,
        effort=launch.effort,
        billing=plan.roster.billing(candidate),
        check=request.check.command if request.check else None,
        reasons=plan.reasons | {"lane": lane_reason},
        notices=(*plan.notices, *plan.choice.notices),
        forecast=plan.forecast,
    )


def _live_sides(request: Request) -> list[str]:
    from tfx_plugin.flows.live import Pairing

    return decode(Pairing, request.particulars).clis


def _skill(request: Request) -> str:
    if request.flow in _FLOWS_WITH_A_SKILL:
        return f"tfx-{request.flow}"
    if role_table().role(request.role).web:
        return "tfx-research"
    return _SKILL_OF_ROLE.get(request.role, "tfx-consensus" if request.flow == "consensus" else "tfx-auto")
