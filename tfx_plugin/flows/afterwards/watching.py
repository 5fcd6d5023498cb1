"""Looking at runs: their state, their end, their log and their diff."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from tfx_plugin.git.command import find_root
from tfx_plugin.runs import cancel as cancelling
from tfx_plugin.runs import lookup
from tfx_plugin.runs.receipt import ANSWER_BYTES, Receipt, receipt
from tfx_plugin.runs.records import RunRecord
from tfx_plugin.runs.store import Store
from tfx_plugin.snapshots import Snapshots
from tfx_plugin.state import watchlist

_LISTED_ANSWER_BYTES = 200


def find(name: str | None, cwd: Path) -> RunRecord:
    with Store() as store:
        return lookup.find(store, name, find_root(cwd))


def listing(cwd: Path | None, limit: int) -> list[Receipt]:
    """The latest runs, newest first: of the repository at `cwd`, or of all."""
    with Store() as store:
        records = store.latest(cwd and find_root(cwd), limit)
        return [_shown(store, lookup.current(store, record), _LISTED_ANSWER_BYTES) for record in records]


def wait(record: RunRecord, seconds: float | None, *, answer_bytes: int = ANSWER_BYTES) -> Receipt:
    """The run as it stands when it has ended, or when the time is up."""
    with Store() as store:
        return _shown(store, lookup.wait(store, record, seconds), answer_bytes)


def cancel(record: RunRecord) -> Receipt:
    with Store() as store:
        return _shown(store, cancelling.cancel(store, record), ANSWER_BYTES)


def log_lines(record: RunRecord, *, follow: bool) -> Iterator[str]:
    with record.log_path.open("a+", encoding="utf-8", errors="replace") as log:
        log.seek(0)
        while follow and watchlist.is_alive(record.id):
            yield from log
            time.sleep(0.1)
        if follow:
            wait(record, 0)
        yield from log


def write_diff(record: RunRecord, out: IO[bytes]) -> None:
    """For a run that is still going, what has changed so far."""
    if record.before:
        snapshots = Snapshots(Path(record.root))
        after = record.after or snapshots.take(f"{record.id}/glance", since=record.before).id
        snapshots.write_diff(record.before, after, out)


def _shown(store: Store, record: RunRecord, answer_bytes: int) -> Receipt:
    if not record.is_live:
        watchlist.drop(record.id)
    return receipt(store, record, answer_bytes=answer_bytes)
