"""Landing, later, the branches that a run has kept."""

import dataclasses
from pathlib import Path

from tfx_plugin.config import settings
from tfx_plugin.flows.delivery import deliver
from tfx_plugin.flows.members import commit_all
from tfx_plugin.flows.requests import given_check
from tfx_plugin.flows.start import start
from tfx_plugin.git import commits
from tfx_plugin.git.workspace import find_root
from tfx_plugin.runs import lookup
from tfx_plugin.runs.crew import Crew
from tfx_plugin.runs.records import Branch, RunRecord
from tfx_plugin.runs.roster import Roster
from tfx_plugin.runs.run import NotDone, Run
from tfx_plugin.runs.store import Store
from tfx_plugin.runs.tree import some_of
from tfx_plugin.runs.workshop import clear_merged, holds_work, trunk_of, worktree_of
from tfx_plugin.state.errors import Misuse, TfxError


def merge(name: str | None, wanted: tuple[str, ...], check: str | None, cwd: Path) -> str:
    """Starts a run of its own, so that it can be followed and undone. Returns that run's id."""
    with Store() as store:
        source = lookup.find(store, name, find_root(cwd))
        source = lookup.current(store, store.get(store.request(source.id).merges or source.id))
        lookup.require_ended(source)
        earlier = store.request(source.id)
        kept = [branch for branch in source.branches if holds_work(Run(store, source), branch)]
    request = dataclasses.replace(
        earlier,
        flow="merge",
        task=f"merge {source.id}: {source.title}",
        check=earlier.check if check is None else given_check(check, Path(earlier.cwd)),
        merges=source.id,
        branches=[branch.name for branch in _select(source, kept, wanted)],
    )
    root = Path(source.root)
    return start(request, root, Roster(settings.load(root)), ())


def _select(source: RunRecord, kept: list[Branch], wanted: tuple[str, ...]) -> list[Branch]:
    if not kept or source.access == "read":
        raise TfxError(f"run {source.id} has nothing left to merge", fix="`tfx status` lists the runs")
    choices = {branch.short_name: branch for branch in kept}
    names = [name.rpartition("/")[2] for name in wanted]
    if set(names) - choices.keys() or (source.flow == "race" and len(names) != 1):
        raise Misuse(
            f"say which of run {source.id}'s branches to merge", fix=f"pass --branch with one of: {', '.join(choices)}"
        )
    return [choices[name] for name in names] or kept


def flow(crew: Crew) -> None:
    run = crew.run
    assert run.request.merges
    with lookup.settling(run.store.get(run.request.merges)):
        source = Run(run.store, run.store.get(run.request.merges))
        lookup.require_ended(source.record)
        try:
            _merge(crew, source)
        finally:
            # The whole that was made for the check is kept with the rest, for the next merge to take.
            source.update(branches=[*source.record.branches, *run.record.branches])
            run.update(branches=[])
            if source.record.flow != "race" or run.record.after:
                clear_merged(source)


def _merge(crew: Crew, source: Run) -> None:
    trunk = trunk_of(source.record)
    again = f"run `tfx merge {source.id}{' --branch LANE' * (source.record.flow == 'race')}` again"
    worktrees = {
        branch.short_name: worktree_of(source, branch)
        for branch in source.record.branches
        if branch.name in crew.run.request.branches
    }
    pieces = {}
    for name, worktree in worktrees.items():
        if not worktree.path.is_dir():
            worktree.create(str(worktree.tip()))
        worktree.unlock()
        if marked := worktree.unresolved():
            message = f"conflict markers are left in {some_of(marked)}"
            raise NotDone("conflict", message, fix=f"resolve them in {worktree.path}, then {again}")
        pieces[name] = commit_all(worktree, f"Finish {name}")
    if not (conflicts := deliver(crew, trunk, pieces, may_mend=False)):
        return
    now = trunk.catch_up()
    name = next(name for name, commit in pieces.items() if not commits.contains(trunk.root, now, commit))
    worktrees[name].begin_merge(now)
    raise NotDone("conflict", "; ".join(conflicts), fix=f"resolve the markers in {worktrees[name].path}, then {again}")
