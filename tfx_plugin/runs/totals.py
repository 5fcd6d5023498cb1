"""Runs, jobs and tokens summed by the hour. The cost depends on the number of hours, not the number of runs."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass

from tfx_plugin.lanes import Tokens
from tfx_plugin.runs.store import Store
from tfx_plugin.state import usage
from tfx_plugin.state.literals import Status
from tfx_plugin.state.usage import RefusedModel, Window

HOUR = 3600

# Each sum reads one stretch of an index. GROUP BY would sort all the period's hours first.
_SPENT = """
    WITH RECURSIVE spans(span) AS (SELECT 0 UNION ALL SELECT span + 1 FROM spans WHERE span + 1 < ?2)
    SELECT (
        SELECT CASE WHEN sum(jobs) THEN json_array(lane, cli, span, sum(jobs), sum(input), sum(output)) END
        FROM job_tallies
        WHERE (lane, cli) = (used.lane, used.cli) AND hour >= ?1 + span * ?3 AND hour < ?1 + (span + 1) * ?3
    )
    FROM spans CROSS JOIN (SELECT DISTINCT lane, cli FROM job_tallies WHERE hour >= ?1 ORDER BY lane, cli) AS used
"""


@dataclass(frozen=True)
class Spent:
    lane: str
    cli: str
    span: int
    """Which span of the period, from 0."""
    jobs: int
    tokens: Tokens

    @property
    def total(self) -> int:
        return self.tokens.input + self.tokens.output


def first_hour(days: int) -> int:
    """Where a period starts that ends with the present hour, in hours since the epoch."""
    return int(time.time() // HOUR) + 1 - days * 24


def statuses(store: Store, since: int) -> dict[Status, int]:
    """How many of the runs that started in or after the hour `since` have each status.

    Undos, merges and queues are left out, since their work is that of other runs.
    """
    sql = "SELECT json_array(status, sum(runs)) FROM run_tallies WHERE hour >= ? AND runs GROUP BY status"
    return dict(map(json.loads, store.query(sql, since)))


def spent_by_lane(store: Store, since: int, *, spans: int, hours_each: int) -> list[Spent]:
    """What each lane's jobs took in each span of time, counted from the hour `since`."""
    rows = map(json.loads, filter(None, store.query(_SPENT, since, spans, hours_each)))
    return [Spent(lane, cli, span, jobs, Tokens(*tokens)) for lane, cli, span, jobs, *tokens in rows]


@dataclass(frozen=True)
class LaneUsage:
    lane: str
    windows: list[Window]
    limited_until: float | None
    jobs: int
    tokens: Tokens
    refused_models: list[RefusedModel]


@dataclass(frozen=True)
class UsageReport:
    days: int
    """How far back `jobs` and `tokens` count, to the hour."""
    lanes: list[LaneUsage]


def usage_report(days: int) -> UsageReport:
    with Store() as store:
        spent = spent_by_lane(store, first_hour(days), spans=1, hours_each=days * 24)
    return UsageReport(days, by_lane(spent))


def by_lane(spent: Sequence[Spent]) -> list[LaneUsage]:
    """Lanes of which nothing is known are left out."""
    names = dict.fromkeys([*usage.lanes(), *(some.lane for some in spent)])
    lanes = (_lane(name, [some for some in spent if some.lane == name]) for name in names)
    return [lane for lane in lanes if lane.windows or lane.limited_until or lane.jobs or lane.refused_models]


def _lane(name: str, spent: Sequence[Spent]) -> LaneUsage:
    windows = usage.windows(name)
    tokens = Tokens(sum(some.tokens.input for some in spent), sum(some.tokens.output for some in spent))
    jobs, refused = sum(some.jobs for some in spent), list(usage.refused_models(name).values())
    return LaneUsage(name, windows, usage.limited_until(name), jobs, tokens, refused)
