"""What a request would do, and why, for `tfx route` and `--dry-run`."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin import flows
from tfx_plugin.launch.start import RunPlan
from tfx_plugin.routing.roles import role_table
from tfx_plugin.runs.context import Forecast
from tfx_plugin.runs.job import JobRequest, lane_job
from tfx_plugin.runs.records import Request
from tfx_plugin.state.literals import Access, Billing

_SKILL_OF_ROLE = {
    "code-reviewer": "tfx-review",
    "quality-reviewer": "tfx-review",
    "security-reviewer": "tfx-review",
    "planner": "tfx-plan",
    "analyst": "tfx-analysis",
    "architect": "tfx-analysis",
    "deslop": "tfx-deslop",
}
_CHECK_REASONS = {
    "flag": "named by --check",
    "project": "set in the project's config.toml",
    "found": "found in the project; --no-check turns that off",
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


def explain(plan: RunPlan) -> Route:
    draft, request, candidate = plan.draft, plan.draft.request, plan.first_job.candidate
    # Only the lane knows whether the user's own profile changes the model, or whether it would refuse.
    with tempfile.TemporaryDirectory() as scratch:
        job = JobRequest("route", request.role, "", Path(request.cwd), request.access)
        task = lane_job(draft.lanes, job, candidate, Path(scratch), draft.root)
        launch = draft.lanes.lane(candidate.lane).launch(task)
    passed_over = "; ".join(obstacle.reason for obstacle in plan.first_job.passed_over)
    lane_reason = "you named it" if request.lane else passed_over or f"the first choice for {request.role}"
    if draft.council_lanes and request.access == "read":
        lane_reason = "the first of the lanes that are asked"
    return Route(
        skill=_skill(request),
        flow=request.flow,
        role=request.role,
        access=request.access,
        voices=draft.council_lanes,
        lane=candidate.lane,
        profile=candidate.profile,
        model=launch.model,
        effort=launch.effort,
        billing=draft.lanes.billing(candidate),
        check=request.check.command if request.check else None,
        reasons=plan.reasons
        | {"lane": lane_reason}
        | ({"check": _CHECK_REASONS[request.check.origin]} if request.check else {}),
        notices=(*draft.notices, *plan.first_job.notices),
        forecast=draft.forecast,
    )


def _skill(request: Request) -> str:
    if skill := flows.load(request.flow).skill:
        return skill
    return "tfx-research" if role_table().role(request.role).web else _SKILL_OF_ROLE.get(request.role, "tfx-auto")
