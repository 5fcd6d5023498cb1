"""A plan: by one planner, or revised until an architect and a critic of other vendors have no objection."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

from tfx_plugin.flows.advice.schemas import TEXT, WORDS, list_of, record
from tfx_plugin.flows.voices.council import Council
from tfx_plugin.flows.voices.leading import opening
from tfx_plugin.flows.work.orders import order
from tfx_plugin.runs import report
from tfx_plugin.runs.answers import ask
from tfx_plugin.runs.codec import build
from tfx_plugin.runs.crew import Crew, Order
from tfx_plugin.runs.run import Run
from tfx_plugin.templates.render import render

MAX_REVISIONS = 2
_STEP = {
    "title": WORDS,
    "detail": TEXT | {"description": "enough for a worker who has seen nothing but this plan"},
    "files": list_of(WORDS),
    "check": TEXT | {"description": "how to tell that the step is done"},
}
_STEPS = list_of(record(_STEP, only_required="title"), minItems=1)
_PLAN = record({"approach": TEXT, "steps": _STEPS, "risks": list_of(WORDS)}, only_required="steps")
_OBJECTIONS = record({"objections": list_of(WORDS)})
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
class Draft:
    planner: str
    steps: list[Step]
    approach: str = ""
    risks: list[str] = field(default_factory=list)

    @property
    def unsigned(self) -> str:
        return json.dumps({name: part for name, part in asdict(self).items() if name != "planner"}, ensure_ascii=False)


@dataclass(frozen=True)
class Judgement:
    role: str
    lane: str
    objections: list[str]


def flow(crew: Crew) -> None:
    run, request, council = crew.run, crew.run.request, Council(crew)
    with crew.tree.watching():
        if not council.lanes:
            _leave(run, _draft(crew, order(crew, "plan", "planner", lane=request.lane, task=request.task)))
            return
        draft = opening(council, Draft, lambda lane: _draft(crew, council.order("plan", "planner", lane, request.task)))
        seats, revisions = _seats(council, draft.planner), 0
        judgements = _judge(council, seats, draft, revisions)
        while revisions < MAX_REVISIONS and (revised := _revise(council, draft, judgements, revisions)):
            draft, revisions = revised, revisions + 1
            judgements = _judge(council, seats, draft, revisions)
    is_independent = bool(council.vendors(each.lane for each in judgements) - council.vendors([draft.planner]))
    if judgements and not is_independent:
        run.notice("not independent: only the planner's own vendor judged the plan")
    verdict = "approve" if is_independent and not council.absent else "incomplete"
    if any(each.objections for each in judgements):
        verdict = "changes"
    _leave(run, draft, verdict=verdict, independent=is_independent, revisions=revisions, judges=judgements)
    council.adjourn()


def _draft(crew: Crew, asking: Order) -> Draft:
    answer, job = ask(crew, asking, _PLAN, dict)
    return build(Draft, answer | {"planner": job.lane})


def _seats(council: Council, planner: str) -> dict[str, list[str]]:
    """Each judge's roles. A lone judge has both, in sessions of their own."""
    rivals = [lane for lane in council.lanes if council.vendors([lane]) != council.vendors([planner])]
    architect, *critics = rivals or [lane for lane in council.lanes if lane != planner] or [planner]
    return {architect: ["architect"] if critics else ["architect", "critic"]} | {lane: ["critic"] for lane in critics}


def _judge(council: Council, seats: Mapping[str, list[str]], draft: Draft, number: int) -> list[Judgement]:
    def judgement(lane: str, role: str) -> Judgement:
        material = {"original_task": council.crew.run.request.task, "plan": draft.unsigned}
        asking = council.order(f"{role}-{number}", role, lane, _JUDGE, **material)
        return Judgement(role, lane, council.ask(asking, _OBJECTIONS, dict)["objections"])

    judges = [lane for lane in seats if lane in council.present]
    heard = council.each(lambda lane: [judgement(lane, role) for role in seats[lane]], judges)
    return [each for judgements in heard.values() for each in judgements]


def _revise(council: Council, draft: Draft, judgements: Sequence[Judgement], number: int) -> Draft | None:
    """None if nobody objects, or the planner gives no answer."""
    objections = "\n".join(f"- {objection}" for each in judgements for objection in each.objections)
    if not objections:
        return None
    material = {"original_task": council.crew.run.request.task, "plan": draft.unsigned, "objections": objections}
    asking = council.order(f"revise-{number}", "planner", draft.planner, _REVISE, **material)
    return council.each(lambda _: _draft(council.crew, asking), [draft.planner]).get(draft.planner)


def _leave(run: Run, draft: Draft, **judged: object) -> None:
    fields = vars(draft) | judged
    report.leave(run, render("reports/plan", task=run.request.task, **fields), fields)
    run.notice(f"to carry it out: tfx auto - < {shlex.quote(str(run.record.answer_path))}")
