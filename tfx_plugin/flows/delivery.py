"""From branches to the user's tree: merged apart from it, checked as a whole, and only then landed."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

from tfx_plugin.flows.members import commit_all
from tfx_plugin.flows.orders import order
from tfx_plugin.flows.persistence import by_check, persist
from tfx_plugin.git import commits
from tfx_plugin.git.landing import Trunk
from tfx_plugin.runs.crew import Crew
from tfx_plugin.runs.records import Check
from tfx_plugin.runs.run import NotDone
from tfx_plugin.runs.tree import some_of
from tfx_plugin.runs.workshop import inside, open_worktree


@dataclass(frozen=True)
class _Whole:
    start: str
    commit: str
    conflicts: list[str]


def deliver(
    crew: Crew, trunk: Trunk, pieces: Mapping[str, str], *, may_mend: bool, proven: str | None = None
) -> list[str]:
    """Land the pieces, commits by name, that merge cleanly. Returns what is wrong with the others.

    `proven` is a commit that has passed the check already. With `may_mend`, a failing check goes to a worker.
    """
    run = crew.run
    # A resumed run may have more pieces than before, and then starts this afresh.
    name = "merged-" + hashlib.sha256(" ".join(pieces.values()).encode()).hexdigest()[:4]
    whole = run.step(name, _Whole, lambda: _combine(trunk, pieces))
    if len(whole.conflicts) == len(pieces):
        return whole.conflicts
    commit, check = whole.commit, run.request.check
    if check and (proven is None or commits.differing(run.root, proven, commit)):
        mend = may_mend and not whole.conflicts
        commit = run.step(f"{name}-checked", str, lambda: _checked(crew, name, whole.commit, check, may_mend=mend))
    with crew.tree.watching():
        run.step(f"{name}-landed", bool, lambda: _land(crew, trunk, name, whole.start, commit))
    return whole.conflicts


def _combine(trunk: Trunk, pieces: Mapping[str, str]) -> _Whole:
    commit = start = trunk.catch_up()
    conflicts = []
    for name, piece in pieces.items():
        merged = commits.merge(trunk.root, commit, piece, f"Merge {name}")
        if merged.commit:
            commit = merged.commit
        else:
            conflicts.append(f"{name} conflicts in {some_of(merged.conflicts)}")
    return _Whole(start, commit, conflicts)


def _checked(crew: Crew, name: str, commit: str, check: Check, *, may_mend: bool) -> str:
    run, request = crew.run, crew.run.request
    worktree = open_worktree(run, name, commit, crew.roster.settings.limits)
    judge = by_check(crew, Check(check.command, str(inside(worktree, check.cwd))))
    if (setback := judge(name)) is None:
        return commit_all(worktree, "Keep what the check left")
    kept = f"mend it in {worktree.path}, then run `tfx merge {_keeper(crew)}`"
    if not may_mend or request.retry == "0":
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
    return commit_all(worktree, "Mend the merged work")


def _keeper(crew: Crew) -> str:
    """The run whose branches these are."""
    return crew.run.request.merges or crew.run.id


def _land(crew: Crew, trunk: Trunk, name: str, start: str, commit: str) -> bool:
    run = crew.run
    run.stop_if_cancelled()
    # What the check saw is no longer what the user has; the flow's end checks again.
    if commits.differing(run.root, start, trunk.catch_up()):
        crew.tree.is_unproven = True
    if conflicts := trunk.land(commit).conflicts:
        message = f"nothing has landed: the work conflicts with your own {some_of(conflicts)}"
        raise NotDone("conflict", message, fix=f"run `tfx merge {_keeper(crew)}`")
    run.log(f"{name} has landed")
    return True
