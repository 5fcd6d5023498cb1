"""Taking back what a run changed, and bringing it back. Each undo and redo is recorded as a run of the flow `undo`.

Both work from the two snapshots of the run that did the work, so one that was interrupted can be repeated or reversed.
"""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from tfx_plugin.git.command import find_root
from tfx_plugin.runs import context, lookup, supervisor
from tfx_plugin.runs.lookup import UNDONE_BY, Receipt, receipt, undone_by
from tfx_plugin.runs.records import BRANCH_FLOW, QUEUE_FLOW, Problem, Request, RunRecord
from tfx_plugin.runs.run import Run, refuse_writing_in_plan_mode, shared_files, snapshot_after, snapshot_before
from tfx_plugin.runs.store import Store
from tfx_plugin.snapshots import Snapshots
from tfx_plugin.state import watchlist
from tfx_plugin.state.errors import Misuse, StillRunning, TfxError
from tfx_plugin.state.text import some_of

_SEARCH_DEPTH = 2000


class _Step(NamedTuple):
    target: RunRecord
    is_redo: bool
    follows_interruption: bool = False

    @property
    def verb(self) -> str:
        return "redo" if self.is_redo else "undo"


def undo(name: str | None, cwd: Path) -> Receipt:
    return _take_step(name, find_root(cwd), _next_undo, is_redo=False)


def redo(name: str | None, cwd: Path) -> Receipt:
    return _take_step(name, find_root(cwd), _next_redo, is_redo=True)


def _take_step(name: str | None, root: Path, choose: Callable[[Store, Path], _Step], *, is_redo: bool) -> Receipt:
    with Store() as store:
        named = lookup.find(store, name, root) if name else None
        if named:
            lookup.require_ended(named)
            root = Path(named.root)
        if not root.is_dir():
            fix = f"if it was renamed or moved, move it back to {root} and try again"
            raise TfxError(f"the run worked in {root}, which is no longer there", fix=fix)
        owned = context.try_to_lock_tree(store, root)
        if owned is None:
            raise StillRunning(f"another run is writing in {root}", fix="wait for it with `tfx wait`, or cancel it")
        with owned:
            step = _named_step(store, named, is_redo) if named else choose(store, root)
            if (cut := _interrupted(store, root)) and cut.id == step.target.id:
                step = step._replace(follows_interruption=True)
            return _carry_out(store, step)


def _named_step(store: Store, named: RunRecord, is_redo: bool) -> _Step:
    if named.flow != "undo":
        return _Step(named, is_redo)
    if is_redo:
        raise Misuse(f"run {named.id} is itself an undo or redo", fix=f"`tfx undo {named.id}` reverses it")
    made = _step_of(store, named)
    # A run that was resumed has other snapshots by now.
    if made and (made.target.ended or named.started) <= named.started:
        return _Step(made.target, not made.is_redo)
    return _Step(named, False)


def _next_undo(store: Store, root: Path) -> _Step:
    if cut := _interrupted(store, root):
        return _Step(cut, False)
    for record in _writers(store, root):
        if record.flow != "undo" and not undone_by(store, record.id):
            return _Step(record, False)
    if any(_writers(store, root)):
        raise Misuse(f"every run in {root} is undone already", fix="`tfx redo` brings the last one back")
    fix = lookup.moved_folders_hint(store) or "`tfx status --all` lists the runs"
    raise Misuse(f"no run has changed anything in {root}", fix=fix)


def _next_redo(store: Store, root: Path) -> _Step:
    if cut := _interrupted(store, root):
        return _Step(cut, True)
    undone = {by: record for record in _writers(store, root) if (by := undone_by(store, record.id))}
    for record in store.latest(root, _SEARCH_DEPTH):
        if (target := undone.get(record.id)) and target.flow != "undo":
            return _Step(target, True)
    fix = lookup.moved_folders_hint(store) or "`tfx status` marks the runs that are undone"
    raise Misuse(f"there is nothing to redo in {root}", fix=fix)


def _writers(store: Store, root: Path) -> Iterator[RunRecord]:
    records = (
        lookup.current(store, record)
        for record in store.latest(root, _SEARCH_DEPTH)
        if record.flow not in (BRANCH_FLOW, QUEUE_FLOW)
    )
    return (run for run in records if run.access != "read" and (run.changed or run.is_live or run.flow == "undo"))


def _interrupted(store: Store, root: Path) -> RunRecord | None:
    """The run whose undo or redo was the last thing to happen here, and did not finish."""
    last = next(_writers(store, root), None)
    made = _step_of(store, last) if last and last.flow == "undo" and last.status != "done" else None
    return made.target if made else None


def _step_of(store: Store, undo_run: RunRecord) -> _Step | None:
    """What an undo or redo did to the run that did the work. None if that has been removed."""
    verb, _, rest = undo_run.title.partition(" ")
    for target in store.with_prefix(rest.partition(":")[0]):
        if target.flow != "undo":
            return _Step(target, verb == "redo")
        if inner := _step_of(store, target):
            return _Step(inner.target, not inner.is_redo)
    return None


def _carry_out(store: Store, step: _Step) -> Receipt:
    target = step.target
    lookup.require_ended(target)
    if target.flow in (BRANCH_FLOW, QUEUE_FLOW):
        raise Misuse(f"run {target.id} did not touch your tree", fix=f"`tfx drop {target.id}` deletes its work")
    if not target.changed:
        raise TfxError(f"run {target.id} changed nothing", fix="`tfx status` lists the runs")
    if not (target.before and target.after):
        fix = "`git diff` shows what has changed"
        raise TfxError(f"run {target.id} was read-only, so it kept no copy of the files", fix=fix)
    wanted, left = (target.after, target.before) if step.is_redo else (target.before, target.after)
    request = Request("undo", f"{step.verb} {target.id}: {target.title}", target.root, role="", access="write")
    refuse_writing_in_plan_mode("write")
    with supervisor.new_run(request, Path(target.root)) as record:
        run = Run(store, record)
        try:
            _revert(run, step, wanted, left)
        finally:
            watchlist.drop(run.id)
    return receipt(store, run.record)


def _revert(run: Run, step: _Step, wanted: str, left: str) -> None:
    store, target, snapshots = run.store, step.target, Snapshots(run.root)
    is_marked = step.is_redo == (undone_by(store, target.id) is None)
    try:
        now = snapshot_before(run, since=left)
        result = snapshots.undo(wanted, left, now, shared_files(store, target.id))
        if is_marked and not (result.paths or step.follows_interruption):
            state = "there" if step.is_redo else "undone"
            raise TfxError(f"those changes are {state} already", fix="`tfx status` lists the runs")
    except TfxError as error:
        snapshot_after(run)
        if run.record.changed:
            run.finish("failed", Problem(error.message, error.fix))
            return
        snapshots.forget([run.id])
        store.delete(run.id)
        shutil.rmtree(run.record.folder)
        raise
    snapshot_after(run)
    if result.edited:
        again = f"to restore one anyway, move it aside and run `tfx {step.verb} {target.id}`"
        run.notice(f"left as they are, since others wrote them too: {some_of(result.edited)}; {again}")
    if result.uncopied:
        run.notice(f"left as they are, since they were too big to have a copy: {some_of(result.uncopied)}")
    if not step.is_redo:
        back = f"tfx undo {run.id}" if target.flow == "undo" else "tfx redo"
        run.notice(f"if you edited by hand during that run, those edits went too; `{back}` brings everything back")
    store.save_step(target.id, UNDONE_BY, "" if step.is_redo else run.id)
    run.finish("done")
