"""Landing branches: they are merged outside the user's tree, checked together, and only then copied into it."""

import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from tfx_plugin.git import commits
from tfx_plugin.git.landing import BaseRef
from tfx_plugin.runs.branch_runs import LAST_MERGE
from tfx_plugin.runs.context import RunContext
from tfx_plugin.runs.records import CheckResult
from tfx_plugin.runs.run import NotDone, Run
from tfx_plugin.runs.worktrees import note_start, require_same_branch
from tfx_plugin.snapshots import Snapshots
from tfx_plugin.state.text import some_of
from tfx_plugin.steps.merging import MergeResult as MergeResult
from tfx_plugin.steps.merging import Proven, merge_branches, prove_merged
from tfx_plugin.steps.merging import merge_command as merge_command
from tfx_plugin.steps.proof import prover_in_tree


def merge_and_land(
    ctx: RunContext,
    base_ref: BaseRef,
    branches: Mapping[str, str],
    *,
    lacks_branches: bool = False,
    proven: CheckResult | None = None,
    worktrees: Sequence[Path] = (),
) -> MergeResult:
    """Land the branches that merge cleanly. Each is given as its name and its last commit.

    `proven` is the result of a single branch that has been judged already. `worktrees` are where the work was
    written, if not in this run's own.
    """
    run = ctx.run
    note_start(run)
    # A resumed run starts this afresh if it has more branches than before, or some were merged meanwhile.
    key = " ".join([*branches.values(), run.store.step(run.id, LAST_MERGE) or ""])
    name = "merged-" + hashlib.sha256(key.encode()).hexdigest()[:4]
    result = run.step(name, MergeResult, lambda: _combine(run, base_ref, branches))
    if len(result.conflicts) == len(branches):
        return result
    accepted = Proven(result.commit, proven)
    is_as_proven = proven and not commits.differing(run.root, result.commit, next(iter(branches.values())))
    if run.request.check and not is_as_proven:
        merged = {each: tip for each, tip in branches.items() if each not in {c.worker for c in result.conflicts}}
        is_complete = not (lacks_branches or result.conflicts)
        accepted = run.step(f"{name}-proven", Proven, lambda: prove_merged(ctx, name, result, merged, is_complete))
        if not accepted.commit:
            return dataclasses.replace(result, is_held_back=True)
    own = [Path(branch.worktree) for branch in run.record.branches if branch.short_name in (*branches, name)]
    # A failed landing can be repeated from the merged branch, if there is one.
    kept = name if any(branch.short_name == name for branch in run.record.branches) else next(iter(branches))
    with ctx.tree.watching():
        _land_and_confirm(ctx, base_ref, name, accepted, [*worktrees, *own], merge_command(run, kept))
    return dataclasses.replace(result, shortfall=accepted.shortfall)


def _combine(run: Run, base_ref: BaseRef, branches: Mapping[str, str]) -> MergeResult:
    require_same_branch(run, merge_command(run, next(iter(branches))))
    return merge_branches(base_ref.root, base_ref.catch_up(branches.values()), branches)


def _land_and_confirm(
    ctx: RunContext, base_ref: BaseRef, name: str, proven: Proven, worktrees: Sequence[Path], again: str
) -> None:
    """A worktree is not quite the user's tree, so the check runs there too. If it fails, the landing is undone."""
    run, snapshots = ctx.run, Snapshots(ctx.run.root)

    def snapshot(moment: str) -> str:
        return run.step(
            f"{name}-{moment}", str, lambda: snapshots.take(f"{run.id}/{name}-{moment}", since=run.record.before).id
        )

    def catch_up() -> str:
        require_same_branch(run, again)
        return base_ref.catch_up()

    before, tip = snapshot("before-landing"), run.step(f"{name}-tip", str, catch_up)
    run.step(f"{name}-landed", bool, lambda: _land(run, base_ref, name, proven.commit, worktrees, again))
    if not (run.request.check and proven.result):
        return
    after = snapshot("after-landing")
    if problem := prover_in_tree(ctx).confirm(f"{name}-landed", proven.result):
        snapshots.undo(before, after, snapshots.take(f"{run.id}/{name}-checked", since=after).id)
        base_ref.reset(tip)
        run.store.save_step(run.id, LAST_MERGE, name)
        assert run.record.check
        fix = f"read {run.record.check.log_path}; `{again}` tries again"
        raise NotDone("failed", f"in your tree the check {problem}, so the work was taken out again and kept", fix=fix)


def _land(run: Run, base_ref: BaseRef, name: str, commit: str, worktrees: Sequence[Path], again: str) -> bool:
    if is_proven := bool(run.record.proof and run.record.proof.level != "none"):
        run.update(verified=False)  # The proof is not of the user's tree until the work is in it.
    run.stop_if_cancelled()
    require_same_branch(run, again)
    if conflicts := base_ref.land(commit, worktrees).conflicts:
        message = f"nothing has landed: the work conflicts with your own {some_of(conflicts)}"
        fix = f"move it aside if git does not track it, or undo the edits that git does not see; then run `{again}`"
        raise NotDone("conflict", message, fix=fix)
    if is_proven:
        run.update(verified=True)
    run.log(f"{name} has landed")
    return True
