"""Working out which researchers support which statements.

Wording shows that two statements are about one thing, never that they agree: "on by default" and "off by default"
are as alike as can be. So statements count as one only if their words are the same, or an author says that they are.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from tfx_plugin.consensus import voting
from tfx_plugin.consensus.findings import Claim, Review

Relation = Literal["same", "contradicts", "differs"]


@dataclass(frozen=True)
class Statement:
    lane: str
    vendor: str
    text: str
    sources: tuple[str, ...] = ()

    @property
    def words(self) -> str:
        return self.text.rstrip(".")


Pair = tuple[Statement, Statement]


@dataclass(frozen=True)
class SupportedClaim:
    claim: str
    votes: int
    backers: list[str]
    sources: dict[str, list[str]]
    """Each with the lanes that name it."""
    contradicted_by: list[str]


def group_similar(statements: Sequence[Statement]) -> list[list[Statement]]:
    """Group by similar wording. The matcher sees each wording once, since it could separate two identical ones."""
    distinct = _distinct(statements)
    by_lane = {lane: [s for s in distinct if s.lane == lane] for lane in {s.lane for s in distinct}}
    reviews = [Review(lane, own[0].vendor, [Claim(s.text) for s in own]) for lane, own in by_lane.items()]
    wordings = [{by_lane[s.reviewer][s.index].words for s in finding.sources} for finding in voting.tally(reviews)]
    return [[statement for statement in statements if statement.words in group] for group in wordings]


def pairs_to_compare(groups: Sequence[Sequence[Statement]]) -> list[Pair]:
    return [pair for group in groups for pair in itertools.combinations(_distinct(group), 2)]


def count(groups: Sequence[Sequence[Statement]], relations: Mapping[Pair, Relation]) -> list[SupportedClaim]:
    """One vote per vendor, the best backed first. Similar statements that nobody ruled on stay separate."""
    ruled = {frozenset((one.words, other.words)): ruling for (one, other), ruling in relations.items()}

    def relation(one: Statement, other: Statement) -> Relation | None:
        return "same" if one.words == other.words else ruled.get(frozenset((one.words, other.words)))

    counted = []
    for group in groups:
        sides: list[list[Statement]] = []
        for statement in group:
            if side := next((side for side in sides if all(relation(s, statement) == "same" for s in side)), None):
                side.append(statement)
            else:
                sides.append([statement])
        for side in sides:
            against = [other.text for other in group if any(relation(s, other) == "contradicts" for s in side)]
            counted.append(_supported_claim(side, against))
    return sorted(counted, key=lambda backed: (-backed.votes, not backed.sources))


def _distinct(statements: Sequence[Statement]) -> list[Statement]:
    return list({statement.words: statement for statement in statements}.values())


def _supported_claim(side: Sequence[Statement], against: Sequence[str]) -> SupportedClaim:
    sources = {source: [s.lane for s in side if source in s.sources] for each in side for source in each.sources}
    votes = len({statement.vendor for statement in side})
    backers = list(dict.fromkeys(statement.lane for statement in side))
    return SupportedClaim(side[0].text, votes, backers, sources, list(dict.fromkeys(against)))
