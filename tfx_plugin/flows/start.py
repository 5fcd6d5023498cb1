"""Handing a request to its flow, in a supervisor of its own."""

from collections.abc import Sequence
from pathlib import Path

from tfx_plugin.flows.quick import quick
from tfx_plugin.runs import supervisor
from tfx_plugin.runs.records import Request
from tfx_plugin.runs.roster import Roster


def start(request: Request, root: Path, roster: Roster, notices: Sequence[str]) -> str:
    """Returns the run's id at once."""
    with supervisor.recorded(request, root, notices) as record:
        supervisor.detach(record, lambda run: quick(run, roster))
    return record.id
