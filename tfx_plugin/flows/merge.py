"""Landing, later, the branches that a run has kept."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.config import settings
from tfx_plugin.config.settings import approved_sandbox, approved_setup
from tfx_plugin.flows import Flow
from tfx_plugin.git.command import find_root
from tfx_plugin.git.worktrees import Worktree
from tfx_plugin.runs import lookup
from tfx_plugin.runs.branch_runs import LAST_MERGE, latest_of
from tfx_plugin.runs.context import RunContext
from tfx_plugin.runs.process import given_check
from tfx_plugin.runs.records import QUEUE_FLOW, Branch, Request, RunRecord, WorktreeSettings, encode
from tfx_plugin.runs.run import NotDone, Run
from tfx_plugin.runs.store import Store
from tfx_plugin.runs.worktrees import base_ref_of, has_unmerged_work, restore_worktree, try_remove_merged, worktree_of
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.literals import CheckAccess
from tfx_plugin.steps.fixing_on_branch import require_its_base
from tfx_plugin.steps.landing import merge_and_land, merge_command
from tfx_plugin.steps.workers import commit_all, require_resolved


@dataclass(frozen=True)
class MergeParams:
    source: str
    """The run that kept the branches."""
    branches: list[str]


def request_for(
    name: str | None, wanted: tuple[str, ...], check: str | None, check_access: CheckAccess | None, cwd: Path
) -> Request:
    """A merge is a run of its own, so that it can be followed and undone."""
    with Store() as store:
        source = lookup.find(store, name, find_root(cwd))
        source = lookup.current(store, latest_of(store, store.get(source.merges or source.id)))
        lookup.require_ended(source)
        earlier = store.request(source.id)
        kept = [branch for branch in source.branches if has_unmerged_work(Run(store, source), branch)]
    require_its_base(Path(source.root), earlier)
    # As they are now, since the check may have failed for want of them.
    current = settings.load(root := Path(source.root))
    worktrees = WorktreeSettings(list(current.worktree_copy), approved_setup(root, current, lambda _: False))
    granted = approved_sandbox(root, current, lambda _: False, [], at_least=earlier.sandbox.access)
    return dataclasses.replace(
        earlier,
        flow="merge",
        task=f"merge {source.id}: {source.title}",
        check=earlier.check if check is None else given_check(check, Path(earlier.cwd)),
        sandbox=dataclasses.replace(granted, access=check_access or granted.access),
        continues=None,
        fleet=None,  # So that kept work can land when the fleet is gone.
        worktrees=worktrees,
        params=encode(MergeParams(source.id, [branch.name for branch in _select(source, kept, wanted)])),
    )


def _select(source: RunRecord, kept: list[Branch], wanted: tuple[str, ...]) -> list[Branch]:
    if source.flow == "refine":
        # A killed refine leaves scratch branches too, whose work was never judged.
        kept = [branch for branch in kept if branch.short_name == "refine"]
    if source.flow == QUEUE_FLOW:
        raise Misuse(f"run {source.id} is a queue", fix=f"merge a task's run; `tfx result {source.id}` lists them")
    if not kept or source.access == "read" or source.flow == "review":
        raise TfxError(f"run {source.id} has nothing left to merge", fix="`tfx status` lists the runs")
    # In the team's own order, not the one in which its worktrees happened to be made.
    places = {worker.name: place for place, worker in enumerate(source.workers)}
    kept = sorted(kept, key=lambda branch: places.get(branch.short_name, len(places)))
    choices = {branch.short_name: branch for branch in kept}
    names = [name.rpartition("/")[2] for name in wanted]
    if set(names) - choices.keys() or (source.flow == "race" and len(names) != 1):
        raise Misuse(
            f"say which of run {source.id}'s branches to merge", fix=f"pass --branch with one of: {', '.join(choices)}"
        )
    return [choices[name] for name in names] or kept


def run_flow(ctx: RunContext, params: MergeParams) -> None:
    run = ctx.run
    run.update(merges=params.source)
    with lookup.record_lock(run.store.get(params.source)):
        source = Run(run.store, run.store.get(params.source))
        lookup.require_ended(source.record)
        try:
            _merge(ctx, source, params.branches)
        finally:
            # The merged branch that was made for the check is kept with the others, for the next merge to take.
            source.update(branches=[*source.record.branches, *run.record.branches])
            run.update(branches=[])
            if run.record.after:
                run.store.save_step(source.id, LAST_MERGE, run.id)
            if source.record.flow != "race" or run.record.after:
                try_remove_merged(source, may_resume=source.record.status != "done")


def _merge(ctx: RunContext, source: Run, branches: list[str]) -> None:
    run = ctx.run
    kept = {branch.name: branch for branch in source.record.branches}
    wanted = [kept[name] for name in branches if name in kept]
    worktrees = {branch.short_name: worktree_of(source, branch) for branch in wanted}
    racers = [worker.name for worker in source.record.workers] if source.record.flow == "race" else []
    if worktrees.keys() & racers:
        run.update(losers=[racer for racer in racers if racer not in worktrees])
    tips = {name: _last_commit(run, name, worktree) for name, worktree in worktrees.items()}
    folders = [worktree.path for worktree in worktrees.values() if worktree.is_ready]
    result = merge_and_land(ctx, base_ref_of(source.record), tips, worktrees=folders)
    if result.conflicts:
        name = result.conflicts[0].worker
        restore_worktree(run, worktrees[name], ctx.lanes.settings.worktree_copy)
        worktrees[name].begin_merge(result.commit)
        fix = f"resolve it in {worktrees[name].path}, then run `{merge_command(run, name)}` again"
        raise NotDone("conflict", "; ".join(result.problems), fix=fix)
    result.require_complete(run.id)


def _last_commit(run: Run, name: str, worktree: Worktree) -> str:
    """With what the user has since edited in the worktree, if that is still there."""
    if not worktree.is_ready:
        return str(worktree.tip())
    worktree.unlock()
    require_resolved(worktree, merge_command(run, name))
    return commit_all(worktree, f"Finish {name}")


FLOW = Flow(run=run_flow, params=MergeParams, access="write", check="optional", worktrees=True, resumable=False)
