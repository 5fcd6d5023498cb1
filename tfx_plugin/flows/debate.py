"""A debate: blind scores, one anonymous round of rebuttal if the lanes differ, and an outcome worked out in code."""

import dataclasses
import itertools
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tfx_plugin.consensus import scoring
from tfx_plugin.consensus.scoring import DebateResult, Scorecard
from tfx_plugin.flows import COUNCIL_FLAGS, FLEET_FLAGS, JOB_FLAGS, Flow
from tfx_plugin.runs.context import Draft, RunContext
from tfx_plugin.runs.run import save_report
from tfx_plugin.state.errors import Misuse
from tfx_plugin.steps.answers import TEXT, list_of, object_of
from tfx_plugin.steps.council import (
    Council,
    CouncilParams,
    ask_lead,
    distinct_names,
    name_key,
    names_in_flag,
    pick_reviewers,
)
from tfx_plugin.templates.render import markdown_table, render

_MOTION = object_of({"options": list_of(TEXT), "criteria": list_of(TEXT)})
_SCORE = object_of(
    {"option": TEXT, "criterion": TEXT, "score": {"type": "integer", "description": "1 is worst, 10 is best"}}
)
_ARGUMENT = TEXT | {"description": "the case for the option that you score highest, in a short paragraph"}
_SCORECARD = object_of({"argument": _ARGUMENT, "scores": list_of(_SCORE)})
_FRAME = (
    "Frame the question for a debate, taking no side: two to four options, and three to five criteria of like "
    "weight, each named in a word or three. Keep any list that the motion already has."
)
_BLIND = "Score every option of the motion on every criterion, for this project. Read the code where it bears on that."
_REBUT = (
    "Others have argued otherwise. Answer their best point in your argument, and score every option on every "
    "criterion again. Change a score only for a fact or a reason that you had missed, never in order to agree."
)


@dataclass(frozen=True, kw_only=True)
class DebateParams(CouncilParams):
    options: list[str] = field(default_factory=list)
    criteria: list[str] = field(default_factory=list)
    """The lead proposes whichever of the two lists is empty."""


@dataclass(frozen=True)
class Motion:
    options: list[str]
    criteria: list[str]


def prepare(draft: Draft, params: DebateParams) -> DebateParams:
    if params.lead and params.options and params.criteria:
        raise Misuse("--lead proposes the options and criteria, and both are given", fix="drop --lead")
    options = params.options and names_in_flag("--options", params.options, 2, 'write it as --options "A|B"')
    criteria = params.criteria and names_in_flag("--criteria", params.criteria, 1, 'write it as --criteria "X|Y"')
    return pick_reviewers(draft, dataclasses.replace(params, options=options, criteria=criteria))


def run_flow(ctx: RunContext, params: DebateParams) -> None:
    run, council = ctx.run, Council(ctx, params)
    motion = given = Motion(params.options, params.criteria)
    with ctx.tree.watching():
        if not (given.options and given.criteria):
            motion = ask_lead(council, Motion, lambda lane: _frame(council, lane, given))
        cards = blind = council.first_round(lambda lane: _score(council, lane, motion, "score", _BLIND))
        if is_rebutted := scoring.is_contested(list(blind.values())):
            cards = blind | council.each(lambda lane: _rebut(council, lane, motion, blind))
    for lane in sorted(blind.keys() & council.absent.keys()):
        run.notice(f"{lane} gave no rebuttal, so its blind scores count")
    before, outcome = (scoring.decide(motion.options, list(each.values())) for each in (blind, cards))
    fields = vars(motion) | vars(outcome)
    fields |= {
        "rounds": 2 if is_rebutted else 1,
        "changed_mind": [
            new.lane for old, new in zip(before.positions, outcome.positions, strict=True) if old.prefers != new.prefers
        ],
        "independent": len(council.vendors(cards)) > 1,
    }
    save_report(
        run, render("reports/debate", title=run.record.title, grid=_score_table(motion, outcome), **fields), fields
    )
    council.require_all_answered()


def _frame(council: Council, lane: str, given: Motion) -> Motion:
    return council.ask(
        council.request("frame", council.ctx.run.request.role, lane, _FRAME, **_material(council, given)),
        _MOTION,
        lambda said: Motion(
            given.options or distinct_names(said["options"], 2), given.criteria or distinct_names(said["criteria"], 1)
        ),
    )


def _rebut(council: Council, lane: str, motion: Motion, blind: Mapping[str, Scorecard]) -> Scorecard:
    # Sorted, since the order of the lanes would tell who said what.
    others = "\n\n".join(sorted(card.argument for card in blind.values() if card.lane != lane))
    own = json.dumps({"argument": blind[lane].argument, "scores": blind[lane].scores}, ensure_ascii=False)
    return _score(council, lane, motion, "rebut", _REBUT, your_first_answer=own, other_arguments=others)


def _score(council: Council, lane: str, motion: Motion, step: str, task: str, **material: str) -> Scorecard:
    request = council.request(step, council.ctx.run.request.role, lane, task, **_material(council, motion), **material)
    vendor = council.ctx.lanes.vendor(lane)
    return council.ask(
        request, _SCORECARD, lambda said: Scorecard(lane, vendor, _read_scores(said, motion), said["argument"])
    )


def _material(council: Council, motion: Motion) -> dict[str, str]:
    return {"question": council.ctx.run.request.task, "motion": json.dumps(vars(motion), ensure_ascii=False)}


def _read_scores(said: Mapping[str, Any], motion: Motion) -> list[list[int]]:
    scores = {(name_key(each["option"]), name_key(each["criterion"])): int(each["score"]) for each in said["scores"]}
    for option, criterion in itertools.product(motion.options, motion.criteria):
        if not 1 <= scores.get((name_key(option), name_key(criterion)), 0) <= 10:
            raise ValueError(f"it has no score from 1 to 10 for '{option}' on '{criterion}'")
    return [
        [scores[name_key(option), name_key(criterion)] for criterion in motion.criteria] for option in motion.options
    ]


def _score_table(motion: Motion, outcome: DebateResult) -> str:
    rows = [
        [row.option, *(f"{score:.1f}" for score in row.scores), f"{row.mean:.2f}", f"{row.votes:g}"]
        for row in outcome.table
    ]
    return markdown_table(["Option", *motion.criteria, "Mean", "Votes"], rows)


FLOW = Flow(
    run=run_flow,
    params=DebateParams,
    prepare=prepare,
    access="read",
    check="none",
    accepts=JOB_FLAGS | FLEET_FLAGS | COUNCIL_FLAGS | {"lead", "options", "criteria"},
    role="analyst",
    argument="QUESTION",
    skill="tfx-debate",
    help="Have three vendors score the options for QUESTION, and print the scores, the winner and any dissent.",
)
