"""Test, fix, retest. A check that passes at once costs no model call, unless a council is to look beyond it."""

from dataclasses import dataclass

from tfx_plugin.flows import COUNCIL_FLAGS, RETRY_FLAGS, WORKER_FLAGS, Flow
from tfx_plugin.runs.context import Draft, RunContext, job_request
from tfx_plugin.steps.council import Council, CouncilParams, pick_reviewers
from tfx_plugin.steps.council_review import agreed_findings, findings_for_prompt
from tfx_plugin.steps.proof import prover_in_tree
from tfx_plugin.steps.retry import work_until_accepted

_FIND = (
    "The tests pass. Find the failures that they miss, where the request points, or else in the uncommitted work, "
    "or else in the whole project: the input or sequence of steps, and what goes wrong."
)
_FIX = "Fix these bugs, each with a test that fails without the fix."


@dataclass(frozen=True, kw_only=True)
class QaParams(CouncilParams):
    deep: bool = False


def prepare(draft: Draft, params: QaParams) -> QaParams:
    draft.change(task=f"Make the check pass by fixing the code. {draft.request.task}".strip())
    return pick_reviewers(draft, params, wanted=params.deep)


def run_flow(ctx: RunContext, params: QaParams) -> None:
    request = ctx.run.request
    judge = prover_in_tree(ctx)
    judge.tolerates_old_failures = False
    with ctx.tree.watching():
        if failure := judge.first_failure():
            work_until_accepted(
                ctx, job_request(ctx, "fix", request.role, lane=request.lane, task=request.task), judge, known=failure
            )
        if not params.deep:
            return
        council = Council(ctx, params)
        if bugs := agreed_findings(council, "qa-tester", _FIND):
            summary = ctx.run.record.answer_path
            step = "mend-" + "-".join(council.present)
            work_until_accepted(
                ctx,
                job_request(ctx, step, request.role, lane=request.lane, task=_FIX, bugs=findings_for_prompt(bugs)),
                judge,
            )
            ctx.run.update(answer_path=summary)
    council.require_all_answered()


FLOW = Flow(
    run=run_flow,
    params=QaParams,
    prepare=prepare,
    access="write",
    check="required",
    accepts=WORKER_FLAGS | RETRY_FLAGS | COUNCIL_FLAGS | {"deep"},
    role="executor",
    argument="[FOCUS]",
    skill="tfx-qa",
    help="""Run the check, have a worker fix its failures, and run it again, three times at most.

    With --deep, three vendors then look for bugs that the check misses, and those that two agree on are fixed.
    """,
)
