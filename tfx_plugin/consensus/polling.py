"""Counting a panel's votes on one recommendation."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from tfx_plugin.consensus.findings import Standing

LEANINGS = {"agree": 1, "disagree": -1, "unsure": 0}


@dataclass(frozen=True)
class Vote:
    lane: str
    vendor: str
    stance: str
    reason: str


@dataclass(frozen=True)
class Count:
    standing: Standing
    votes: int
    against: int


def count(votes: Iterable[Vote]) -> Count:
    """A vendor has one vote, however many experts it plays. One whose lanes cancel out abstains."""
    leaning: Counter[str] = Counter()
    for vote in votes:
        leaning[vote.vendor] += LEANINGS[vote.stance]
    for_it, against = sum(net > 0 for net in leaning.values()), sum(net < 0 for net in leaning.values())
    if for_it < 2 or for_it <= against:
        return Count("disputed", for_it, against)
    return Count("unanimous" if for_it == len(leaning) else "agreed", for_it, against)
