"""Calling an unfinished run's flow again. Its finished steps answer from the journal."""

import functools
from pathlib import Path

from tfx_plugin.config import settings
from tfx_plugin.flows.afterwards.undo import undone_by
from tfx_plugin.flows.intake.requests import refuse_deep_nesting
from tfx_plugin.flows.intake.start import carry_out, roster_for
from tfx_plugin.git.workspace import find_root
from tfx_plugin.runs import lookup, supervisor
from tfx_plugin.runs.store import Store
from tfx_plugin.state.errors import Misuse, TfxError


def resume(name: str | None, cwd: Path) -> str:
    refuse_deep_nesting()
    with Store() as store:
        record = lookup.find(store, name, find_root(cwd))
        lookup.require_ended(record)
        request = store.request(record.id)
        has_finished_work = any(job.outcome == "ok" and job.access != "read" for job in store.jobs(record.id))
        undo_id = undone_by(store, record.id)
    if record.status == "done":
        raise Misuse(f"run {record.id} is done", fix=f'ask for more with `tfx reply {record.id} "…"`')
    if record.flow in ("undo", "merge"):
        raise Misuse(f"run {record.id} has nothing to resume", fix=f"run `tfx {record.flow}` again")
    if record.flow == "fleet":
        raise Misuse(f"run {record.id} was a worker's attempt", fix="resume the run on the machine that sent it")
    if undo_id and has_finished_work:
        fix = f"bring it back with `tfx undo {undo_id}` and resume then, or start anew with `tfx auto`"
        raise Misuse(f"run {record.id} would build on work that has been undone", fix=fix)
    if not Path(request.cwd).is_dir():
        raise TfxError(f"the run's folder {request.cwd} is gone", fix="start anew with `tfx auto`")
    roster = roster_for(settings.load(Path(record.root)), request.access, on_fleet=bool(request.fleet))
    with supervisor.revived(record) as revived:
        supervisor.detach(revived, functools.partial(carry_out, roster=roster))
    return record.id
