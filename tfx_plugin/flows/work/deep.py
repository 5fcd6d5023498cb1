"""Deep mode: expand, plan, execute, QA, validate. Another vendor criticises the plan and reviews the result."""

import dataclasses

from tfx_plugin.flows.teams import team
from tfx_plugin.flows.work.opinions import judge_changes, second_opinion
from tfx_plugin.flows.work.orders import order, require_ok, said
from tfx_plugin.flows.work.persistence import Setback, by_check, persist
from tfx_plugin.runs.crew import Crew, Order
from tfx_plugin.runs.records import Job
from tfx_plugin.runs.run import NotDone
from tfx_plugin.templates.render import render

PLAN_ROUNDS = 2
REVIEW_ROUNDS = 3
_EXPAND = (
    "Turn the original task into requirements: what must be true afterwards, the edge cases, what must not change, "
    "and what is out of scope. Where it is ambiguous, choose the likeliest reading and say so."
)
_PLAN = "Plan how to meet the requirements."
_CRITIQUE = "Would this plan, followed as written, meet the requirements? Check it against the code."


def flow(crew: Crew) -> None:
    requirements = said(_think(crew, _led(crew, "expand", "analyst", _EXPAND)))
    material = {"requirements": requirements, **_plan(crew, requirements)}
    with crew.tree.watching():
        if crew.run.request.team:
            team.flow(crew, **material)
            _validate(crew, None, material)
        else:
            _validate(crew, _execute(crew, "execute", material), material)


def _led(crew: Crew, step: str, role: str, task: str, **material: str) -> Order:
    request = crew.run.request
    return order(
        crew, step, role, lane=request.lead or request.lane, task=task, cwd=None, original_task=request.task, **material
    )


def _think(crew: Crew, asking: Order) -> Job:
    job = crew.work(asking)
    require_ok(job)
    return job


def _plan(crew: Crew, requirements: str) -> dict[str, str]:
    asking = first = _led(crew, "plan-1", "planner", _PLAN, requirements=requirements)
    for number in range(1, PLAN_ROUNDS + 1):
        job = _think(crew, asking)
        plan = said(job)
        try:
            opinion = second_opinion(
                crew, f"critique-{number}", "critic", [job], _CRITIQUE, requirements=requirements, plan=plan
            )
        except NotDone as silence:
            crew.run.notice(f"the plan went uncriticised: {silence.message}")
            return {"plan": plan}
        if opinion.approve:
            return {"plan": plan}
        revise = render("prompts/revise_plan", objections=opinion.reasons)
        prompt = f"{first.prompt}\n\n<plan>\n{plan}\n</plan>\n\n{revise}"
        asking = dataclasses.replace(first, step=f"plan-{number + 1}", prompt=prompt, follows=job, follow_up=revise)
    crew.run.notice(f"the critic still objected after {PLAN_ROUNDS} plans; the worker was given its objections")
    return {"plan": plan, "objections_to_the_plan": opinion.reasons}


def _execute(
    crew: Crew, step: str, material: dict[str, str], follows: Job | None = None, known: Setback | None = None
) -> Job:
    """The work, and QA: the check, fed back until it passes."""
    request = crew.run.request
    first = order(crew, step, request.role, lane=request.lane, task=request.task, cwd=None, **material)
    return persist(crew, dataclasses.replace(first, follows=follows), by_check(crew, request.check), known=known)


def _validate(crew: Crew, author: Job | None, material: dict[str, str]) -> None:
    run = crew.run
    for number in range(1, REVIEW_ROUNDS + 1):
        opinion = judge_changes(crew, f"validate-{number}", "code-reviewer", **material)
        if opinion.approve:
            if run.request.check is None:
                run.notice(opinion.caveat)
            return
        if number < REVIEW_ROUNDS:
            setback = Setback("the reviewer did not approve", opinion.reasons, "")
            author = _execute(crew, f"mend-{number}", material, author, setback)
            # The next reviewer starts from these, so that the rounds converge.
            material = material | {"what_the_last_review_asked_for": opinion.reasons}
    message = f"after {REVIEW_ROUNDS} reviews, {opinion.lane} still does not approve: {opinion.reasons[:600]}"
    raise NotDone(
        "failed", message, fix=f"judge for yourself with `tfx diff {run.id}`; `tfx undo {run.id}` takes it back"
    )
