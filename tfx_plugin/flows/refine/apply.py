"""Trying one plan in its own worktree, which is removed afterwards whatever the result."""

from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.flows.refine import scope
from tfx_plugin.flows.refine.plans import PlanResult, RefinePlan
from tfx_plugin.flows.refine.scope import KINDS, OverBudget
from tfx_plugin.git import commits
from tfx_plugin.git.worktrees import Worktree
from tfx_plugin.runs.context import REFUSALS, RunContext, job_request
from tfx_plugin.runs.run import NotDone
from tfx_plugin.runs.worktrees import inside, open_worktree, remove_worktree
from tfx_plugin.state.text import one_line, some_of
from tfx_plugin.steps.council_review import findings_for_prompt
from tfx_plugin.steps.proof import AttemptFailure, prover_in_worktree
from tfx_plugin.steps.proof.work import is_test_file
from tfx_plugin.steps.retry import work_until_accepted

_ADDS_RUST_TEST = r"-G#\[([a-z_]+::)?test"


@dataclass(frozen=True)
class _Attempt:
    commit: str
    objection: str | None


def try_plan(ctx: RunContext, name: str, kind: str, plan: RefinePlan, start: str) -> PlanResult:
    """If the work is accepted, the result has one commit on top of `start`."""
    run, unfinished = ctx.run, f"{name}-unfinished"
    left_at = commits.resolve(run.root, run.store.step(run.id, unfinished) or start)
    worktree = open_worktree(run, name, left_at or start, ctx.lanes.settings.limits)
    try:
        return _apply(ctx, worktree, name, kind, plan, start)
    finally:
        # Saved for `tfx resume`, but not on a branch, where `tfx merge` would pick up unchecked work.
        run.store.save_step(run.id, unfinished, worktree.commit(f"{plan.title} (unfinished)"))
        remove_worktree(run, worktree)


def objection(root: Path, kind: str, old: str, new: str) -> str | None:
    """Why a change is rejected, whatever the check would say."""
    if not commits.differing(root, old, new):
        return "nothing was changed"
    if kind == "docs" and (code := scope.code_changes(root, old, new)):
        return f"it changes what may be executable code, in {some_of(code)}"
    if kind == "integrity":
        written = commits.differing(root, old, new, "--diff-filter=AM")
        tests = [file for file in written if is_test_file(file) and not scope.is_document(file)]
        if not (tests or _with_rust_tests(root, old, new)):
            return "it comes with no test"
    return None


def _with_rust_tests(root: Path, old: str, new: str) -> list[str]:
    return [file for file in commits.differing(root, old, new, _ADDS_RUST_TEST) if file.endswith(".rs")]


def _apply(ctx: RunContext, worktree: Worktree, name: str, kind: str, plan: RefinePlan, start: str) -> PlanResult:
    run, request = ctx.run, ctx.run.request
    attempts: list[_Attempt] = []

    def commit() -> _Attempt:
        reasons = "\n".join(f"- {one_line(finding.title, 200)}" for finding in plan.findings)
        squashed = commits.squash(run.root, worktree.commit(plan.title), start, f"{plan.title}\n\n{reasons}")
        if outside := worktree.uncommitted():
            return _Attempt(squashed, f"it changes a submodule or a nested repository: {some_of(outside)}")
        return _Attempt(squashed, objection(run.root, kind, start, squashed))

    prover = prover_in_worktree(ctx, worktree, start)
    prover.needs_failing_test = kind == "integrity"

    def judge(label: str, is_last: bool) -> AttemptFailure | None:
        attempts.append(run.step(f"{label}-made", _Attempt, commit))
        if reason := attempts[-1].objection:
            return AttemptFailure(f"triflux rejected the work: {reason}", KINDS[kind].rule, "")
        if failure := prover(label, is_last):
            return failure
        if kind == "integrity" and prover.verdict and prover.verdict.proof.level == "passing":
            reason = prover.verdict.reason or "its tests pass without the change"
            return AttemptFailure(f"triflux rejected the work: {reason}", KINDS[kind].rule, "")
        return None

    task = f"Carry out this plan, and nothing else. {KINDS[kind].rule}\n\n{plan.title}\n{plan.steps}"
    cwd, findings = inside(worktree, request.cwd), findings_for_prompt(plan.findings)
    work = job_request(
        ctx, name, request.role, lane=request.lane, task=task, cwd=cwd, findings=findings, test=plan.test
    )
    try:
        work_until_accepted(ctx, work, judge)
    except OverBudget:
        return PlanResult("rolled back", "the budget ran out before the work was accepted")
    except NotDone as end:
        if run.store.jobs(run.id)[-1].outcome in REFUSALS:
            raise
        # The worktree is about to go, so there will be nothing to accept or reply to.
        fix = "" if end.status == "needs_input" else end.fix
        return PlanResult("rolled back", "; ".join(filter(None, [end.message, fix])))
    prover.pass_on_as_baseline(attempts[-1].commit)
    return PlanResult("applied", commit=attempts[-1].commit, check=run.record.check, proof=run.record.proof)
