"""Sums over the latest hours. Their cost depends on the number of hours, and not on the number of runs."""

import json
import time
from dataclasses import dataclass

from tfx_plugin.lanes.protocol import Tokens
from tfx_plugin.runs.store import Store
from tfx_plugin.state.words import Status

HOUR = 3600


@dataclass(frozen=True)
class Spent:
    lane: str
    cli: str
    jobs: int
    tokens: Tokens


def first_hour(days: int) -> int:
    """Where a period starts that ends with the present hour, in hours since the epoch."""
    return int(time.time() // HOUR) + 1 - days * 24


def statuses(store: Store, since: int) -> dict[Status, int]:
    """How many of the runs that started in or after the hour `since` have each status."""
    sql = "SELECT json_array(status, sum(runs)) FROM run_tallies WHERE hour >= ? AND runs GROUP BY status"
    return dict(map(json.loads, store.query(sql, since)))


def spent(store: Store, since: int) -> list[Spent]:
    rows = store.query(
        "SELECT json_array(lane, cli, sum(jobs), sum(input), sum(output)) FROM job_tallies"
        " WHERE hour >= ? AND jobs GROUP BY lane, cli",
        since,
    )
    return [Spent(lane, cli, jobs, Tokens(*tokens)) for lane, cli, jobs, *tokens in map(json.loads, rows)]


def tokens_over_time(store: Store, since: int, *, hours: int, slices: int) -> dict[str, list[int]]:
    """Each lane's tokens, in and out together, in each of `slices` spans of `hours`."""
    rows = store.query(
        "SELECT json_array(lane, (hour - ?1) / ?2, sum(input + output)) FROM job_tallies"
        " WHERE hour BETWEEN ?1 AND ?1 + ?2 * ?3 - 1 AND jobs GROUP BY lane, (hour - ?1) / ?2",
        *(since, hours, slices),
    )
    series: dict[str, list[int]] = {}
    for lane, place, tokens in json.loads(f"[{','.join(rows)}]"):
        series.setdefault(lane, [0] * slices)[place] = tokens
    return series
