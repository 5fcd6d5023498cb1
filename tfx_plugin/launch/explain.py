"""What a request would do, and why, for `tfx route` and `--dry-run`."""

import contextlib
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from tfx_plugin import flows
from tfx_plugin.launch.reviews import authors_of
from tfx_plugin.launch.start import RunPlan
from tfx_plugin.routing.intent import REVIEWERS
from tfx_plugin.routing.roles import AllAtLimit, role_table
from tfx_plugin.runs.context import Forecast
from tfx_plugin.runs.job import JobRequest, lane_job
from tfx_plugin.runs.records import Request, decode
from tfx_plugin.state.literals import Access, Billing
from tfx_plugin.state.text import one_line

_TITLE_CHARS = 200
_SKILL_OF_ROLE = {
    **dict.fromkeys(REVIEWERS, "tfx-review"),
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
    summary: str
    """Who gets which task, in one line, for Claude Code's permission dialog."""


def explain(plan: RunPlan) -> Route:
    plan = _apart_from_authors(plan)
    draft, request, candidate = plan.draft, plan.draft.request, plan.first_job.candidate
    # Only the lane knows whether the user's own profile changes the model, or whether it would refuse.
    with tempfile.TemporaryDirectory() as scratch:
        job = JobRequest("route", request.role, "", Path(request.cwd), request.access)
        task = lane_job(draft.lanes, job, candidate, Path(scratch), draft.root)
        launch = draft.lanes.lane(candidate.lane).launch(task)
    passed_over = "; ".join(obstacle.reason for obstacle in plan.first_job.passed_over)
    lane_reason = "you named it" if request.lane else passed_over or f"the first choice for {request.role}"
    if draft.lanes.authors and draft.lanes.vendor(candidate.lane) not in draft.lanes.authors:
        lane_reason = "its vendor did not write the change"
    if draft.council_lanes and request.access == "read":
        lane_reason = "the first of the lanes that are asked"
    who = ", ".join(draft.council_lanes) if draft.council_lanes and request.access == "read" else candidate.lane
    if request.access != "read" and request.flow != "quick":
        who += " and other lanes" if not request.lane or request.flow == "deep" else ""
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
        summary=f"{who} ({request.flow}, {request.access} access): {one_line(request.task, _TITLE_CHARS)}".rstrip(": "),
    )


def _apart_from_authors(plan: RunPlan) -> RunPlan:
    """The review flow chooses its reviewer once it runs."""
    draft, request = plan.draft, plan.draft.request
    if request.flow == "review" and not (request.lane or draft.council_lanes):
        draft.lanes.authors = authors_of(draft.root, decode(flows.load("review").params, request.params).span)
        with contextlib.suppress(AllAtLimit):
            return replace(plan, first_job=draft.lanes.pick(request.role, None))
    return plan


def _skill(request: Request) -> str:
    if skill := flows.load(request.flow).skill:
        return skill
    if request.retry == "ralph" and request.flow == "deep":
        return "tfx-persist"
    if request.flow == "team":
        return "tfx-multi"
    return "tfx-research" if role_table().role(request.role).web else _SKILL_OF_ROLE.get(request.role, "tfx-auto")
