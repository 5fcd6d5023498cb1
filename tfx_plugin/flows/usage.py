"""For each lane, how full its plan is and what triflux's own jobs have spent."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from tfx_plugin.lanes.protocol import Tokens
from tfx_plugin.runs.records import Job
from tfx_plugin.runs.store import Store
from tfx_plugin.state import usage
from tfx_plugin.state.windows import Window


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
    """How far back `jobs` and `tokens` count."""
    lanes: list[LaneUsage]


def report(days: int) -> Report:
    """Lanes of which nothing is known are left out."""
    with Store() as store:
        jobs = store.jobs_since(time.time() - days * 86400)
    names = dict.fromkeys([*usage.lanes(), *(job.lane for job in jobs)])
    lanes = (_lane(name, [job for job in jobs if job.lane == name]) for name in names)
    return Report(days, [lane for lane in lanes if lane.windows or lane.limited_until or lane.jobs])


def _lane(name: str, jobs: Sequence[Job]) -> LaneUsage:
    windows = usage.windows(name)
    tokens = Tokens(sum(job.tokens.input for job in jobs), sum(job.tokens.output for job in jobs))
    return LaneUsage(name, windows, usage.limited_until(name, windows), len(jobs), tokens)
