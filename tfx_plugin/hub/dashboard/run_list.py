"""The list of runs, and what it can be filtered by."""

import os
from collections import Counter
from collections.abc import Collection
from pathlib import PurePath

from tfx_plugin.hub.dashboard import search
from tfx_plugin.hub.dashboard.search import Facts, Search
from tfx_plugin.runs import lookup
from tfx_plugin.runs.records import RunRecord, decode
from tfx_plugin.runs.store import Store

PAGE_SIZE = 12
NEEDS_SHOWN = 5
_LIVE_SHOWN = 100
_ROW_FIELDS = ("id", "title", "flow", "status", "verified", "access", "root", "started")


def list_runs(wanted: Search, page: int) -> dict[str, object]:
    """The first page begins with the latest runs that need the user, and those still going. Then newest first."""
    with Store() as store:
        live_runs(store)
        search.update_index(store)
        is_needs = wanted.status == search.NEEDS_YOU
        needs = [] if is_needs else search.find(store, wanted, NEEDS_SHOWN + 1, also=search.NEEDS_YOU)
        live = search.find(store, wanted, _LIVE_SHOWN, also=search.LIVE)
        first = [record.id for record, _ in [*needs[:NEEDS_SHOWN], *live]]
        rest = search.find(store, wanted, PAGE_SIZE + 1, offset=page * PAGE_SIZE, without=first)
        return {
            "needs": [] if page else [_row(store, *run) for run in needs[:NEEDS_SHOWN]],
            "more_needs": len(needs) > NEEDS_SHOWN,
            "runs": [_row(store, *run) for run in ([] if page else live) + rest[:PAGE_SIZE]],
            "more": len(rest) > PAGE_SIZE,
        }


def live_runs(store: Store) -> list[RunRecord]:
    """The live runs of every repository. Any whose supervisor has died is marked as lost and left out."""
    rows = store.query("SELECT record FROM runs WHERE status IN ('running', 'parked') ORDER BY started DESC")
    return [record for record in lookup.glance(store, [decode(RunRecord, row) for row in rows]) if record.is_live]


def _row(store: Store, record: RunRecord, facts: Facts) -> dict[str, object]:
    if record.is_live:
        (record,) = lookup.glance(store, [record])
    return {
        **{name: getattr(record, name) for name in _ROW_FIELDS},
        **vars(facts),
        "seconds": lookup.seconds_at_work(store, record),
        "level": record.proof and record.proof.level,
        "activity": lookup.activity(record) if record.is_live else None,
    }


def choices() -> dict[str, object]:
    with Store() as store:
        roots = {*map(str, store.roots()), *map(os.fsdecode, store.query("SELECT DISTINCT root FROM findings"))}
        lanes = store.query("SELECT DISTINCT lane FROM job_tallies WHERE jobs")
    named = sorted((name, root) for root, name in short_names(roots).items())
    repositories = [{"key": search.repository_key(root), "root": root, "name": name} for name, root in named]
    return {"repositories": repositories, "lanes": sorted(lanes)}


def short_names(roots: Collection[str]) -> dict[str, str]:
    """For each folder, the shortest end of its path that no other has."""
    parts = {root: PurePath(root).parts for root in roots}
    ends = {root: [path[-length:] for length in range(1, len(path) + 1)] for root, path in parts.items()}
    uses = Counter(end for own in ends.values() for end in own)
    return {root: next((str(PurePath(*end)) for end in own if uses[end] == 1), root) for root, own in ends.items()}
