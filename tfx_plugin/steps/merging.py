"""Merging branches outside the user's tree, and proving that they work together."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.git import commits
from tfx_plugin.runs.context import RunContext, job_request
from tfx_plugin.runs.records import CheckResult
from tfx_plugin.runs.run import NotDone, Run
from tfx_plugin.runs.worktrees import inside, open_worktree, remove_worktree
from tfx_plugin.state.text import some_of
from tfx_plugin.steps.proof import Prover, prover_in_worktree
from tfx_plugin.steps.proof.verdict import Verdict
from tfx_plugin.steps.retry import work_until_accepted
from tfx_plugin.steps.workers import commit_all


@dataclass(frozen=True)
class Conflict:
    worker: str
    files: list[str]


@dataclass(frozen=True)
class MergeResult:
    """The user's tree at `start`, with the branches that merge cleanly."""

    start: str
    commit: str
    conflicts: list[Conflict]
    is_held_back: bool = False
    """It fails the check without the branches that are missing."""
    shortfall: str = ""
    """What is still wrong although the work, or some of it, has landed."""

    @property
    def problems(self) -> list[str]:
        held_back = ["nothing has landed, as the rest alone fails the check"] if self.is_held_back else []
        return [f"{each.worker} conflicts in {some_of(each.files)}" for each in self.conflicts] + held_back

    def require_complete(self, run_id: str) -> None:
        if self.shortfall:
            raise NotDone("partial", self.shortfall, fix=f"`tfx logs {run_id}` names the logs of the checks")


@dataclass(frozen=True)
class Proven:
    commit: str
    """Empty if nothing may land."""
    result: CheckResult | None = None
    shortfall: str = ""


def merge_command(run: Run, branch: str) -> str:
    """What lands this branch later. Of a race, only the one that is named lands."""
    keeper = run.store.get(run.record.merges or run.id)
    if keeper.flow == "live_merge":
        return f"tfx live merge -s {json.loads(run.request.params)['session']}"
    return f"tfx merge {keeper.id}" + (f" --branch {branch}" if keeper.flow == "race" else "")


def merge_branches(root: Path, start: str, branches: Mapping[str, str]) -> MergeResult:
    commit, conflicts = start, []
    for name, tip in branches.items():
        merged = commits.merge(root, commit, tip, f"Merge {name}")
        if merged.commit:
            commit = merged.commit
        else:
            conflicts.append(Conflict(name, merged.conflicts))
    return MergeResult(start, commit, conflicts)


def prove_merged(
    ctx: RunContext, name: str, merged: MergeResult, branches: Mapping[str, str], is_complete: bool
) -> Proven:
    """Judge the merged work. If it fails, find whose branch broke it, try a repair, and else take the others'."""
    run, request = ctx.run, ctx.run.request
    worktree = open_worktree(run, name, merged.commit, ctx.lanes.settings.limits)
    prover = prover_in_worktree(ctx, worktree, merged.start)
    # A merge has no worker of its own, and an interrupted one may have landed the work already.
    prover.allows_no_change = all(job.access == "read" for job in run.store.jobs(run.id))
    can_repair = is_complete and not (run.record.merges or request.retry == "0")

    def accepted(message: str, shortfall: str = "") -> Proven:
        return Proven(commit_all(worktree, message), prover.verdict.result if prover.verdict else None, shortfall)

    if (failure := prover(name, not can_repair)) is None:
        return accepted("Keep what the check left")
    if failure.is_partial and not can_repair:
        return accepted("Keep what the check left", f"nothing broke, but {failure.reason}, as it did before")
    is_broken = prover.verdict is not None and (prover.verdict.state == "fails" or prover.verdict.dispute is not None)
    rest = _without_culprits(ctx, name, merged.start, branches) if is_broken and len(branches) > 1 else None
    end = NotDone("failed", f"on the merged work, {failure.reason}", fix=failure.fix)
    if can_repair:
        situation = "Several workers each did a part of the task, and their work has been merged here."
        situation += f" {rest.blame}." if rest else ""
        cwd = inside(worktree, request.cwd)
        repair = job_request(
            ctx, name, request.role, lane=request.lane, task=request.task, cwd=cwd, situation=situation
        )
        try:
            work_until_accepted(ctx, repair, prover, known=failure)
            return accepted("Fix the merged work")
        except NotDone as gave_up:
            if gave_up.status == "partial":
                return accepted("Fix the merged work", gave_up.message)
            worktree.commit("Try to fix the merged work")
            end = gave_up
    if rest and end.status != "needs_input":
        if worktree.tip() == merged.commit:
            remove_worktree(run, worktree)
        rest.prover.record_verdict(rest.verdict)
        return Proven(
            rest.commit, rest.verdict.result, f"{rest.blame}, so only the others have landed: {failure.reason}"
        )
    if not is_complete:
        remove_worktree(run, worktree)
        return Proven("")
    kept = f"fix it in {worktree.path}, then run `{merge_command(run, name)}`"
    raise NotDone(end.status, f"nothing has landed: {end.message}", fix=f"{end.fix}; or {kept}")


@dataclass(frozen=True)
class _Rest:
    """The work without the branches that break it."""

    commit: str
    culprits: list[str]
    prover: Prover
    verdict: Verdict

    @property
    def blame(self) -> str:
        return f"the work of {' and '.join(self.culprits)} breaks the check"


def _without_culprits(ctx: RunContext, name: str, start: str, branches: Mapping[str, str]) -> _Rest | None:
    """Leave out one branch at a time. If no single one is to blame, add them one by one, keeping each that holds."""
    run, results = ctx.run, dict[tuple[str, ...], _Rest | None]()

    def attempt(kept: tuple[str, ...]) -> _Rest | None:
        if kept not in results:
            results[kept] = _try_branches(ctx, f"{name}-try-{len(results) + 1}", start, branches, kept)
        return results[kept]

    run.log("looking for the worker whose work breaks the check")
    for culprit in reversed(list(branches)):
        if rest := attempt(tuple(each for each in branches if each != culprit)):
            return rest
    best, kept = None, tuple[str, ...]()
    for each in branches:
        if len(kept) + 1 < len(branches) and (rest := attempt((*kept, each))):
            best, kept = rest, (*kept, each)
    return best


def _try_branches(
    ctx: RunContext, label: str, start: str, branches: Mapping[str, str], kept: tuple[str, ...]
) -> _Rest | None:
    run = ctx.run
    merged = merge_branches(run.root, start, {name: branches[name] for name in kept})
    if merged.conflicts or not commits.differing(run.root, start, merged.commit):
        return None
    worktree = open_worktree(run, label, merged.commit, ctx.lanes.settings.limits)
    try:
        prover = prover_in_worktree(ctx, worktree, start)
        verdict = prover.examine(label)
    finally:
        remove_worktree(run, worktree)
    # Where the runner names no tests, a failure before and after says nothing about what broke.
    holds = verdict.state == "passes" or (verdict.state == "no_worse" and verdict.proof.still_failing)
    culprits = [name for name in branches if not commits.contains(run.root, merged.commit, branches[name])]
    return _Rest(merged.commit, culprits, prover, verdict) if holds and culprits and not verdict.dispute else None
