"""Calling an unfinished run's flow again. Its finished steps answer from the journal."""

import functools
from pathlib import Path

from tfx_plugin.flows.afterwards.continuing import current_roster, find_ended, require_folder
from tfx_plugin.flows.afterwards.undo import undone_by
from tfx_plugin.flows.intake.requests import refuse_deep_nesting
from tfx_plugin.flows.intake.start import carry_out
from tfx_plugin.runs import supervisor
from tfx_plugin.runs.store import Store
from tfx_plugin.state.errors import Misuse


def resume(name: str | None, cwd: Path) -> str:
    refuse_deep_nesting()
    with Store() as store:
        record = find_ended(store, name, cwd)
        request = store.request(record.id)
        has_finished_work = any(job.outcome == "ok" and job.access != "read" for job in store.jobs(record.id))
        undo_id = undone_by(store, record.id)
    if record.status == "done":
        raise Misuse(f"run {record.id} is done", fix=f'ask for more with `tfx reply {record.id} "…"`')
    if record.flow in ("undo", "merge"):
        raise Misuse(f"run {record.id} has nothing to resume", fix=f"run `tfx {record.flow}` again")
    if undo_id and has_finished_work:
        fix = f"bring it back with `tfx undo {undo_id}` and resume then, or start anew with `tfx auto`"
        raise Misuse(f"run {record.id} would build on work that has been undone", fix=fix)
    require_folder(request)
    roster = current_roster(record, request)
    with supervisor.revived(record) as revived:
        supervisor.detach(revived, functools.partial(carry_out, roster=roster))
    return record.id
