"""Taking back what changed during a run. An undo is a run too, so it can be undone as well."""

import shutil
from pathlib import Path

from tfx_plugin.git.command import find_root
from tfx_plugin.runs import context, lookup, supervisor
from tfx_plugin.runs.lookup import Receipt, receipt
from tfx_plugin.runs.records import Problem, Request, RunRecord
from tfx_plugin.runs.run import Run, snapshot_after, snapshot_before
from tfx_plugin.runs.store import Store
from tfx_plugin.snapshots import Snapshots
from tfx_plugin.state import watchlist
from tfx_plugin.state.errors import Misuse, StillRunning, TfxError

_SEARCH_DEPTH = 200
_UNDONE_BY = "undone-by"


def undo(name: str | None, cwd: Path) -> Receipt:
    with Store() as store:
        target = lookup.find(store, name, find_root(cwd)) if name else _latest_writer(store, find_root(cwd))
        lookup.require_ended(target)
        if not (target.before and target.after and target.changed):
            raise TfxError(f"run {target.id} changed nothing", fix="`tfx status` lists the runs")
        root = Path(target.root)
        owned = context.try_to_lock_tree(store, root)
        if owned is None:
            raise StillRunning(f"another run is writing in {root}", fix="wait for it with `tfx wait`, or cancel it")
        request = Request("undo", f"undo {target.id}: {target.title}", str(root), role="", access="write")
        with owned, supervisor.new_run(request, root) as record:
            run = Run(store, record)
            try:
                _revert(run, target.before, target.after)
            finally:
                watchlist.drop(run.id)
        store.save_step(target.id, _UNDONE_BY, run.id)
        return receipt(store, run.record)


def undone_by(store: Store, run_id: str) -> str | None:
    """The undo that took this run back, unless that was undone too."""
    undo_id = store.step(run_id, _UNDONE_BY)
    return undo_id if undo_id and not undone_by(store, undo_id) else None


def _latest_writer(store: Store, root: Path) -> RunRecord:
    for record in store.latest(root, _SEARCH_DEPTH):
        record = lookup.current(store, record)
        if record.access != "read" and (record.changed or record.is_live):
            return record
    raise Misuse(f"no run has changed anything in {root}", fix="`tfx status --all` lists the runs")


def _revert(run: Run, before: str, after: str) -> None:
    snapshots = Snapshots(run.root)
    try:
        now = snapshot_before(run, since=after)
        if not snapshots.revert(before, after, now):
            raise TfxError("those changes are undone already", fix="`tfx status` lists the runs")
    except TfxError as error:
        snapshot_after(run)
        if run.record.changed:
            run.finish("failed", Problem(error.message, error.fix))
            return
        snapshots.forget([run.id])
        run.store.delete(run.id)
        shutil.rmtree(run.record.folder)
        raise
    snapshot_after(run)
    run.notice(f"if you edited during that run, your edits went too; `tfx undo {run.id}` brings everything back")
    run.finish("done")
