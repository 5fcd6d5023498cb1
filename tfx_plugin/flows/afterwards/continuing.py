"""What `tfx reply` and `tfx resume` both need of the run that they take up."""

from pathlib import Path

from tfx_plugin.config import settings
from tfx_plugin.flows.intake.start import roster_for
from tfx_plugin.git.command import find_root
from tfx_plugin.runs import lookup
from tfx_plugin.runs.records import FLEET_ATTEMPT, Request, RunRecord
from tfx_plugin.runs.roster import Roster
from tfx_plugin.runs.store import Store
from tfx_plugin.state.errors import Misuse, TfxError


def find_ended(store: Store, name: str | None, cwd: Path) -> RunRecord:
    record = lookup.find(store, name, find_root(cwd))
    lookup.require_ended(record)
    if record.flow == FLEET_ATTEMPT:
        fix = "reply to the run, or resume it, on the machine that sent it"
        raise Misuse(f"run {record.id} was a worker's attempt", fix=fix)
    return record


def require_folder(request: Request) -> None:
    if not Path(request.cwd).is_dir():
        raise TfxError(f"the run's folder {request.cwd} is gone", fix="start anew with `tfx auto`")


def current_roster(record: RunRecord, request: Request) -> Roster:
    return roster_for(settings.load(Path(record.root)), request.access, on_fleet=bool(request.fleet))
