"""Several workers, each on a part of the task in a worktree of its own."""

from tfx_plugin.flows import FLEET_FLAGS, RETRY_FLAGS, TEAM_FLAGS, WORKER_FLAGS, Flow
from tfx_plugin.runs.context import RunContext, job_request
from tfx_plugin.steps.proof import prover_in_tree
from tfx_plugin.steps.retry import needs_verifier, work_until_accepted
from tfx_plugin.steps.team import TeamParams, build_team, run_team
from tfx_plugin.steps.verify import verifier_judge

_MERGED = "merged"
"""The label for the work as it landed, which has been checked already."""


def run_flow(ctx: RunContext, params: TeamParams) -> None:
    request = ctx.run.request
    run_team(ctx, params)
    if needs_verifier(request):
        prover = prover_in_tree(ctx)
        judge = verifier_judge(ctx, lambda label, is_last: None if label == _MERGED else prover(label, is_last))
        with ctx.tree.watching():
            if failure := judge(_MERGED, False):
                repair = job_request(ctx, "mend", request.role, lane=request.lane, task=request.task)
                work_until_accepted(ctx, repair, judge, known=failure)


FLOW = Flow(
    run=run_flow,
    params=TeamParams,
    prepare=build_team,
    access="role",
    check="optional",
    worktrees=True,
    accepts=WORKER_FLAGS | {"no_baseline"} | RETRY_FLAGS | FLEET_FLAGS | TEAM_FLAGS | {"assign"},
)
