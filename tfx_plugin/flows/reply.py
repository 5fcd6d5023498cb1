"""Continuing a worker's conversation, as a new run with the same role, lane, access and check."""

import dataclasses
from pathlib import Path

from tfx_plugin.config import settings
from tfx_plugin.flows.auto import refuse_deep_nesting, require_sendable
from tfx_plugin.flows.start import start
from tfx_plugin.git.workspace import find_root
from tfx_plugin.runs import lookup
from tfx_plugin.runs.records import Check
from tfx_plugin.runs.roster import Roster
from tfx_plugin.runs.store import Store
from tfx_plugin.state.errors import Misuse, TfxError


def reply(name: str | None, text: str, check: str | None, cwd: Path) -> str:
    """`name` may be a job's id, to pick that job's conversation. Returns the new run's id."""
    refuse_deep_nesting()
    require_sendable(text)
    with Store() as store:
        record = lookup.find(store, name, find_root(cwd))
        lookup.require_ended(record)
        earlier, jobs = store.request(record.id), store.jobs(record.id)
    if number := (name or "").partition(".")[2]:
        jobs = [job for job in jobs if job.id == f"{record.id}.{number}"]
    job = next((job for job in reversed(jobs) if job.session), None)
    if job is None:
        raise Misuse(f"{name or record.id} has no conversation to continue", fix="start anew with `tfx auto`")
    if not Path(earlier.cwd).is_dir():
        raise TfxError(f"the run's folder {earlier.cwd} is gone", fix="start anew with `tfx auto`")
    request = dataclasses.replace(
        earlier,
        task=text,
        lane=job.lane,
        session=job.session,
        check=Check(check, str(cwd)) if check else earlier.check,
        skill="",
        context="",
    )
    roster = Roster(settings.load(Path(record.root)))
    roster.pick(request.role, request.lane)
    return start(request, Path(record.root), roster, roster.settings.warnings)
