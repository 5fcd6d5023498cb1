"""Quick mode: one worker, then the check, whose failure goes back to the same worker."""

from tfx_plugin.flows import FLEET_FLAGS, RETRY_FLAGS, WORKER_FLAGS, Flow, NoParams
from tfx_plugin.runs.context import RunContext, job_request
from tfx_plugin.runs.job import JobRequest
from tfx_plugin.steps.proof import AttemptFailure, Judge, prover_in_tree
from tfx_plugin.steps.retry import as_reply, needs_verifier, stop_if_it_asked, work_until_accepted


def run_flow(ctx: RunContext, _: NoParams) -> None:
    run = ctx.run
    with ctx.tree.watching():
        if run.request.access == "read":
            from tfx_plugin.runs import commit_copy

            with commit_copy.continued(ctx):
                work_until_accepted(ctx, _first_job(ctx), lambda label, _: _check_after_reading(ctx, label))
            return
        judge: Judge
        judge = prover = prover_in_tree(ctx)
        prover.baseline()
        if needs_verifier(run.request):
            from tfx_plugin.steps.verify import verifier_judge

            judge = verifier_judge(ctx, prover, prover.is_untouched)
        else:
            prover.needs_work_while_failing = True
        job = work_until_accepted(ctx, _first_job(ctx), judge)
    if not run.record.changed and not run.request.continues:
        stop_if_it_asked(job)


def _first_job(ctx: RunContext) -> JobRequest:
    request = ctx.run.request
    return as_reply(ctx, job_request(ctx, "work", request.role, lane=request.lane, task=request.task))


def _check_after_reading(ctx: RunContext, label: str) -> AttemptFailure | None:
    """The result is reported, but a run that changes nothing is never verified."""
    if (check := ctx.run.request.check) is None:
        return None
    ctx.run.update(check=(result := ctx.check(f"check-{label}", check)))
    reason = f"the check failed with exit {result.exit_code}"
    return None if result.passed else AttemptFailure(reason, "", f"read {result.log_path}")


FLOW = Flow(
    run=run_flow,
    params=NoParams,
    access="role",
    check="optional",
    accepts=WORKER_FLAGS | {"no_baseline"} | RETRY_FLAGS | FLEET_FLAGS,
    takes_ladder=True,
)
