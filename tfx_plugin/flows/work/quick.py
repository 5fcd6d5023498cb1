"""Quick mode: one worker, then the check, whose failure goes back to the same worker."""

import dataclasses

from tfx_plugin.flows.work.orders import order
from tfx_plugin.flows.work.persistence import PERSISTENT, Judge, Setback, by_check, persist
from tfx_plugin.runs.crew import Crew
from tfx_plugin.runs.records import Request


def flow(crew: Crew) -> None:
    request = crew.run.request
    first = order(crew, "work", request.role, lane=request.lane, task=request.task)
    if request.continues:
        first = dataclasses.replace(first, follows=crew.run.store.job(request.continues), follow_up=first.prompt)
    with crew.tree.watching():
        persist(crew, first, by_verifier(crew) if needs_opinion(request) else by_check(crew, request.check))


def needs_opinion(request: Request) -> bool:
    return request.check is None and request.retry in PERSISTENT and request.access != "read"


def by_verifier(crew: Crew) -> Judge:
    from tfx_plugin.flows.work.opinions import judge_changes

    def judge(label: str) -> Setback | None:
        opinion = judge_changes(crew, f"verify-{label}", "verifier")
        if opinion.approve:
            crew.run.notice(opinion.caveat)
            return None
        return Setback("the verifier did not approve", opinion.reasons, f"its opinion was: {opinion.reasons[:300]}")

    return judge
