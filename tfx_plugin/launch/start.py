"""Handing a request to its flow, in a supervisor of its own."""

import functools
from collections.abc import Sequence
from pathlib import Path

from tfx_plugin import flows
from tfx_plugin.config import settings
from tfx_plugin.git.command import find_root
from tfx_plugin.runs import supervisor
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.runs.context import RunContext
from tfx_plugin.runs.records import Request, decode
from tfx_plugin.runs.run import NotDone, Run
from tfx_plugin.steps import proof


def available_lanes_for(request: Request, current: settings.Settings) -> AvailableLanes:
    if not request.fleet:
        return AvailableLanes(current)
    from tfx_plugin.fleet.lanes import load_fleet_lanes

    return load_fleet_lanes(current, request.access)


def start_run(request: Request, notices: Sequence[str] = (), available: AvailableLanes | None = None) -> str:
    """Returns the run's id at once."""
    root = find_root(Path(request.cwd))
    available = available or available_lanes_for(request, settings.load(root))
    with supervisor.new_run(request, root, notices) as record:
        supervisor.detach(record, functools.partial(run_flow, available=available))
    return record.id


def run_flow(run: Run, available: AvailableLanes) -> None:
    flow, ctx, succeeded = flows.load(run.request.flow), _context(run, available), False
    try:
        flow.run(ctx, decode(flow.params, run.request.params))
        _check_again_if_stale(ctx)
        succeeded = True
    finally:
        for notice in proof.caveats(run.record, run.request, succeeded=succeeded):
            run.notice(notice)


def _context(run: Run, available: AvailableLanes) -> RunContext:
    if run.request.fleet is None:
        return RunContext(run, available)
    from tfx_plugin.fleet import dispatch

    return dispatch.context_for(run, available)


def _check_again_if_stale(ctx: RunContext) -> None:
    """A pass proves only the tree that it ran on."""
    run = ctx.run
    if run.record.verified and ctx.tree.is_unproven:
        with ctx.tree.watching():
            failure = proof.check_judge(ctx, run.request.check)(f"again-{run.record.resumes}")
        if failure:
            raise NotDone("failed", f"on the tree as it is now, {failure.reason}", fix=failure.fix)
