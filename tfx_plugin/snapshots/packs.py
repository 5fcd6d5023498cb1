"""Many small contents in one file.

A pack has the contents, then a table of their places sorted by digest, then the number of its rows. It is named by
the digest of its table, and never changes.
"""

import bisect
import hashlib
import os
import struct
from collections.abc import Iterator, Set
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

_ROW = struct.Struct(">32sQI")
_COUNT_BYTES = 4


class _Place(NamedTuple):
    pack: str
    offset: int
    size: int

    def read(self) -> bytes:
        with open(self.pack, "rb", 0) as file:
            file.seek(self.offset)
            return file.read(self.size)


class Packs:
    """One writer to a draft name. Readers need no lock, though `keep_only` may replace the pack that they knew."""

    def __init__(self, folder: str, draft_name: str) -> None:
        self._folder, self._draft_name = folder, draft_name
        self._tables: dict[str, bytes] = {}
        self._draft: IO[bytes] | None = None
        self._rows: dict[bytes, bytes] = {}
        self._written = 0

    def size(self, digest: str) -> int | None:
        place = self._find(digest)
        return place.size if place else None

    def get(self, digest: str) -> bytes | None:
        """None for a content that is gone or damaged."""
        while place := self._find(digest):
            with suppress(FileNotFoundError):
                content = place.read()
                return content if hashlib.sha256(content).hexdigest() == digest else None
        return None

    def add(self, digest: str, content: bytes) -> None:
        """It can be read after `finish`."""
        if self._draft is None:
            self._begin()
        key = bytes.fromhex(digest)
        if key not in self._rows and not (self._tables and self._search(key)):
            self._append(key, content)

    def finish(self, *, is_only_copy: bool = False) -> None:
        if self._draft and self._rows:
            table = b"".join(sorted(self._rows.values()))
            with self._draft as file:
                file.write(table + len(self._rows).to_bytes(_COUNT_BYTES))
                if is_only_copy:
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(file.name, f"{self._folder}/{hashlib.sha256(table).hexdigest()}")
        self.abandon()

    def abandon(self) -> None:
        draft, self._draft, self._rows, self._written = self._draft, None, {}, 0
        if draft:
            with suppress(OSError):
                draft.close()
            Path(draft.name).unlink(missing_ok=True)

    def keep_only(self, digests: Set[str]) -> None:
        self._refresh()
        tables = self._tables
        kept = {pack: [row for row in _rows(pack, table) if row[0].hex() in digests] for pack, table in tables.items()}
        # Those that need no rewriting go first, which makes room for the others.
        for pack, rows in sorted(kept.items(), key=lambda item: len(item[1])):
            if rows and len(rows) * _ROW.size == len(tables[pack]):
                continue
            if rows:
                self._rewrite(rows)
            os.unlink(pack)

    def _rewrite(self, rows: list[tuple[bytes, _Place]]) -> None:
        try:
            self._begin()
            for key, place in sorted(rows, key=lambda row: row[1].offset):
                self._append(key, place.read())
            self.finish(is_only_copy=True)
        finally:
            self.abandon()

    def _begin(self) -> None:
        os.makedirs(self._folder, mode=0o700, exist_ok=True)
        self._refresh()
        self._draft = open(f"{self._folder}/{self._draft_name}", "wb", 2**20)  # noqa: SIM115

    def _append(self, key: bytes, content: bytes) -> None:
        assert self._draft
        self._rows[key] = _ROW.pack(key, self._written, len(content))
        self._written += self._draft.write(content)

    def _find(self, digest: str) -> _Place | None:
        try:
            key = bytes.fromhex(digest)
        except ValueError:
            return None
        if (place := self._search(key)) and os.path.exists(place.pack):
            return place
        self._refresh()
        return self._search(key)

    def _search(self, key: bytes) -> _Place | None:
        for pack, table in self._tables.items():
            if row := _row_of(table, key):
                return _Place(pack, *_ROW.unpack(row)[1:])
        return None

    def _refresh(self) -> None:
        """A listing is repeated if a pack went meanwhile, since its contents are then in a new one."""
        while os.path.isdir(self._folder):
            with suppress(FileNotFoundError):
                packs = [f"{self._folder}/{name}" for name in os.listdir(self._folder)]
                self._tables = {pack: self._tables.get(pack) or _read_table(pack) for pack in packs}
                return
        self._tables = {}


def _read_table(pack: str) -> bytes:
    """Empty for a pack that is half written, or that a power cut truncated."""
    with open(pack, "rb") as file:
        end = max(0, os.fstat(file.fileno()).st_size - _COUNT_BYTES)
        file.seek(end)
        length = int.from_bytes(file.read(_COUNT_BYTES)) * _ROW.size
        if length > end:
            return b""
        file.seek(end - length)
        table = file.read(length)
    return table if hashlib.sha256(table).hexdigest() == os.path.basename(pack) else b""


def _row_of(table: bytes, key: bytes) -> bytes | None:
    starts = range(0, len(table), _ROW.size)
    start = bisect.bisect_left(starts, key, key=lambda start: table[start : start + len(key)]) * _ROW.size
    return table[start : start + _ROW.size] if table.startswith(key, start) else None


def _rows(pack: str, table: bytes) -> Iterator[tuple[bytes, _Place]]:
    return ((key, _Place(pack, offset, size)) for key, offset, size in _ROW.iter_unpack(table))
