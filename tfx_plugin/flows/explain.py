"""What a request would do, and why, for `tfx route` and `--dry-run`."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.flows.auto import Plan
from tfx_plugin.runs.jobs import Assignment, prepare
from tfx_plugin.state.words import Access, Billing


@dataclass(frozen=True)
class Route:
    skill: str
    flow: str
    role: str
    access: Access
    lane: str
    profile: str | None
    model: str
    effort: str | None
    billing: Billing
    check: str | None
    reasons: dict[str, str]
    notices: tuple[str, ...]


def explain(plan: Plan) -> Route:
    request, candidate = plan.request, plan.choice.candidate
    # Only the lane knows whether the user's own profile changes the model, or whether it would refuse.
    with tempfile.TemporaryDirectory() as scratch:
        assignment = Assignment("route", request.role, candidate, "", Path(request.cwd), request.access)
        launch = prepare(plan.roster, assignment, Path(scratch))
    passed_over = "; ".join(obstacle.reason for obstacle in plan.choice.passed_over)
    lane_reason = "you named it" if request.lane else passed_over or f"the first choice for {request.role}"
    return Route(
        skill="tfx-auto",
        flow=request.flow,
        role=request.role,
        access=request.access,
        lane=candidate.lane,
        profile=candidate.profile,
        model=launch.model,
        effort=launch.effort,
        billing=plan.roster.billing(candidate),
        check=request.check.command if request.check else None,
        reasons=plan.reasons | {"lane": lane_reason},
        notices=(*plan.notices, *plan.choice.notices),
    )
