"""A plan: by one planner, or revised until an architect and a critic of other vendors have no objection."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

from tfx_plugin.flows import COUNCIL_FLAGS, FLEET_FLAGS, JOB_FLAGS, Flow
from tfx_plugin.runs.context import Draft, RunContext, job_request
from tfx_plugin.runs.job import JobRequest
from tfx_plugin.runs.records import from_json
from tfx_plugin.runs.run import Run, save_report
from tfx_plugin.state.errors import Misuse
from tfx_plugin.steps.answers import NONBLANK, TEXT, ask, list_of, object_of
from tfx_plugin.steps.council import Council, CouncilParams, ask_lead, pick_reviewers
from tfx_plugin.templates.render import render

MAX_REVISIONS = 2
_STEP = {
    "title": NONBLANK,
    "detail": TEXT | {"description": "enough for a worker who has seen nothing but this plan"},
    "files": list_of(NONBLANK),
    "check": TEXT | {"description": "how to tell that the step is done"},
}
_STEPS = list_of(object_of(_STEP, only_required="title"), minItems=1)
_PLAN = object_of({"approach": TEXT, "steps": _STEPS, "risks": list_of(NONBLANK)}, only_required="steps")
_OBJECTIONS = object_of({"objections": list_of(NONBLANK)})
_JUDGE = (
    "Would this plan, followed as written, carry out the original task? Check it against the code. Object only to "
    "what has to be mended before work starts, and say how; an empty list accepts the plan."
)
_REVISE = "Give the whole plan again, mended where the objections are right. Where one is wrong, say why in the risks."


@dataclass(frozen=True)
class Step:
    title: str
    detail: str = ""
    files: list[str] = field(default_factory=list)
    check: str = ""


@dataclass(frozen=True)
class Plan:
    planner: str
    steps: list[Step]
    approach: str = ""
    risks: list[str] = field(default_factory=list)

    @property
    def anonymous_json(self) -> str:
        return json.dumps({name: part for name, part in asdict(self).items() if name != "planner"}, ensure_ascii=False)


@dataclass(frozen=True)
class Judgement:
    role: str
    lane: str
    objections: list[str]


@dataclass(frozen=True, kw_only=True)
class PlanParams(CouncilParams):
    deep: bool = False


def prepare(draft: Draft, params: PlanParams) -> PlanParams:
    params = pick_reviewers(draft, params, wanted=params.deep)
    if params.lead and not params.deep:
        if draft.request.lane:
            raise Misuse("--lead and --cli both name the one planner", fix="drop one of them")
        draft.change(lane=params.lead)
    return params


def run_flow(ctx: RunContext, params: PlanParams) -> None:
    run, request, council = ctx.run, ctx.run.request, Council(ctx, params)
    with ctx.tree.watching():
        if not council.lanes:
            _save_plan(run, _draft(ctx, job_request(ctx, "plan", "planner", lane=request.lane, task=request.task)))
            return
        draft = ask_lead(
            council, Plan, lambda lane: _draft(ctx, council.request("plan", "planner", lane, request.task))
        )
        roles, revisions = _assign_roles(council, draft.planner), 0
        judgements = _judge(council, roles, draft, revisions)
        while revisions < MAX_REVISIONS and (revised := _revise(council, draft, judgements, revisions)):
            draft, revisions = revised, revisions + 1
            judgements = _judge(council, roles, draft, revisions)
    is_independent = bool(council.vendors(each.lane for each in judgements) - council.vendors([draft.planner]))
    if judgements and not is_independent:
        run.notice("not independent: only the planner's own vendor judged the plan")
    verdict = "approve" if is_independent and not council.absent else "incomplete"
    if any(each.objections for each in judgements):
        verdict = "changes"
    _save_plan(run, draft, verdict=verdict, independent=is_independent, revisions=revisions, judges=judgements)
    council.require_all_answered()


def _draft(ctx: RunContext, request: JobRequest) -> Plan:
    answer, job = ask(ctx, request, _PLAN, dict)
    return from_json(Plan, answer | {"planner": job.lane})


def _assign_roles(council: Council, planner: str) -> dict[str, list[str]]:
    """The roles of each reviewing lane. If there is only one, it takes both roles, in separate sessions."""
    rivals = [lane for lane in council.lanes if council.vendors([lane]) != council.vendors([planner])]
    architect, *critics = rivals or [lane for lane in council.lanes if lane != planner] or [planner]
    return {architect: ["architect"] if critics else ["architect", "critic"]} | {lane: ["critic"] for lane in critics}


def _judge(council: Council, roles: Mapping[str, list[str]], draft: Plan, number: int) -> list[Judgement]:
    def judgement(lane: str, role: str) -> Judgement:
        material = {"original_task": council.ctx.run.request.task, "plan": draft.anonymous_json}
        request = council.request(f"{role}-{number}", role, lane, _JUDGE, **material)
        return Judgement(role, lane, council.ask(request, _OBJECTIONS, dict)["objections"])

    judges = [lane for lane in roles if lane in council.present]
    by_lane = council.each(lambda lane: [judgement(lane, role) for role in roles[lane]], judges)
    return [each for judgements in by_lane.values() for each in judgements]


def _revise(council: Council, draft: Plan, judgements: Sequence[Judgement], number: int) -> Plan | None:
    """None if nobody objects, or the planner gives no answer."""
    objections = "\n".join(f"- {objection}" for each in judgements for objection in each.objections)
    if not objections:
        return None
    material = {"original_task": council.ctx.run.request.task, "plan": draft.anonymous_json, "objections": objections}
    request = council.request(f"revise-{number}", "planner", draft.planner, _REVISE, **material)
    return council.each(lambda _: _draft(council.ctx, request), [draft.planner]).get(draft.planner)


def _save_plan(run: Run, draft: Plan, **judged: object) -> None:
    fields = vars(draft) | judged
    save_report(run, render("reports/plan", task=run.request.task, **fields), fields)
    run.notice(f"to carry it out: tfx auto - < {shlex.quote(str(run.record.answer_path))}")


FLOW = Flow(
    run=run_flow,
    params=PlanParams,
    prepare=prepare,
    access="read",
    check="none",
    accepts=JOB_FLAGS | FLEET_FLAGS | COUNCIL_FLAGS | {"cli", "deep", "lead"},
    role="planner",
    skill="tfx-plan",
    help="Have a plan for TASK written and saved. With --deep, an architect and a critic of other vendors review it.",
)
