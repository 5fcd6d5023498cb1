"""A worker writes the change's proposal, specs, design and tasks, until OpenSpec accepts them."""

import shlex
import time

from tfx_plugin.flows import Flow
from tfx_plugin.flows.tx import openspec, shared
from tfx_plugin.flows.tx.shared import StepParams, prepare_step
from tfx_plugin.runs.context import Draft, RunContext, job_request
from tfx_plugin.runs.records import Check, CheckResult
from tfx_plugin.steps.proof import AttemptFailure
from tfx_plugin.steps.proof.verdict import outcome_of
from tfx_plugin.steps.retry import work_until_accepted

_TASK = (
    "Plan the goal as an OpenSpec change: write each artifact that the instructions describe, in their order, or "
    "revise it if it is there. Implement nothing. You cannot run `openspec`: read openspec/specs/ instead, and "
    "triflux validates what you write. List only tasks that can be finished in this repository, without a network."
)


def prepare(draft: Draft, params: StepParams) -> StepParams:
    params = prepare_step(draft, params)
    draft.change(check=Check(shlex.join(openspec.validation(params.slug)), draft.request.cwd))
    return params


def run_flow(ctx: RunContext, params: StepParams) -> None:
    run, request = ctx.run, ctx.run.request
    with shared.committing(ctx, params.slug, "Plan") as tx:

        def judge(label: str, _: bool) -> AttemptFailure | None:
            if not openspec.tasks(run.root, tx.slug).are_planned:
                return AttemptFailure(
                    "the plan has no tasks", "Write them as `- [ ]` lines.", "run `tfx tx plan` again"
                )
            return shared.hook_failure(ctx, tx, label) or _validate(ctx, tx.slug, label)

        instructions = run.step("instructions", str, lambda: openspec.planning_instructions(run.root, tx.slug))
        material = {"goal": tx.goal, "openspec_instructions": instructions, "check_that_must_pass": None}
        work_until_accepted(
            ctx, job_request(ctx, "plan", request.role, lane=request.lane, task=_TASK, cwd=None, **material), judge
        )


def _validate(ctx: RunContext, slug: str, label: str) -> AttemptFailure | None:
    run, step = ctx.run, f"check-{label}"

    def validate() -> CheckResult:
        began, log = time.monotonic(), run.record.folder / f"{step}.log"
        done = openspec.try_to_validate(run.root, slug)
        log.write_text(done.stdout + done.stderr, encoding="utf-8")
        return CheckResult(shlex.join(done.args), done.returncode, round(time.monotonic() - began, 2), str(log))

    result = run.step(step, CheckResult, validate)
    run.update(check=result)
    if result.passed:
        return None
    return AttemptFailure("OpenSpec does not accept the plan", outcome_of(result).output, f"read {result.log_path}")


FLOW = Flow(
    run=run_flow,
    params=StepParams,
    prepare=prepare,
    access="write",
    check="none",
    accepts={"cli", "context", "check_access"},
    role="executor",
)
