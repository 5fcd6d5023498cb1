"""From branches to the user's tree: merged apart from it, checked as a whole, and only then landed."""

import dataclasses
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

from tfx_plugin.flows.teams.members import commit_all
from tfx_plugin.flows.work.orders import order
from tfx_plugin.flows.work.persistence import by_check, persist
from tfx_plugin.git import commits
from tfx_plugin.git.landing import BaseRef
from tfx_plugin.runs.crew import Crew
from tfx_plugin.runs.records import Check
from tfx_plugin.runs.run import NotDone, Run
from tfx_plugin.runs.workshop import check_inside, inside, open_worktree, remove
from tfx_plugin.state.text import some_of

LAST_MERGE = "last-merge"
"""The step in which `tfx merge` tells a run that more of its work has landed."""


@dataclass(frozen=True)
class Conflict:
    piece: str
    files: list[str]


@dataclass(frozen=True)
class Whole:
    """The user's tree at `start`, with the pieces that merge cleanly."""

    start: str
    commit: str
    conflicts: list[Conflict]
    is_held_back: bool = False
    """It fails the check without the pieces that it lacks."""

    @property
    def faults(self) -> list[str]:
        held_back = ["nothing has landed, as the rest alone fails the check"] if self.is_held_back else []
        return [f"{each.piece} conflicts in {some_of(each.files)}" for each in self.conflicts] + held_back


def deliver(crew: Crew, trunk: BaseRef, pieces: Mapping[str, str], *, lacks_pieces: bool = False) -> Whole:
    """Land the pieces, commits by name, that merge cleanly."""
    run = crew.run
    # A resumed run starts this afresh if it has more pieces than before, or some were merged meanwhile.
    key = " ".join([*pieces.values(), run.store.step(run.id, LAST_MERGE) or ""])
    name = "merged-" + hashlib.sha256(key.encode()).hexdigest()[:4]
    whole = run.step(name, Whole, lambda: _combine(trunk, pieces))
    if len(whole.conflicts) == len(pieces):
        return whole
    commit = whole.commit
    if check := run.request.check:
        is_complete = not (lacks_pieces or whole.conflicts)
        commit = run.step(f"{name}-checked", str, lambda: _checked(crew, name, whole.commit, check, is_complete))
        if not commit:
            return dataclasses.replace(whole, is_held_back=True)
    with crew.tree.watching():
        run.step(f"{name}-landed", bool, lambda: _land(crew, trunk, name, whole.start, commit))
    return whole


def merge_command(run: Run, branch: str) -> str:
    """What lands this branch later. Of a race, only the one that is named lands."""
    keeper = run.store.get(run.request.merges or run.id)
    return f"tfx merge {keeper.id}" + (f" --branch {branch}" if keeper.flow == "race" else "")


def _combine(trunk: BaseRef, pieces: Mapping[str, str]) -> Whole:
    commit = start = trunk.catch_up()
    conflicts = []
    for name, piece in pieces.items():
        merged = commits.merge(trunk.root, commit, piece, f"Merge {name}")
        if merged.commit:
            commit = merged.commit
        else:
            conflicts.append(Conflict(name, merged.conflicts))
    return Whole(start, commit, conflicts)


def _checked(crew: Crew, name: str, commit: str, check: Check, is_complete: bool) -> str:
    """The commit that has passed. Empty if an incomplete whole fails, as that is nobody's to mend."""
    run, request = crew.run, crew.run.request
    worktree = open_worktree(run, name, commit, crew.roster.settings.limits)
    judge = by_check(crew, check_inside(worktree, check))
    if (setback := judge(name)) is None:
        return commit_all(worktree, "Keep what the check left")
    if not is_complete:
        remove(run, worktree)
        return ""
    kept = f"mend it in {worktree.path}, then run `{merge_command(run, name)}`"
    if request.merges or request.retry == "0":
        raise NotDone(
            "failed", f"nothing has landed: on the merged work, {setback.reason}", fix=f"{setback.fix}; {kept}"
        )
    situation = "Several workers each did a part of the task, and their work has been merged here."
    cwd = inside(worktree, request.cwd)
    mending = order(crew, name, request.role, lane=request.lane, task=request.task, cwd=cwd, situation=situation)
    try:
        persist(crew, mending, judge, known=setback)
    except NotDone as end:
        worktree.commit("Try to mend the merged work")
        raise NotDone(end.status, f"nothing has landed: {end.message}", fix=f"{end.fix}; or {kept}") from None
    # The worker may have got it to pass by way of ignored files, which do not land.
    crew.tree.is_unproven = True
    return commit_all(worktree, "Mend the merged work")


def _land(crew: Crew, trunk: BaseRef, name: str, start: str, commit: str) -> bool:
    run = crew.run
    run.stop_if_cancelled()
    # What the check saw is no longer what the user has; the flow's end checks again.
    if commits.differing(run.root, start, trunk.catch_up()):
        crew.tree.is_unproven = True
    if conflicts := trunk.land(commit).conflicts:
        message = f"nothing has landed: the work conflicts with your own {some_of(conflicts)}"
        raise NotDone(
            "conflict", message, fix=f"move it aside if git ignores it, then run `{merge_command(run, name)}`"
        )
    run.log(f"{name} has landed")
    return True
