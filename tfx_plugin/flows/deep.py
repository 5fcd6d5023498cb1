"""Deep mode: expand, plan, execute, QA, validate. Another vendor criticises the plan and reviews the result."""

import dataclasses
from dataclasses import dataclass

from tfx_plugin.flows import COUNCIL_FLAGS, FLEET_FLAGS, RETRY_FLAGS, TEAM_FLAGS, WORKER_FLAGS, Flow
from tfx_plugin.runs.context import Draft, RunContext, answer_of, job_request, require_ok
from tfx_plugin.runs.job import JobRequest
from tfx_plugin.runs.records import Job
from tfx_plugin.runs.run import NotDone
from tfx_plugin.state.errors import Misuse
from tfx_plugin.steps.council import CouncilParams, pick_reviewers
from tfx_plugin.steps.opinions import second_opinion
from tfx_plugin.steps.proof import AttemptFailure, Prover, prover_in_tree
from tfx_plugin.steps.retry import in_answer_to, stop_if_it_asked, work_until_accepted
from tfx_plugin.steps.team import TeamParams, build_team, run_team, team_baseline
from tfx_plugin.steps.verify import judge_changes
from tfx_plugin.templates.render import render

PLAN_ROUNDS = 2
REVIEW_ROUNDS = 3
_EXPAND = (
    "Turn the original task into requirements: what must be true afterwards, the edge cases, what must not change, "
    "and what is out of scope. Where it is ambiguous, choose the likeliest reading and say so."
)
_PLAN = "Plan how to meet the requirements."
_CRITIQUE = "Would this plan, followed as written, meet the requirements? Check it against the code."


@dataclass(frozen=True, kw_only=True)
class DeepParams(TeamParams, CouncilParams):
    """The work may be split among a team, and with `--retry ralph` a council reviews it."""


def prepare(draft: Draft, params: DeepParams) -> DeepParams:
    if params.parallel > 1:
        params = build_team(draft, params)
    elif params.agents or params.max_subtasks:
        raise Misuse("--agents and --max-subtasks are for a team", fix="add --parallel N, or drop them")
    return pick_reviewers(draft, params, wanted=draft.request.retry == "ralph", needs="--retry ralph")


def run_flow(ctx: RunContext, params: DeepParams) -> None:
    prover = prover_in_tree(ctx)
    if params.parallel > 1:
        team_baseline(ctx)
    else:
        with ctx.tree.watching():
            prover.baseline()
    requirements = answer_of(_think(ctx, _lead_request(ctx, params, "expand", "analyst", _EXPAND)))
    material = {"requirements": requirements, **_plan(ctx, params, requirements)}
    with ctx.tree.watching():
        if params.parallel > 1:
            run_team(ctx, params, **material)
            author = None
        else:
            author = _execute(ctx, prover, "execute", material)
            if ctx.run.step("untouched", bool, prover.is_untouched):
                stop_if_it_asked(author)
        _validate(ctx, params, prover, author, material)


def _lead_request(ctx: RunContext, params: DeepParams, step: str, role: str, task: str, **material: str) -> JobRequest:
    request = ctx.run.request
    return job_request(
        ctx, step, role, lane=params.lead or request.lane, task=task, cwd=None, original_task=request.task, **material
    )


def _think(ctx: RunContext, wanted: JobRequest) -> Job:
    job = ctx.work(wanted)
    require_ok(job)
    return job


def _plan(ctx: RunContext, params: DeepParams, requirements: str) -> dict[str, str]:
    wanted = first = _lead_request(ctx, params, "plan-1", "planner", _PLAN, requirements=requirements)
    for number in range(1, PLAN_ROUNDS + 1):
        job = _think(ctx, wanted)
        plan = answer_of(job)
        try:
            opinion = second_opinion(
                ctx, f"critique-{number}", "critic", [job], _CRITIQUE, requirements=requirements, plan=plan
            )
        except NotDone as error:
            ctx.run.notice(f"no critic reviewed the plan: {error.message}")
            return {"plan": plan}
        if opinion.approve:
            return {"plan": plan}
        revise = render("prompts/revise_plan", objections=opinion.reasons)
        prompt = f"{first.prompt}\n\n<plan>\n{plan}\n</plan>\n\n{revise}"
        wanted = dataclasses.replace(first, step=f"plan-{number + 1}", prompt=prompt, follows=job, follow_up=revise)
    ctx.run.notice(f"the critic still objected after {PLAN_ROUNDS} plans; the worker was given its objections")
    return {"plan": plan, "objections_to_the_plan": opinion.reasons}


def _execute(
    ctx: RunContext,
    prover: Prover,
    step: str,
    material: dict[str, str],
    follows: Job | None = None,
    known: AttemptFailure | None = None,
) -> Job:
    """The work, and QA: the check, fed back until it passes."""
    request = ctx.run.request
    first = job_request(ctx, step, request.role, lane=request.lane, task=request.task, cwd=None, **material)
    return work_until_accepted(ctx, dataclasses.replace(first, follows=follows), prover, known=known)


def _validate(
    ctx: RunContext, params: DeepParams, prover: Prover, author: Job | None, material: dict[str, str]
) -> None:
    run = ctx.run
    for number in range(1, REVIEW_ROUNDS + 1):
        opinion = judge_changes(ctx, f"validate-{number}", "code-reviewer", params, **material)
        if opinion.approve:
            if run.request.check is None:
                run.notice(opinion.caveat)
            return
        if number < REVIEW_ROUNDS:
            failure = AttemptFailure("the reviewer did not approve", opinion.reasons, "")
            failure = in_answer_to(author, failure) if author else failure
            author = _execute(ctx, prover, f"mend-{number}", material, author, failure)
            # The next reviewer starts from these, so that the rounds converge.
            material = material | {"what_the_last_review_asked_for": opinion.reasons}
    message = f"after {REVIEW_ROUNDS} reviews, {opinion.lane} still does not approve: {opinion.reasons[:600]}"
    raise NotDone(
        "failed", message, fix=f"judge for yourself with `tfx diff {run.id}`; `tfx undo {run.id}` takes it back"
    )


FLOW = Flow(
    run=run_flow,
    params=DeepParams,
    prepare=prepare,
    access="write",
    check="optional",
    accepts=WORKER_FLAGS | {"no_baseline"} | RETRY_FLAGS | FLEET_FLAGS | TEAM_FLAGS | COUNCIL_FLAGS,
)
