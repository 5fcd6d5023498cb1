"""What the dashboard's API returns: runs, figures and findings.

Viewing a run does not take it off the watchlist, so the Claude Code session that started it is still told when it ends.
"""

import functools
import hashlib
import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfx_plugin.consensus import voting
from tfx_plugin.consensus.findings import SEVERITIES, Finding
from tfx_plugin.consensus.history import State
from tfx_plugin.runs import lookup, totals
from tfx_plugin.runs.cancel import cancel_run
from tfx_plugin.runs.lookup import activity, receipt
from tfx_plugin.runs.records import RunRecord, decode, from_json
from tfx_plugin.runs.run import report_fields
from tfx_plugin.runs.store import Store
from tfx_plugin.state import files
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.literals import LIVE
from tfx_plugin.steps import findings

PAGE_SIZE = 12
_TEXT_BYTES = 200_000
_ROW_FIELDS = ("id", "title", "flow", "status", "verified", "access", "root", "started", "ended")

_HOURS_PER_BAR = {1: 1, 7: 6, 30: 24}
"""Keyed by the length of the period, in days."""
_RECENT_REVIEWS = 50

_PER_GROUP = 100
_GROUPS = ("unanimous", "agreed", "disputed", "unfounded", "dismissed", "fixed")
_STATE_BY_VERB: dict[str, State] = {"accept": "accepted", "dismiss": "dismissed"}


@dataclass(frozen=True)
class Excerpt:
    text: str
    cut: bool


def list_runs(number: int) -> dict[str, object]:
    """Newest first. The first page also has every run that is still going, however old."""
    with Store() as store:
        live = _live_runs(store)
        rows = store.query(
            "SELECT record FROM runs ORDER BY started DESC LIMIT ? OFFSET ?", PAGE_SIZE + 1, number * PAGE_SIZE
        )
        listed = [decode(RunRecord, row) for row in rows[:PAGE_SIZE]]
        records = {record.id: record for record in [*listed, *(live if number == 0 else [])]}
        return {"runs": [_run_row(store, record) for record in records.values()], "more": len(rows) > PAGE_SIZE}


def _live_runs(store: Store) -> list[RunRecord]:
    """The live runs of every repository. Any whose supervisor has died is marked as lost and left out."""
    rows = store.query("SELECT record FROM runs WHERE status IN ('running', 'parked') ORDER BY started DESC")
    return [record for record in lookup.glance(store, [decode(RunRecord, row) for row in rows]) if record.is_live]


def run_detail(name: str) -> dict[str, object]:
    """The run's receipt, with the full record of each job and the current state of its findings."""
    record = _find(name)
    with Store() as store:
        shown = receipt(store, record)
        recorded = {job.id: vars(job) for job in store.jobs(record.id)}
        return shown.as_json | {
            "jobs": [recorded[job.id] | vars(job) for job in shown.jobs],
            "findings": _review_findings(store, record, shown.report),
        }


def run_text(name: str, part: str) -> Excerpt:
    readers: dict[str, Callable[[RunRecord], Excerpt]] = {
        "log": lambda record: _tail(record.log_path),
        "check": lambda record: _tail(Path(record.check.log_path)) if record.check else Excerpt("", False),
        "diff": _diff,
    }
    if part not in readers:
        raise Misuse(f"a run has no '{part}'", fix=f"ask for one of: {', '.join(readers)}")
    return readers[part](_find(name))


def cancel(name: str) -> dict[str, object]:
    return {"status": cancel_run(_find(name)).status}


def _find(name: str) -> RunRecord:
    return lookup.find_run(name, Path.home())


def _run_row(store: Store, record: RunRecord) -> dict[str, object]:
    lanes = store.query("SELECT DISTINCT json_extract(record, '$.lane') FROM jobs WHERE run = ?", record.id)
    row = {name: getattr(record, name) for name in _ROW_FIELDS}
    return row | {"lanes": lanes, "activity": activity(record) if record.is_live else None}


def _tail(path: Path) -> Excerpt:
    return Excerpt(files.last_lines(path, _TEXT_BYTES), files.head(path, _TEXT_BYTES)[1])


def _diff(record: RunRecord) -> Excerpt:
    with tempfile.TemporaryFile() as patch:
        lookup.write_diff(record, patch)
        patch.seek(0)
        return Excerpt(patch.read(_TEXT_BYTES).decode(errors="replace"), bool(patch.read(1)))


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
    live = _live_runs(store)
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


@dataclass(frozen=True)
class Card:
    finding: Finding
    root: str
    place: str
    """Names the repository in a URL, so that no request supplies a path."""
    run: str
    state: State | None
    """None for a finding that is not kept across reviews, which cannot be accepted or dismissed."""


@dataclass(frozen=True)
class Group:
    name: str
    total: int
    cards: list[Card]


def all_findings() -> list[Group]:
    with Store() as store:
        return _grouped(card for root in _roots(store) for card in _cards(store, root))


def _review_findings(store: Store, record: RunRecord, report: Mapping[str, Any]) -> list[Group]:
    if record.flow != "review" or not report:
        return []
    root = Path(record.root)
    kept = {card.finding.id: card for card in _cards(store, root)}
    return _grouped(
        kept.get(finding.id) or Card(finding, record.root, _repository_key(root), record.id, None)
        for finding in from_json(list[Finding], report["findings"])
    )


def set_finding_state(place: str, finding_id: str, verb: str) -> Finding:
    with Store() as store:
        root = next((root for root in _roots(store) if _repository_key(root) == place), None)
    if root is None or verb not in _STATE_BY_VERB:
        raise Misuse(f"cannot {verb} the finding '{finding_id}'", fix="`tfx findings list --all` shows the findings")
    return findings.record_ruling(root, [finding_id], _STATE_BY_VERB[verb])[0]


def _roots(store: Store) -> list[Path]:
    return [Path(os.fsdecode(root)) for root in store.query("SELECT DISTINCT root FROM findings")]


def _repository_key(root: Path) -> str:
    return hashlib.sha256(os.fsencode(root)).hexdigest()[:12]


def _cards(store: Store, root: Path) -> list[Card]:
    place = _repository_key(root)
    return [
        Card(findings.with_ruling(e), str(root), place, e.run, e.state) for e in findings.stored_entries(store, root)
    ]


def _grouped(cards: Iterable[Card]) -> list[Group]:
    groups: dict[str, list[Card]] = defaultdict(list)
    for card in sorted(cards, key=lambda card: (SEVERITIES.index(card.finding.severity), card.root, card.finding.id)):
        groups["fixed" if card.finding.history == "fixed" else card.finding.standing].append(card)
    return [Group(name, len(groups[name]), groups[name][:_PER_GROUP]) for name in _GROUPS if groups[name]]
