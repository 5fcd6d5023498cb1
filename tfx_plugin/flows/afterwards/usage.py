"""For each lane, how full its plan is and what triflux's own jobs have spent."""

from collections.abc import Sequence
from dataclasses import dataclass

from tfx_plugin.lanes import Tokens
from tfx_plugin.runs import tallies
from tfx_plugin.runs.store import Store
from tfx_plugin.state import usage
from tfx_plugin.state.usage import Window


@dataclass(frozen=True)
class LaneUsage:
    lane: str
    windows: list[Window]
    limited_until: float | None
    jobs: int
    tokens: Tokens


@dataclass(frozen=True)
class Report:
    days: int
    """How far back `jobs` and `tokens` count, to the hour."""
    lanes: list[LaneUsage]


def report(days: int) -> Report:
    with Store() as store:
        spent = tallies.spent(store, tallies.first_hour(days), spans=1, hours_each=days * 24)
    return Report(days, by_lane(spent))


def by_lane(spent: Sequence[tallies.Spent]) -> list[LaneUsage]:
    """Lanes of which nothing is known are left out."""
    names = dict.fromkeys([*usage.lanes(), *(some.lane for some in spent)])
    lanes = (_lane(name, [some for some in spent if some.lane == name]) for name in names)
    return [lane for lane in lanes if lane.windows or lane.limited_until or lane.jobs]


def _lane(name: str, spent: Sequence[tallies.Spent]) -> LaneUsage:
    windows = usage.windows(name)
    tokens = Tokens(sum(some.tokens.input for some in spent), sum(some.tokens.output for some in spent))
    return LaneUsage(name, windows, usage.limited_until(name, windows), sum(some.jobs for some in spent), tokens)
