"""Finding runs by words and filters, in a time that does not depend on how many runs there are.

Triggers note which runs have changed, and a search indexes those first, so a run itself never waits for the index. A
run's key there grows with its start, which lets SQLite stop at the newest matches. Each filter is a made-up word.
"""

import hashlib
import json
import os
from collections.abc import Collection
from dataclasses import dataclass

from tfx_plugin.hub.dashboard.needs import Need, need_of
from tfx_plugin.runs.lookup import undone_by
from tfx_plugin.runs.records import QUEUE_FLOW, RunRecord, decode, encode
from tfx_plugin.runs.run import report_fields
from tfx_plugin.runs.store import Store
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.text import printable

NEEDS_YOU, LIVE, UNDONE, TASKS = "needs_you", "live", "undone", "tasks"
"""The first three can be asked for like a status. The last is like a flow: all that the totals count."""
MAX_SEARCH_CHARS = 500

_BATCH = 100
_TASK_CHARS, _ERROR_CHARS, _NAMES = 4000, 1000, 50
_MICROSECONDS = 1_000_000


@dataclass(frozen=True)
class Search:
    words: str = ""
    repo: str = ""
    """A `repository_key`."""
    status: str = ""
    lane: str = ""
    flow: str = ""
    since: int = 0
    until: int = 10**10


@dataclass(frozen=True)
class Facts:
    """What a run's row shows besides its record."""

    lanes: list[str]
    need: Need | None
    undone: bool
    verdict: str | None


def find(
    store: Store, search: Search, limit: int, *, offset: int = 0, without: Collection[str] = (), also: str = ""
) -> list[tuple[RunRecord, Facts]]:
    """Newest first. A run has to have each word, or one that begins with it, and the status `also` too."""
    if len(search.words) > MAX_SEARCH_CHARS:
        raise Misuse(f"a search can have {MAX_SEARCH_CHARS} characters at most", fix="use fewer words")
    filters = [(kind, getattr(search, kind)) for kind in ("repo", "status", "lane", "flow")] + [("status", also)]
    terms = [f'"{_tag(kind, value)}"' for kind, value in filters if value]
    # Punctuation only separates, as it does in the index, so nothing typed is taken for SQLite's query syntax.
    words = printable(search.words).replace('"', " ").split()
    terms += [f'"{word}"*' for word in words if any(map(str.isalnum, word))]
    rows = store.query(
        "SELECT facts || char(10) || record FROM run_words"
        " CROSS JOIN indexed_runs ON key = run_words.rowid CROSS JOIN runs ON id = run"
        " WHERE run_words MATCH ? AND run_words.rowid >= ? AND run_words.rowid < ?"
        " AND run NOT IN (SELECT value FROM json_each(?)) ORDER BY run_words.rowid DESC LIMIT ? OFFSET ?",
        " AND ".join(terms) or f'"{_tag("any", "")}"',
        *(search.since * _MICROSECONDS, search.until * _MICROSECONDS, json.dumps(list(without)), limit, offset),
    )
    pairs = (row.split("\n", 1) for row in rows)
    return [(decode(RunRecord, record), Facts(**json.loads(facts))) for facts, record in pairs]


def followers(store: Store, run_id: str) -> list[RunRecord]:
    """The replies to a run and the merges of its branches, oldest first."""
    sql = "SELECT record FROM indexed_runs JOIN runs ON id = run WHERE follows = ? ORDER BY key"
    return [decode(RunRecord, row) for row in store.query(sql, run_id)]


def repository_key(root: str) -> str:
    """Names a repository in an address, so that no request supplies a path."""
    return hashlib.sha256(os.fsencode(root)).hexdigest()[:12]


def update_index(store: Store) -> None:
    """In batches, between which a run can write to the store."""
    while store.query("SELECT 1 FROM stale_runs LIMIT 1"):
        with store.transaction():
            for run_id in store.query("SELECT run FROM stale_runs LIMIT ?", _BATCH):
                _index(store, store.get(run_id))


def _index(store: Store, record: RunRecord) -> None:
    request = store.request(record.id)
    facts = Facts(
        lanes=store.query("SELECT DISTINCT json_extract(record, '$.lane') FROM jobs WHERE run = ?", record.id),
        need=need_of(store, record, followers(store, record.id)),
        undone=undone_by(store, record.id) is not None,
        verdict=report_fields(record).get("verdict") if record.flow == "review" and not record.is_live else None,
    )
    follows = record.merges or (request.continues or "").partition(".")[0] or None
    store.query("DELETE FROM indexed_runs WHERE run = ?", record.id)
    key = int(record.started * _MICROSECONDS)
    while store.query("SELECT 1 FROM indexed_runs WHERE key = ?", key):
        key += 1
    store.query("INSERT INTO indexed_runs VALUES (?, ?, ?, ?)", key, record.id, follows, encode(facts))
    words = printable(" ".join([*_words(record, request.task), *_tags(record, facts)]))
    store.query("INSERT INTO run_words (rowid, words) VALUES (?, ?)", key, words)
    store.query("DELETE FROM stale_runs WHERE run = ?", record.id)
    # What the earlier run needs depends on this one.
    store.query("INSERT OR IGNORE INTO stale_runs SELECT id FROM runs WHERE id = ?", follows)


def _words(record: RunRecord, task: str) -> list[str]:
    tests = [*record.proof.broken, *record.proof.still_failing, *record.proof.fixed] if record.proof else []
    return [
        *(record.id, record.flow, record.title, task[:_TASK_CHARS]),
        record.error.message[:_ERROR_CHARS] if record.error else "",
        *record.changed[:_NAMES],
        *tests[:_NAMES],
        *(branch.name for branch in record.branches),
    ]


def _tags(record: RunRecord, facts: Facts) -> list[str]:
    statuses = {record.status: True, NEEDS_YOU: facts.need, LIVE: record.is_live, UNDONE: facts.undone}
    flows = {record.flow: True, TASKS: record.flow not in ("undo", "merge", QUEUE_FLOW)}
    return [
        _tag("any", ""),
        _tag("repo", repository_key(record.root)),
        *(_tag("status", name) for name, applies in statuses.items() if applies),
        *(_tag("flow", name) for name, applies in flows.items() if applies),
        *(_tag("lane", lane) for lane in facts.lanes),
    ]


def _tag(kind: str, value: str) -> str:
    """One word, which begins with a letter that nobody types."""
    return "\ua66e" + hashlib.sha256(ascii((kind, value)).encode()).hexdigest()[:12]
