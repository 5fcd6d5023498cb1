"""The dashboard's numbers. Each is a count of what is in the store, or the last reading of a plan."""

import functools
from collections import Counter
from collections.abc import Sequence

from tfx_plugin.consensus import voting
from tfx_plugin.consensus.findings import Finding
from tfx_plugin.hub.dashboard import runs
from tfx_plugin.runs import run, totals
from tfx_plugin.runs.records import RunRecord, decode, from_json
from tfx_plugin.runs.store import Store
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.literals import LIVE

_HOURS_PER_BAR = {1: 1, 7: 6, 30: 24}
"""For each period, in days."""
_REVIEWS = 50


def over(days: int) -> dict[str, object]:
    if days not in _HOURS_PER_BAR:
        raise Misuse(f"there are no figures for {days} days", fix=f"ask for one of {list(_HOURS_PER_BAR)}")
    since, hours = totals.first_hour(days), _HOURS_PER_BAR[days]
    bars = days * 24 // hours
    with Store() as store:
        now = _at_work(store)  # First, since it settles the runs that are lost.
        spent = totals.spent_by_lane(store, since, spans=bars, hours_each=hours)
        return {
            "now": now,
            "ended": {status: count for status, count in totals.statuses(store, since).items() if status not in LIVE},
            "agreement": _agreement(store, since * totals.HOUR),
            "lanes": totals.by_lane(spent),
            "off_claude": sum(some.total for some in spent if some.cli != "claude"),
            "chart": {"start": since * totals.HOUR, "step": hours * totals.HOUR, "series": _series(spent, bars)},
        }


def _series(spent: Sequence[totals.Spent], bars: int) -> dict[str, list[int]]:
    series = {lane: [0] * bars for lane in sorted({some.lane for some in spent})}
    for some in spent:
        series[some.lane][some.span] += some.total
    return series


def _at_work(store: Store) -> dict[str, int]:
    going = runs.live(store)
    teams = [record for record in going if record.concurrency]
    return {
        "runs": len(going),
        "jobs": sum(job.outcome is None for record in going for job in store.jobs(record.id)),
        "team_workers": sum(len(record.workers) for record in teams),
        "team_limit": sum(record.concurrency or 0 for record in teams),
    }


def _agreement(store: Store, since: float) -> Counter[str]:
    counts = Counter(reviews=0, standing=0, agreed=0)
    for row in store.query(
        "SELECT record FROM runs WHERE json_extract(record, '$.flow') = 'review' AND started >= ?"
        " AND status IN ('done', 'partial') ORDER BY started DESC LIMIT ?",
        *(since, _REVIEWS),
    ):
        counts.update(_votes_in(row))
    return counts


@functools.lru_cache(maxsize=4 * _REVIEWS)
def _votes_in(row: str) -> dict[str, int]:
    """A report changes only with its run's row. Where one lane reviewed alone, nobody could have agreed."""
    fields = run.report_fields(decode(RunRecord, row))
    if len(fields.get("reviewers", [])) < 2:
        return {}
    standing = [finding for finding in from_json(list[Finding], fields["findings"]) if voting.is_open(finding)]
    return {"reviews": 1, "standing": len(standing), "agreed": sum(f.standing in voting.AGREED for f in standing)}
