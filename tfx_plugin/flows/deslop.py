"""Removing what two vendors call slop. It is done apart from the user's tree, and lands only if the check passes."""

from collections.abc import Sequence

from tfx_plugin.consensus.findings import Finding
from tfx_plugin.flows import COUNCIL_FLAGS, WORKER_FLAGS, Flow
from tfx_plugin.git import commits
from tfx_plugin.runs.context import Draft, RunContext, job_request, require_ok
from tfx_plugin.runs.run import NotDone
from tfx_plugin.runs.worktrees import base_ref_of, inside, open_worktree, try_remove_merged
from tfx_plugin.state.text import some_of
from tfx_plugin.steps.council import Council, CouncilParams, pick_reviewers
from tfx_plugin.steps.council_review import agreed_findings, findings_for_prompt
from tfx_plugin.steps.landing import merge_and_land, merge_command
from tfx_plugin.steps.proof import baseline_worktree
from tfx_plugin.steps.retry import stop_if_marked
from tfx_plugin.steps.workers import commit_all

_FIND = (
    "Find slop where the request points, or else in the uncommitted work, or else in the whole project: dead code, "
    "wrappers that add nothing, comments that repeat the code, guards against what cannot happen, logic written "
    "twice. Report only what can go without changing behaviour, each with its file and quote. Its severity is low."
)
_REMOVE = "Remove the agreed slop, and nothing else. Edit only the files it names; skip an item that needs another."


def prepare(draft: Draft, params: CouncilParams) -> CouncilParams:
    # A second attempt could pass the check by changing what nobody agreed on.
    draft.change(task=f"Remove slop. {draft.request.task}".strip(), retry="0")
    return pick_reviewers(draft, params)


def run_flow(ctx: RunContext, params: CouncilParams) -> None:
    run, council = ctx.run, Council(ctx, params)
    base_ref = base_ref_of(run.record)
    base = run.step("base", str, base_ref.catch_up)
    with baseline_worktree(ctx, base) as prover:
        prover.required_baseline(must_pass=True)
    if slop := [finding for finding in agreed_findings(council, "quality-reviewer", _FIND) if finding.file]:
        commit = run.step("removed", str, lambda: _remove(ctx, base, slop))
        if commit != base and (problems := merge_and_land(ctx, base_ref, {"deslop": commit}).problems):
            raise NotDone("conflict", problems[0], fix=f"run `{merge_command(run, 'deslop')}` to resolve it")
        try_remove_merged(run)
    council.require_all_answered()


def _remove(ctx: RunContext, base: str, slop: Sequence[Finding]) -> str:
    run, request = ctx.run, ctx.run.request
    worktree = open_worktree(run, "deslop", base, ctx.lanes.settings.limits)
    cwd = inside(worktree, request.cwd)
    job = ctx.work(
        job_request(
            ctx, "deslop", request.role, lane=request.lane, task=_REMOVE, cwd=cwd, slop=findings_for_prompt(slop)
        )
    )
    commit = commit_all(worktree, "Remove agreed slop")
    require_ok(job)
    stop_if_marked(job)
    if others := sorted(set(commits.differing(run.root, base, commit)) - {finding.file for finding in slop}):
        message = f"nothing has landed: the worker also changed {some_of(others)}, where no slop was agreed"
        raise NotDone("failed", message, fix=f"if you want it all the same, run `{merge_command(run, 'deslop')}`")
    return commit


FLOW = Flow(
    run=run_flow,
    params=CouncilParams,
    prepare=prepare,
    access="write",
    check="required",
    worktrees=True,
    accepts=WORKER_FLAGS | COUNCIL_FLAGS,
    role="deslop",
    argument="[FOCUS]",
    skill="tfx-deslop",
    help="""Remove dead code, needless wrappers and noise that two vendors agree on. It lands only if the check passes.

    FOCUS says where to look. By default that is the uncommitted work, or the whole project if there is none.
    """,
)
