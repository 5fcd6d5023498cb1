"""Quick mode: one worker, then the check, whose failure goes back to the same worker."""

import dataclasses

from tfx_plugin.flows import (
    FLEET_FLAGS,
    RETRY_FLAGS,
    WORKER_FLAGS,
    Flow,
    NoParams,
)
from tfx_plugin.runs.context import RunContext, job_request
from tfx_plugin.steps.proof import check_judge
from tfx_plugin.steps.retry import needs_verifier, work_until_accepted


def run_flow(ctx: RunContext, _: NoParams) -> None:
    request = ctx.run.request
    first = job_request(ctx, "work", request.role, lane=request.lane, task=request.task)
    if request.continues:
        first = dataclasses.replace(first, follows=ctx.run.store.job(request.continues), follow_up=first.prompt)
    judge = check_judge(ctx, request.check)
    if needs_verifier(request):
        from tfx_plugin.steps.verify import verifier_judge

        judge = verifier_judge(ctx)
    with ctx.tree.watching():
        work_until_accepted(ctx, first, judge)


FLOW = Flow(
    run=run_flow, params=NoParams, access="role", check="optional", accepts=WORKER_FLAGS | RETRY_FLAGS | FLEET_FLAGS
)
