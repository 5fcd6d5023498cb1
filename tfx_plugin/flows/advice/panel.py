"""A panel of simulated experts: blind advice, then a vote on each recommendation, counted for each vendor.

The vote is there because matching by wording would take "add a cache" and "add no cache" for one piece of advice.
"""

import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tfx_plugin.consensus import scoring
from tfx_plugin.consensus.scoring import Vote
from tfx_plugin.flows.advice.schemas import TEXT, WORDS, list_of, record
from tfx_plugin.flows.advice.staging import Cast, Expert, key, names
from tfx_plugin.flows.voices.council import Council
from tfx_plugin.flows.voices.leading import opening
from tfx_plugin.routing.choice import lane_name
from tfx_plugin.runs import report
from tfx_plugin.runs.codec import decode
from tfx_plugin.runs.crew import Crew, Order
from tfx_plugin.templates.render import render

MAX_RECOMMENDATIONS = 3
_VIEW = record({"expert": TEXT, "view": TEXT | {"description": "a short paragraph"}, "recommendations": list_of(WORDS)})
_VOTE = record({"number": {"type": "integer"}, "stance": TEXT | {"enum": list(scoring.LEANINGS)}, "reason": TEXT})
_CAST = record({"experts": list_of(WORDS)})
_PICK = "Name {} to 8 kinds of expert, by field and not by person, who would see the question most differently."
_ADVISE = (
    "Answer the question once as each of these experts would, for this project, and let them differ. Each gives up to "
    f"{MAX_RECOMMENDATIONS} recommendations, of one sentence that stands alone. Invent no quotation or credential."
)
_POLL = "Vote on every recommendation, on its merits for this project, with your reason in a sentence."


@dataclass(frozen=True)
class View:
    name: str
    lane: str
    view: str
    recommendations: list[str]


def flow(crew: Crew) -> None:
    run, council = crew.run, Council(crew)
    given = decode(Cast, run.request.particulars).experts
    with crew.tree.watching():
        experts = [Expert(expert.name, lane_name(expert.lane, crew.roster.settings)) for expert in given]
        experts = experts or opening(council, Cast, lambda lane: _pick(council, lane)).experts
        heard = council.first_round(lambda lane: _advise(council, lane, [e.name for e in experts if e.lane == lane]))
        views = [view for lane in sorted(heard) for view in heard[lane]]
        # Sorted, since the order of the lanes would tell who said what.
        advice = sorted({key(text): text for view in views for text in view.recommendations}.values())
        ballots = council.each(lambda lane: _poll(council, lane, advice)) if advice else {}
    counted = [_counted(text, views, [ballots[lane][n] for lane in sorted(ballots)]) for n, text in enumerate(advice)]
    fields = {
        "simulated": True,
        "independent": len(council.vendors(heard)) > 1,
        "experts": views,
        "recommendations": sorted(counted, key=lambda each: (-each["votes"], each["against"])),
    }
    report.leave(run, render("reports/panel", title=run.record.title, **fields), fields)
    council.adjourn()


def _order(council: Council, step: str, lane: str, task: str, **material: str) -> Order:
    request = council.crew.run.request
    return council.order(step, request.role, lane, task, question=request.task, **material)


def _pick(council: Council, lead: str) -> Cast:
    least = len(council.lanes)
    asking = _order(council, "pick", lead, _PICK.format(max(least, 3)))
    picked = council.ask(asking, _CAST, lambda said: names(said["experts"], least))
    return Cast([Expert(name, lane) for name, lane in zip(picked, itertools.cycle(council.lanes))])


def _advise(council: Council, lane: str, experts: Sequence[str]) -> list[View]:
    def read(said: Mapping[str, Any]) -> list[View]:
        views = {key(view["expert"]): view for view in said["views"]}
        if missing := [name for name in experts if key(name) not in views]:
            raise ValueError(f"it has no view from {', '.join(missing)}")
        return [
            View(name, lane, views[key(name)]["view"], views[key(name)]["recommendations"][:MAX_RECOMMENDATIONS])
            for name in experts
        ]

    asking = _order(council, "advise", lane, _ADVISE, experts="\n".join(experts))
    return council.ask(asking, record({"views": list_of(_VIEW)}), read)


def _poll(council: Council, lane: str, advice: Sequence[str]) -> list[Vote]:
    numbered, vendor = dict(enumerate(advice, 1)), council.crew.roster.vendor(lane)

    def read(said: Mapping[str, Any]) -> list[Vote]:
        votes = {vote["number"]: Vote(lane, vendor, vote["stance"], vote["reason"]) for vote in said["votes"]}
        if missing := numbered.keys() - votes.keys():
            raise ValueError(f"it has no vote on number {min(missing)}")
        return [votes[number] for number in numbered]

    asking = _order(council, "poll", lane, _POLL, recommendations=json.dumps(numbered, ensure_ascii=False))
    return council.ask(asking, record({"votes": list_of(_VOTE)}), read)


def _counted(text: str, views: Sequence[View], votes: Sequence[Vote]) -> dict[str, Any]:
    authors = [view.name for view in views if key(text) in map(key, view.recommendations)]
    return {"text": text, "experts": authors, **vars(scoring.count_votes(votes)), "ballots": votes}
