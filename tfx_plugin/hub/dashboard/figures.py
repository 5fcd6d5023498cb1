"""The numbers of the overview, and the results of each lane."""

import functools
from collections import Counter
from collections.abc import Sequence

from tfx_plugin.consensus import voting
from tfx_plugin.consensus.findings import Finding
from tfx_plugin.hub.dashboard.run_list import live_runs
from tfx_plugin.hub.dashboard.search import repository_key
from tfx_plugin.runs import totals
from tfx_plugin.runs.records import RunRecord, decode, from_json, money
from tfx_plugin.runs.run import report_fields
from tfx_plugin.runs.stats import stats_of
from tfx_plugin.runs.store import Store
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.literals import LIVE

_HOURS_PER_BAR = {1: 1, 7: 6, 30: 24}
"""Keyed by the length of the period, in days."""
_RECENT_REVIEWS = 50


def figures(days: int) -> dict[str, object]:
    """The overview's numbers. Each is a count from the store, or the last reported usage of a plan."""
    if days not in _HOURS_PER_BAR:
        raise Misuse(f"there are no figures for {days} days", fix=f"ask for one of {list(_HOURS_PER_BAR)}")
    since, hours = totals.first_hour(days), _HOURS_PER_BAR[days]
    bars = days * 24 // hours
    with Store() as store:
        now = _running_now(store)  # First, since it marks the runs that are lost.
        spent = totals.spent_by_lane(store, since, spans=bars, hours_each=hours)
        return {
            "now": now,
            "ended": {status: count for status, count in totals.statuses(store, since).items() if status not in LIVE},
            "agreement": _agreement(store, since * totals.HOUR),
            "lanes": totals.by_lane(spent),
            "off_claude": sum(entry.total for entry in spent if entry.cli != "claude"),
            "chart": {"start": since * totals.HOUR, "step": hours * totals.HOUR, "series": _series(spent, bars)},
        }


def _series(spent: Sequence[totals.Spent], bars: int) -> dict[str, list[int]]:
    series = {lane: [0] * bars for lane in sorted({entry.lane for entry in spent})}
    for entry in spent:
        series[entry.lane][entry.span] += entry.total
    return series


def _running_now(store: Store) -> dict[str, int]:
    live = live_runs(store)
    teams = [record for record in live if record.concurrency]
    return {
        "runs": len(live),
        "jobs": sum(job.outcome is None for record in live for job in store.jobs(record.id)),
        "team_workers": sum(len(record.workers) for record in teams),
        "team_limit": sum(record.concurrency or 0 for record in teams),
    }


def _agreement(store: Store, since: float) -> Counter[str]:
    counts = Counter(reviews=0, standing=0, agreed=0)
    for row in store.query(
        "SELECT record FROM runs WHERE json_extract(record, '$.flow') = 'review' AND started >= ?"
        " AND status IN ('done', 'partial') ORDER BY started DESC LIMIT ?",
        *(since, _RECENT_REVIEWS),
    ):
        counts.update(_votes_in(row))
    return counts


@functools.lru_cache(maxsize=4 * _RECENT_REVIEWS)
def _votes_in(row: str) -> dict[str, int]:
    """Cached, since a report changes only with its run's row. A review by a single lane is not counted."""
    fields = report_fields(decode(RunRecord, row))
    if len(fields.get("reviewers", [])) < 2:
        return {}
    still_open = [finding for finding in from_json(list[Finding], fields["findings"]) if voting.is_open(finding)]
    return {"reviews": 1, "standing": len(still_open), "agreed": sum(f.standing in voting.AGREED for f in still_open)}


def results(place: str) -> list[dict[str, object]]:
    """The rows of `tfx stats`, for one repository or, if `place` is empty, for all."""
    with Store() as store:
        root = next((root for root in store.roots() if repository_key(str(root)) == place), None)
    rows = [] if place and root is None else stats_of(root).models
    return [
        vars(row) | {"price": None if row.dollars_per_proven is None else money(row.dollars_per_proven)} for row in rows
    ]
