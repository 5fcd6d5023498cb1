"""Test, fix, retest. A check that passes at once costs no model call."""

from tfx_plugin.flows.orders import order
from tfx_plugin.flows.persistence import by_check, persist
from tfx_plugin.runs.crew import Crew


def flow(crew: Crew) -> None:
    request = crew.run.request
    judge = by_check(crew, request.check)
    with crew.tree.watching():
        if setback := judge("first"):
            persist(crew, order(crew, "fix", request.role, lane=request.lane, task=request.task), judge, known=setback)
