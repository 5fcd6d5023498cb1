"""Counting a debate's scores and a panel's votes, in exact arithmetic. Lanes of one vendor share one vote."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from statistics import mean
from typing import Literal

from tfx_plugin.consensus.findings import Standing

_Table = Sequence[Sequence[Fraction]] | Sequence[Sequence[int]]

STANCES = {"agree": 1, "disagree": -1, "unsure": 0}


@dataclass(frozen=True)
class Scorecard:
    lane: str
    vendor: str
    scores: list[list[int]]
    """For each option, its score on each criterion."""
    argument: str


@dataclass(frozen=True)
class OptionScore:
    option: str
    scores: list[float]
    mean: float
    votes: float


@dataclass(frozen=True)
class Position:
    lane: str
    prefers: list[str]
    argument: str


@dataclass(frozen=True)
class DebateResult:
    table: list[OptionScore]
    """The best first."""
    winner: str | None
    tied: list[str]
    decided_by: Literal["votes", "scores"] | None
    positions: list[Position]
    dissent: list[str]
    """The lanes that prefer something else to the winner."""


def is_contested(cards: Sequence[Scorecard]) -> bool:
    return len({tuple(_best(card.scores)) for card in cards}) > 1


def decide(options: Sequence[str], cards: Sequence[Scorecard]) -> DebateResult:
    """Votes come before scores, so that one vendor cannot outweigh two by scoring at the extremes."""
    vendors = {card.vendor for card in cards}
    by_vendor = [_average([card.scores for card in cards if card.vendor == vendor]) for vendor in vendors]
    scores, favourites = _average(by_vendor), [_best(table) for table in by_vendor]
    places = range(len(options))
    votes = [sum(Fraction(1, len(best)) for best in favourites if n in best) for n in places]
    merit = [(votes[n], mean(scores[n])) for n in places]
    leaders = [options[n] for n in places if merit[n] == max(merit)]
    winner = leaders[0] if len(leaders) == 1 else None
    positions = [
        Position(card.lane, [options[n] for n in _best(card.scores)], card.argument)
        for card in sorted(cards, key=lambda card: card.lane)
    ]
    return DebateResult(
        table=[
            OptionScore(options[n], [_shown(score) for score in scores[n]], _shown(mean(scores[n])), _shown(votes[n]))
            for n in sorted(places, key=merit.__getitem__, reverse=True)
        ],
        winner=winner,
        tied=[] if winner else leaders,
        decided_by=None if not winner else "votes" if votes.count(max(votes)) == 1 else "scores",
        positions=positions,
        dissent=[position.lane for position in positions if winner and winner not in position.prefers],
    )


def _average(tables: Sequence[_Table]) -> list[list[Fraction]]:
    return [
        [Fraction(sum(cells), len(tables)) for cells in zip(*rows, strict=True)] for rows in zip(*tables, strict=True)
    ]


def _best(table: _Table) -> list[int]:
    totals = [sum(row) for row in table]
    return [n for n, total in enumerate(totals) if total == max(totals)]


def _shown(number: Fraction | int) -> float:
    return round(float(number), 2)


@dataclass(frozen=True)
class Vote:
    lane: str
    vendor: str
    stance: str
    reason: str


@dataclass(frozen=True)
class VoteCount:
    standing: Standing
    votes: int
    against: int


def count_votes(votes: Iterable[Vote]) -> VoteCount:
    """A vendor has one vote, however many experts it plays. One whose lanes cancel out abstains."""
    net_stance: Counter[str] = Counter()
    for vote in votes:
        net_stance[vote.vendor] += STANCES[vote.stance]
    for_it, against = sum(net > 0 for net in net_stance.values()), sum(net < 0 for net in net_stance.values())
    if for_it < 2 or for_it <= against:
        return VoteCount("disputed", for_it, against)
    return VoteCount("unanimous" if for_it == len(net_stance) else "agreed", for_it, against)
