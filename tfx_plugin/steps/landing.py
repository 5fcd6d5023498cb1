"""Landing branches: they are merged outside the user's tree, checked together, and only then copied into it."""

import dataclasses
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

from tfx_plugin.git import commits
from tfx_plugin.git.landing import BaseRef
from tfx_plugin.runs.context import RunContext, job_request
from tfx_plugin.runs.records import Check
from tfx_plugin.runs.run import NotDone, Run
from tfx_plugin.runs.worktrees import check_inside, inside, open_worktree, remove_worktree
from tfx_plugin.state.text import some_of
from tfx_plugin.steps.proof import check_judge
from tfx_plugin.steps.retry import work_until_accepted
from tfx_plugin.steps.workers import commit_all

LAST_MERGE = "last-merge"
"""The step in which `tfx merge` tells a run that more of its work has landed."""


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

    @property
    def problems(self) -> list[str]:
        held_back = ["nothing has landed, as the rest alone fails the check"] if self.is_held_back else []
        return [f"{each.worker} conflicts in {some_of(each.files)}" for each in self.conflicts] + held_back


def merge_and_land(
    ctx: RunContext, base_ref: BaseRef, branches: Mapping[str, str], *, lacks_branches: bool = False
) -> MergeResult:
    """Land the branches that merge cleanly. Each is given as its name and its last commit."""
    run = ctx.run
    # A resumed run starts this afresh if it has more branches than before, or some were merged meanwhile.
    key = " ".join([*branches.values(), run.store.step(run.id, LAST_MERGE) or ""])
    name = "merged-" + hashlib.sha256(key.encode()).hexdigest()[:4]
    result = run.step(name, MergeResult, lambda: _combine(base_ref, branches))
    if len(result.conflicts) == len(branches):
        return result
    commit = result.commit
    if check := run.request.check:
        is_complete = not (lacks_branches or result.conflicts)
        commit = run.step(f"{name}-checked", str, lambda: _checked(ctx, name, result.commit, check, is_complete))
        if not commit:
            return dataclasses.replace(result, is_held_back=True)
    with ctx.tree.watching():
        run.step(f"{name}-landed", bool, lambda: _land(ctx, base_ref, name, result.start, commit))
    return result


def merge_command(run: Run, branch: str) -> str:
    """What lands this branch later. Of a race, only the one that is named lands."""
    keeper = run.store.get(run.record.merges or run.id)
    return f"tfx merge {keeper.id}" + (f" --branch {branch}" if keeper.flow == "race" else "")


def _combine(base_ref: BaseRef, branches: Mapping[str, str]) -> MergeResult:
    commit = start = base_ref.catch_up()
    conflicts = []
    for name, tip in branches.items():
        merged = commits.merge(base_ref.root, commit, tip, f"Merge {name}")
        if merged.commit:
            commit = merged.commit
        else:
            conflicts.append(Conflict(name, merged.conflicts))
    return MergeResult(start, commit, conflicts)


def _checked(ctx: RunContext, name: str, commit: str, check: Check, is_complete: bool) -> str:
    """The commit that has passed. Empty if the check fails while a branch is missing, which no worker can fix."""
    run, request = ctx.run, ctx.run.request
    worktree = open_worktree(run, name, commit, ctx.lanes.settings.limits)
    judge = check_judge(ctx, check_inside(worktree, check))
    if (failure := judge(name)) is None:
        return commit_all(worktree, "Keep what the check left")
    if not is_complete:
        remove_worktree(run, worktree)
        return ""
    kept = f"fix it in {worktree.path}, then run `{merge_command(run, name)}`"
    if run.record.merges or request.retry == "0":
        raise NotDone(
            "failed", f"nothing has landed: on the merged work, {failure.reason}", fix=f"{failure.fix}; {kept}"
        )
    situation = "Several workers each did a part of the task, and their work has been merged here."
    cwd = inside(worktree, request.cwd)
    repair = job_request(ctx, name, request.role, lane=request.lane, task=request.task, cwd=cwd, situation=situation)
    try:
        work_until_accepted(ctx, repair, judge, known=failure)
    except NotDone as end:
        worktree.commit("Try to fix the merged work")
        raise NotDone(end.status, f"nothing has landed: {end.message}", fix=f"{end.fix}; or {kept}") from None
    # The worker may have got it to pass by way of ignored files, which do not land.
    ctx.tree.is_unproven = True
    return commit_all(worktree, "Fix the merged work")


def _land(ctx: RunContext, base_ref: BaseRef, name: str, start: str, commit: str) -> bool:
    run = ctx.run
    run.stop_if_cancelled()
    # What the check saw is no longer what the user has; the flow's end checks again.
    if commits.differing(run.root, start, base_ref.catch_up()):
        ctx.tree.is_unproven = True
    if conflicts := base_ref.land(commit).conflicts:
        message = f"nothing has landed: the work conflicts with your own {some_of(conflicts)}"
        raise NotDone(
            "conflict", message, fix=f"move it aside if git ignores it, then run `{merge_command(run, name)}`"
        )
    run.log(f"{name} has landed")
    return True
