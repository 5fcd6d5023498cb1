"""A worker carries out the plan, until the check passes and no task is left."""

from tfx_plugin.flows import Flow
from tfx_plugin.flows.tx import openspec, shared
from tfx_plugin.flows.tx.shared import StepParams, prepare_step
from tfx_plugin.runs.context import RunContext, job_request
from tfx_plugin.state.errors import Misuse
from tfx_plugin.steps.proof import AttemptFailure
from tfx_plugin.steps.retry import work_until_accepted

_TASK = (
    "Carry out the OpenSpec change: read its context files, do each open task, and tick it (`- [x]`) once it is "
    "done. Fix what the objection names, if there is one, and any document that your work outdates. "
    "You cannot run `openspec`; do not archive the change."
)


def run_flow(ctx: RunContext, params: StepParams) -> None:
    run, request = ctx.run, ctx.run.request
    with shared.committing(ctx, params.slug, "Apply") as tx:
        prover = shared.prover_for(ctx, tx)

        def judge(label: str, is_last: bool) -> AttemptFailure | None:
            if failure := shared.hook_failure(ctx, tx, label) or prover(label, is_last):
                return failure
            left = openspec.tasks(run.root, tx.slug).left
            return AttemptFailure("tasks are still open", "\n".join(left), "run `tfx tx apply` again") if left else None

        tasks = openspec.tasks(run.root, tx.slug)
        if not tasks.are_planned:
            raise Misuse(f"{tx.slug} has no plan yet", fix="run `tfx tx plan`")
        prover.required_baseline()
        material = {"goal": tx.goal, "openspec_instructions": tasks.instructions, "objection": tx.objection}
        work_until_accepted(
            ctx, job_request(ctx, "apply", request.role, lane=request.lane, task=_TASK, cwd=None, **material), judge
        )
        tx.save(run.root, objection="")


FLOW = Flow(
    run=run_flow,
    params=StepParams,
    prepare=prepare_step,
    access="write",
    check="required",
    accepts={"cli", "context"},
    role="executor",
)
