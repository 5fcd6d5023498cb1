"""A panel of simulated experts: blind advice, then a vote on each recommendation, counted for each vendor.

The vote is there because matching by wording would take "add a cache" and "add no cache" for one piece of advice.
"""

import dataclasses
import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tfx_plugin.config.files import require_sendable
from tfx_plugin.consensus import scoring
from tfx_plugin.consensus.scoring import Vote
from tfx_plugin.flows import COUNCIL_FLAGS, FLEET_FLAGS, JOB_FLAGS, Flow
from tfx_plugin.routing.roles import lane_name
from tfx_plugin.runs.context import Draft, RunContext
from tfx_plugin.runs.job import JobRequest
from tfx_plugin.runs.run import save_report
from tfx_plugin.state.errors import Misuse
from tfx_plugin.steps.answers import NONBLANK, TEXT, list_of, object_of
from tfx_plugin.steps.council import (
    Council,
    CouncilParams,
    ask_lead,
    distinct_names,
    name_key,
    names_in_flag,
    pick_reviewers,
)
from tfx_plugin.templates.render import render

MAX_RECOMMENDATIONS = 3
_VIEW = object_of(
    {"expert": TEXT, "view": TEXT | {"description": "a short paragraph"}, "recommendations": list_of(NONBLANK)}
)
_VOTE = object_of({"number": {"type": "integer"}, "stance": TEXT | {"enum": list(scoring.STANCES)}, "reason": TEXT})
_EXPERTS = object_of({"experts": list_of(NONBLANK)})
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


@dataclass(frozen=True)
class Expert:
    name: str
    lane: str


@dataclass(frozen=True)
class Panel:
    experts: list[Expert]


@dataclass(frozen=True, kw_only=True)
class PanelParams(CouncilParams):
    experts: str = ""
    members: list[Expert] = field(default_factory=list)
    """`experts`, as `prepare` parses it. If there are none, the lead picks them."""


def prepare(draft: Draft, params: PanelParams) -> PanelParams:
    """The lanes of the named experts are the council."""
    if not params.experts:
        return pick_reviewers(draft, params)
    require_sendable(params.experts)
    members = _read_experts(params.experts)
    lanes = list(dict.fromkeys(expert.lane for expert in members))
    fits_the_pair = params.cli_set in ("no-antigravity", "no-gemini") and {*lanes} <= {"claude", "codex"}
    if params.lanes or (params.cli_set and not fits_the_pair):
        raise Misuse("--experts names its own lanes", fix="drop --lanes and --cli-set")
    if params.lead:
        raise Misuse("--lead picks the experts, and --experts names them", fix="drop one of them")
    return pick_reviewers(draft, dataclasses.replace(params, members=members, lanes=lanes, cli_set=None))


def _read_experts(text: str) -> list[Expert]:
    fix = 'write it as --experts "claude:DBA|SRE;codex:Security"'
    groups: dict[str, list[str]] = {}
    for group in filter(str.strip, text.split(";")):
        lane, colon, names = group.partition(":")
        if not colon or len(lane.replace(",", " ").split()) != 1:
            raise Misuse(f"--experts does not name one lane for '{group.strip()[:60]}'", fix=fix)
        groups.setdefault(lane.strip(" \t\r\n,").lower(), []).extend(names.split("|"))
    if not groups:
        raise Misuse("--experts names nobody", fix=fix)
    return [Expert(name, lane) for lane in groups for name in names_in_flag("--experts", groups[lane], 1, fix)]


def run_flow(ctx: RunContext, params: PanelParams) -> None:
    run, council = ctx.run, Council(ctx, params)
    with ctx.tree.watching():
        experts = [Expert(expert.name, lane_name(expert.lane, ctx.lanes.settings)) for expert in params.members]
        experts = experts or ask_lead(council, Panel, lambda lane: _pick(council, lane)).experts
        by_lane = council.first_round(lambda lane: _advise(council, lane, [e.name for e in experts if e.lane == lane]))
        views = [view for lane in sorted(by_lane) for view in by_lane[lane]]
        # Sorted, since the order of the lanes would tell who said what.
        advice = sorted({name_key(text): text for view in views for text in view.recommendations}.values())
        ballots = council.each(lambda lane: _poll(council, lane, advice)) if advice else {}
    counted = [_counted(text, views, [ballots[lane][n] for lane in sorted(ballots)]) for n, text in enumerate(advice)]
    fields = {
        "simulated": True,
        "independent": len(council.vendors(by_lane)) > 1,
        "experts": views,
        "recommendations": sorted(counted, key=lambda each: (-each["votes"], each["against"])),
    }
    save_report(run, render("reports/panel", title=run.record.title, **fields), fields)
    council.require_all_answered()


def _request(council: Council, step: str, lane: str, task: str, **material: str) -> JobRequest:
    request = council.ctx.run.request
    return council.request(step, request.role, lane, task, question=request.task, **material)


def _pick(council: Council, lead: str) -> Panel:
    least = len(council.lanes)
    request = _request(council, "pick", lead, _PICK.format(max(least, 3)))
    picked = council.ask(request, _EXPERTS, lambda said: distinct_names(said["experts"], least))
    return Panel([Expert(name, lane) for name, lane in zip(picked, itertools.cycle(council.lanes))])


def _advise(council: Council, lane: str, experts: Sequence[str]) -> list[View]:
    def read(said: Mapping[str, Any]) -> list[View]:
        views = {name_key(view["expert"]): view for view in said["views"]}
        if missing := [name for name in experts if name_key(name) not in views]:
            raise ValueError(f"it has no view from {', '.join(missing)}")
        return [
            View(
                name,
                lane,
                views[name_key(name)]["view"],
                views[name_key(name)]["recommendations"][:MAX_RECOMMENDATIONS],
            )
            for name in experts
        ]

    request = _request(council, "advise", lane, _ADVISE, experts="\n".join(experts))
    return council.ask(request, object_of({"views": list_of(_VIEW)}), read)


def _poll(council: Council, lane: str, advice: Sequence[str]) -> list[Vote]:
    numbered, vendor = dict(enumerate(advice, 1)), council.ctx.lanes.vendor(lane)

    def read(said: Mapping[str, Any]) -> list[Vote]:
        votes = {vote["number"]: Vote(lane, vendor, vote["stance"], vote["reason"]) for vote in said["votes"]}
        if missing := numbered.keys() - votes.keys():
            raise ValueError(f"it has no vote on number {min(missing)}")
        return [votes[number] for number in numbered]

    request = _request(council, "poll", lane, _POLL, recommendations=json.dumps(numbered, ensure_ascii=False))
    return council.ask(request, object_of({"votes": list_of(_VOTE)}), read)


def _counted(text: str, views: Sequence[View], votes: Sequence[Vote]) -> dict[str, Any]:
    authors = [view.name for view in views if name_key(text) in map(name_key, view.recommendations)]
    return {"text": text, "experts": authors, **vars(scoring.count_votes(votes)), "ballots": votes}


FLOW = Flow(
    run=run_flow,
    params=PanelParams,
    prepare=prepare,
    access="read",
    check="none",
    accepts=JOB_FLAGS | FLEET_FLAGS | COUNCIL_FLAGS | {"lead", "experts"},
    role="analyst",
    argument="QUESTION",
    skill="tfx-panel",
    help="Put QUESTION to simulated experts, played by three vendors, and count what they agree on.",
)
