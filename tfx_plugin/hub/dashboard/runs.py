"""Runs as the dashboard shows them.

Looking does not take a run off the watchlist, so the Claude Code session that started it still hears of its end.
"""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.hub.dashboard import findings
from tfx_plugin.runs import lookup
from tfx_plugin.runs.cancel import cancel_run
from tfx_plugin.runs.receipt import activity, receipt
from tfx_plugin.runs.records import RunRecord, decode
from tfx_plugin.runs.store import Store
from tfx_plugin.state import files
from tfx_plugin.state.errors import Misuse

PAGE = 12
_TEXT_BYTES = 200_000
_ROW_FIELDS = ("id", "title", "flow", "status", "verified", "access", "root", "started", "ended")


@dataclass(frozen=True)
class Excerpt:
    text: str
    cut: bool


def page(number: int) -> dict[str, object]:
    """Newest first. The first page also has every run that is still going, however old."""
    with Store() as store:
        going = live(store)
        rows = store.query("SELECT record FROM runs ORDER BY started DESC LIMIT ? OFFSET ?", PAGE + 1, number * PAGE)
        listed = [decode(RunRecord, row) for row in rows[:PAGE]]
        records = {record.id: record for record in [*listed, *(going if number == 0 else [])]}
        return {"runs": [_row(store, record) for record in records.values()], "more": len(rows) > PAGE}


def live(store: Store) -> list[RunRecord]:
    """The runs of every repository that are going. Those whose supervisor has died are settled as lost."""
    rows = store.query("SELECT record FROM runs WHERE status IN ('running', 'parked') ORDER BY started DESC")
    return [record for row in rows if (record := lookup.current(store, decode(RunRecord, row))).is_live]


def detail(name: str) -> dict[str, object]:
    """The run's receipt, with all that is known of its jobs, and its findings as they stand today."""
    record = _find(name)
    with Store() as store:
        shown = receipt(store, record)
        recorded = {job.id: vars(job) for job in store.jobs(record.id)}
        return shown.as_json | {
            "jobs": [recorded[job.id] | vars(job) for job in shown.jobs],
            "findings": findings.of_review(store, record, shown.report),
        }


def text(name: str, part: str) -> Excerpt:
    readers: dict[str, Callable[[RunRecord], Excerpt]] = {
        "log": lambda record: _end_of(record.log_path),
        "check": lambda record: _end_of(Path(record.check.log_path)) if record.check else Excerpt("", False),
        "diff": _diff,
    }
    if part not in readers:
        raise Misuse(f"a run has no '{part}'", fix=f"ask for one of: {', '.join(readers)}")
    return readers[part](_find(name))


def cancel(name: str) -> dict[str, object]:
    return {"status": cancel_run(_find(name)).status}


def _find(name: str) -> RunRecord:
    return lookup.find_run(name, Path.home())


def _row(store: Store, record: RunRecord) -> dict[str, object]:
    lanes = store.query("SELECT DISTINCT json_extract(record, '$.lane') FROM jobs WHERE run = ?", record.id)
    row = {name: getattr(record, name) for name in _ROW_FIELDS}
    return row | {"lanes": lanes, "activity": activity(record) if record.is_live else None}


def _end_of(path: Path) -> Excerpt:
    return Excerpt(files.last_lines(path, _TEXT_BYTES), files.head(path, _TEXT_BYTES)[1])


def _diff(record: RunRecord) -> Excerpt:
    with tempfile.TemporaryFile() as patch:
        lookup.write_diff(record, patch)
        patch.seek(0)
        return Excerpt(patch.read(_TEXT_BYTES).decode(errors="replace"), bool(patch.read(1)))
