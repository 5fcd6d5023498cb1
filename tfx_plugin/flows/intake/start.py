"""Handing a request to its flow, in a supervisor of its own."""

import functools
import importlib
from collections.abc import Sequence
from pathlib import Path

from tfx_plugin import flows
from tfx_plugin.config.settings import Settings
from tfx_plugin.flows.work import proof
from tfx_plugin.flows.work.persistence import by_check
from tfx_plugin.runs import supervisor
from tfx_plugin.runs.crew import Crew
from tfx_plugin.runs.records import Request
from tfx_plugin.runs.roster import Roster
from tfx_plugin.runs.run import NotDone, Run
from tfx_plugin.state.literals import Access


def roster_for(settings: Settings, access: Access, *, on_fleet: bool) -> Roster:
    if not on_fleet:
        return Roster(settings)
    from tfx_plugin.fleet.roster import muster

    return muster(settings, access)


def start(request: Request, root: Path, roster: Roster, notices: Sequence[str]) -> str:
    """Returns the run's id at once."""
    with supervisor.recorded(request, root, notices) as record:
        supervisor.detach(record, functools.partial(carry_out, roster=roster))
    return record.id


def carry_out(run: Run, roster: Roster) -> None:
    crew, succeeded = _crew(run, roster), False
    try:
        importlib.import_module(f"{flows.__name__}.{flows.FLOWS[run.request.flow]}").flow(crew)
        _check_again_if_stale(crew)
        succeeded = True
    finally:
        for notice in proof.caveats(run.record, run.request, succeeded=succeeded):
            run.notice(notice)


def _crew(run: Run, roster: Roster) -> Crew:
    # `tfx merge` works here, so that kept work can land when the fleet is gone.
    if run.request.fleet is None or run.request.merges:
        return Crew(run, roster)
    from tfx_plugin.fleet import dispatch

    return dispatch.crew(run, roster)


def _check_again_if_stale(crew: Crew) -> None:
    """A pass proves only the tree that it ran on."""
    run = crew.run
    if run.record.verified and crew.tree.is_unproven:
        with crew.tree.watching():
            setback = by_check(crew, run.request.check)(f"again-{run.record.resumes}")
        if setback:
            raise NotDone("failed", f"on the tree as it is now, {setback.reason}", fix=setback.fix)
