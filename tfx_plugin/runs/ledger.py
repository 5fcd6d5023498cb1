"""A repository's findings across its reviews. They outlive their runs, so that `tfx gc` forgets no dismissal."""

import os
from pathlib import Path

from tfx_plugin.consensus import history
from tfx_plugin.consensus.history import Entry
from tfx_plugin.runs.codec import decode, encode
from tfx_plugin.runs.store import Store


def entries(store: Store, root: Path) -> list[Entry]:
    rows = store.query("SELECT record FROM findings WHERE root = ? ORDER BY rowid", os.fsencode(root))
    return [decode(Entry, row) for row in rows]


def save(store: Store, root: Path, entry: Entry) -> None:
    store.query("INSERT OR REPLACE INTO findings VALUES (?, ?, ?)", os.fsencode(root), entry.finding.id, encode(entry))


def weights(store: Store) -> dict[str, float]:
    """A lane is the same in every repository, so all of them count."""
    rows = store.query("SELECT record FROM findings WHERE json_extract(record, '$.was_real') IS NOT NULL")
    return history.weights(decode(Entry, row) for row in rows)
