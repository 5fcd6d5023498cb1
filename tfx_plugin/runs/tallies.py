"""Sums over the latest hours. Their cost depends on the number of hours, and not on the number of runs."""

import json
import time
from dataclasses import dataclass

from tfx_plugin.lanes import Tokens
from tfx_plugin.runs.store import Store
from tfx_plugin.state.literals import Status

HOUR = 3600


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
    """How many of the runs that started in or after the hour `since` have each status."""
    sql = "SELECT json_array(status, sum(runs)) FROM run_tallies WHERE hour >= ? AND runs GROUP BY status"
    return dict(map(json.loads, store.query(sql, since)))


def spent(store: Store, since: int, *, spans: int, hours_each: int) -> list[Spent]:
    """What each lane's jobs took in each span of time, counted from the hour `since`."""
    rows = store.query(
        "SELECT json_array(lane, cli, (hour - ?1) / ?3, sum(jobs), sum(input), sum(output)) FROM job_tallies"
        " WHERE hour >= ?1 AND hour < ?1 + ?2 * ?3 AND jobs GROUP BY (hour - ?1) / ?3, lane, cli",
        *(since, spans, hours_each),
    )
    return [Spent(lane, cli, span, jobs, Tokens(*tokens)) for lane, cli, span, jobs, *tokens in map(json.loads, rows)]
