"""A debate: blind scores, one anonymous round of rebuttal if the lanes differ, and an outcome worked out in code."""

import itertools
import json
from collections.abc import Mapping
from typing import Any

from tfx_plugin.consensus import scoring
from tfx_plugin.consensus.scoring import Outcome, Scorecard
from tfx_plugin.flows.advice.schemas import TEXT, list_of, record
from tfx_plugin.flows.advice.staging import Motion, key, names
from tfx_plugin.flows.voices.council import Council
from tfx_plugin.flows.voices.leading import opening
from tfx_plugin.runs import report
from tfx_plugin.runs.codec import decode
from tfx_plugin.runs.crew import Crew
from tfx_plugin.templates.render import markdown_table, render

_MOTION = record({"options": list_of(TEXT), "criteria": list_of(TEXT)})
_SCORE = record(
    {"option": TEXT, "criterion": TEXT, "score": {"type": "integer", "description": "1 is worst, 10 is best"}}
)
_ARGUMENT = TEXT | {"description": "the case for the option that you score highest, in a short paragraph"}
_SCORECARD = record({"argument": _ARGUMENT, "scores": list_of(_SCORE)})
_FRAME = (
    "Frame the question for a debate, taking no side: two to four options, and three to five criteria of like "
    "weight, each named in a word or three. Keep any list that the motion already has."
)
_BLIND = "Score every option of the motion on every criterion, for this project. Read the code where it bears on that."
_REBUT = (
    "Others have argued otherwise. Answer their best point in your argument, and score every option on every "
    "criterion again. Change a score only for a fact or a reason that you had missed, never in order to agree."
)


def flow(crew: Crew) -> None:
    run, council = crew.run, Council(crew)
    motion = given = decode(Motion, run.request.particulars)
    with crew.tree.watching():
        if not (given.options and given.criteria):
            motion = opening(council, Motion, lambda lane: _frame(council, lane, given))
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
    report.leave(run, render("reports/debate", title=run.record.title, grid=_grid(motion, outcome), **fields), fields)
    council.adjourn()


def _frame(council: Council, lane: str, given: Motion) -> Motion:
    return council.ask(
        council.order("frame", council.crew.run.request.role, lane, _FRAME, **_material(council, given)),
        _MOTION,
        lambda said: Motion(given.options or names(said["options"], 2), given.criteria or names(said["criteria"], 1)),
    )


def _rebut(council: Council, lane: str, motion: Motion, blind: Mapping[str, Scorecard]) -> Scorecard:
    # Sorted, since the order of the lanes would tell who said what.
    others = "\n\n".join(sorted(card.argument for card in blind.values() if card.lane != lane))
    own = json.dumps({"argument": blind[lane].argument, "scores": blind[lane].scores}, ensure_ascii=False)
    return _score(council, lane, motion, "rebut", _REBUT, your_first_answer=own, other_arguments=others)


def _score(council: Council, lane: str, motion: Motion, step: str, task: str, **material: str) -> Scorecard:
    asking = council.order(step, council.crew.run.request.role, lane, task, **_material(council, motion), **material)
    vendor = council.crew.roster.vendor(lane)
    return council.ask(asking, _SCORECARD, lambda said: Scorecard(lane, vendor, _read(said, motion), said["argument"]))


def _material(council: Council, motion: Motion) -> dict[str, str]:
    return {"question": council.crew.run.request.task, "motion": json.dumps(vars(motion), ensure_ascii=False)}


def _read(said: Mapping[str, Any], motion: Motion) -> list[list[int]]:
    scores = {(key(each["option"]), key(each["criterion"])): int(each["score"]) for each in said["scores"]}
    for option, criterion in itertools.product(motion.options, motion.criteria):
        if not 1 <= scores.get((key(option), key(criterion)), 0) <= 10:
            raise ValueError(f"it has no score from 1 to 10 for '{option}' on '{criterion}'")
    return [[scores[key(option), key(criterion)] for criterion in motion.criteria] for option in motion.options]


def _grid(motion: Motion, outcome: Outcome) -> str:
    rows = [
        [row.option, *(f"{score:.1f}" for score in row.scores), f"{row.mean:.2f}", f"{row.votes:g}"]
        for row in outcome.table
    ]
    return markdown_table(["Option", *motion.criteria, "Mean", "Votes"], rows)
