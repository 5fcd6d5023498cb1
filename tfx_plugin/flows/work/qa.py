"""Test, fix, retest. A check that passes at once costs no model call, unless a council is to look beyond it."""

from tfx_plugin.flows.voices.council import Council
from tfx_plugin.flows.work.mending import agreed_findings, as_work
from tfx_plugin.flows.work.orders import order
from tfx_plugin.flows.work.persistence import by_check, persist
from tfx_plugin.runs.crew import Crew

_FIND = (
    "The tests pass. Find the failures that they miss, where the request points, or else in the uncommitted work, "
    "or else in the whole project: the input or sequence of steps, and what goes wrong."
)
_MEND = "Mend these faults, each with a test that fails without the fix."


def flow(crew: Crew) -> None:
    request = crew.run.request
    judge = by_check(crew, request.check)
    with crew.tree.watching():
        if setback := judge("first"):
            persist(crew, order(crew, "fix", request.role, lane=request.lane, task=request.task), judge, known=setback)
        if not request.voices:
            return
        council = Council(crew)
        if faults := agreed_findings(council, "qa-tester", _FIND):
            summary = crew.run.record.answer_path
            step = "mend-" + "-".join(council.present)
            persist(crew, order(crew, step, request.role, lane=request.lane, task=_MEND, faults=as_work(faults)), judge)
            crew.run.update(answer_path=summary)
    council.adjourn()
