"""Landing, later, the branches that a run has kept."""

import dataclasses
from pathlib import Path

from tfx_plugin.config import settings
from tfx_plugin.flows.intake.requests import given_check
from tfx_plugin.flows.intake.staffing import approved_setup
from tfx_plugin.flows.intake.start import start
from tfx_plugin.flows.teams.delivery import LAST_MERGE, deliver, merge_command
from tfx_plugin.flows.teams.members import commit_all, require_resolved
from tfx_plugin.git.command import find_root
from tfx_plugin.runs import lookup
from tfx_plugin.runs.crew import Crew
from tfx_plugin.runs.records import Branch, RunRecord, Team
from tfx_plugin.runs.roster import Roster
from tfx_plugin.runs.run import NotDone, Run
from tfx_plugin.runs.store import Store
from tfx_plugin.runs.workshop import holds_work, restore, tidy_up, trunk_of, worktree_of
from tfx_plugin.state.errors import Misuse, TfxError


def merge(name: str | None, wanted: tuple[str, ...], check: str | None, cwd: Path) -> str:
    """Starts a run of its own, so that it can be followed and undone. Returns that run's id."""
    with Store() as store:
        source = lookup.find(store, name, find_root(cwd))
        source = lookup.current(store, store.get(store.request(source.id).merges or source.id))
        lookup.require_ended(source)
        earlier = store.request(source.id)
        kept = [branch for branch in source.branches if holds_work(Run(store, source), branch)]
    root = Path(source.root)
    current = settings.load(root)
    request = dataclasses.replace(
        earlier,
        flow="merge",
        task=f"merge {source.id}: {source.title}",
        check=earlier.check if check is None else given_check(check, Path(earlier.cwd)),
        team=_with_worktree_settings(earlier.team or Team(), root, current),
        merges=source.id,
        branches=[branch.name for branch in _select(source, kept, wanted)],
    )
    return start(request, root, Roster(current), ())


def _with_worktree_settings(team: Team, root: Path, current: settings.Settings) -> Team:
    """As they are now, since the check may have failed for want of them."""
    setup = approved_setup(root, current, lambda _: False)
    return dataclasses.replace(team, copy=list(current.worktree_copy), setup=setup)


def _select(source: RunRecord, kept: list[Branch], wanted: tuple[str, ...]) -> list[Branch]:
    if source.flow == "refine":
        # A killed refine leaves scratch branches too, whose work was never judged.
        kept = [branch for branch in kept if branch.short_name == "refine"]
    if not kept or source.access == "read":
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
            if run.record.after:
                run.store.save_step(source.id, LAST_MERGE, run.id)
            if source.record.flow != "race" or run.record.after:
                tidy_up(source)


def _merge(crew: Crew, source: Run) -> None:
    run = crew.run
    kept = {branch.name: branch for branch in source.record.branches}
    wanted = [kept[name] for name in run.request.branches if name in kept]
    worktrees = {branch.short_name: worktree_of(source, branch) for branch in wanted}
    pieces = {}
    for name, worktree in worktrees.items():
        restore(run, worktree, crew.roster.settings.worktree_copy)
        worktree.unlock()
        require_resolved(worktree, merge_command(run, name))
        pieces[name] = commit_all(worktree, f"Finish {name}")
    whole = deliver(crew, trunk_of(source.record), pieces)
    if whole.conflicts:
        name = whole.conflicts[0].piece
        worktrees[name].begin_merge(whole.commit)
        fix = f"resolve it in {worktrees[name].path}, then run `{merge_command(run, name)}` again"
        raise NotDone("conflict", "; ".join(whole.faults), fix=fix)
