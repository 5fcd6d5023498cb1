"""Snapshots of a working tree, kept in the state folder. The user's repository is never written."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote, unquote

from tfx_plugin.snapshots import restore
from tfx_plugin.snapshots.restore import write_patch
from tfx_plugin.snapshots.tree import (
    ContentStore,
    Scan,
    SnapshotDamaged,
    Tree,
    changed_files,
    read_listing,
    require_project,
    without_changes,
)
from tfx_plugin.state import locks, paths
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.files import read_json, write_json


@dataclass(frozen=True)
class Snapshot:
    id: str
    skipped: tuple[str, ...]
    """Paths that are not ignored and yet cannot be compared or restored. A folder's ends in a slash."""


class Snapshots:
    def __init__(self, root: Path) -> None:
        self._root = root.resolve()
        self._key = hashlib.sha256(os.fsencode(self._root)).hexdigest()[:16]
        self._folder = Path(paths.state_dir(), "snapshots", self._key)
        self._index = self._folder / "index.json"
        self._names = self._folder / "names"
        self._store = ContentStore(str(self._folder / "contents"))

    def take(self, name: str, *, since: str | None = None) -> Snapshot:
        """Record the tree, and keep it until `name` is forgotten.

        With `since`, the files in that snapshot are recorded even if they are now ignored, and the files that it
        left out stay out.
        """
        if since is None:
            require_project(self._root)
        with self._locked("take a snapshot"):
            index = read_json(str(self._index))
            scan = Scan(self._root, self._store, index, self._tree(since) if since else None)
            scan.run()
            digest = scan.tree.save()
            write_json(str(self._names / quote(name, safe="")), {"id": digest})
            if scan.index != index:
                self._save_index(scan.index)
        return Snapshot(digest, tuple(sorted(scan.skipped)))

    def rebase(self, name: str, before: str, after: str, now: str) -> str:
        """Save `now` without the changes from `before` to `after`. Files edited again since then stay as they are."""
        with self._locked("take a snapshot"):
            digest = without_changes(self._tree(before), self._tree(after), self._tree(now)).save()
            write_json(str(self._names / quote(name, safe="")), {"id": digest})
        return digest

    def changed(self, before: str, after: str) -> list[str]:
        return changed_files(self._tree(before), self._tree(after))

    def contents(self, snapshot: str, names: Iterable[str]) -> Iterator[bytes | None]:
        tree = self._tree(snapshot)
        return (tree.store.get(file.digest) if (file := tree.file(name)) else None for name in names)

    def file(self, snapshot: str, name: str) -> tuple[int, bytes] | None:
        """A file's mode and content."""
        found = self._tree(snapshot).file(name)
        return found and (found.mode, self._store.get(found.digest))

    def content_id(self, snapshot: str) -> str:
        """The same for two snapshots whose files are the same, whatever was ignored."""
        listings = sorted((path, folder.listing) for path, folder in self._tree(snapshot).folders.items())
        return hashlib.sha256(ascii(listings).encode()).hexdigest()

    def write_diff(self, before: str, after: str, out: IO[bytes]) -> None:
        write_patch(self._tree(before), self._tree(after), out)

    def revert(self, before: str, after: str, now: str) -> list[str]:
        """Put back the files that differ between `before` and `after`, and return those that needed it.

        `now` is the tree as it stands, taken with `since=after`. On a conflict nothing changes.
        """
        with self._locked("finish the undo"):
            return restore.revert(self._root, self._tree(before), self._tree(after), self._tree(now))

    def export(self, snapshot: str, folder: Path) -> None:
        """Write a disposable copy into a new or empty folder. No link in it leads out of it."""
        with _as_tfx_error(f"copy {self._root}"):
            restore.export(self._root, self._tree(snapshot), folder)

    def forget(self, prefixes: Iterable[str]) -> None:
        """Drop the names `PREFIX` and `PREFIX/…`, and free what no other name needs."""
        if not self._names.is_dir():
            return
        starts = tuple(prefix.rstrip("/") + "/" for prefix in prefixes)
        with self._locked("remove snapshots"):
            for name in self._names.iterdir():
                if f"{unquote(name.name)}/".startswith(starts):
                    name.unlink()
            needed = self._needed()
            # First, so that a kill never leaves an index that refers to contents that are gone.
            index = read_json(str(self._index))
            self._save_index({path: entry for path, entry in index.items() if entry[0] in needed})
            self._store.keep_only(needed)

    def _needed(self) -> set[str]:
        """The digests that are reachable from a name. Damaged trees and listings are skipped."""
        trees = {digest for name in self._names.iterdir() if (digest := read_json(str(name)).get("id"))}
        listings: set[str] = set()
        for digest in trees:
            with suppress(SnapshotDamaged):
                listings.update(folder.listing for folder in self._tree(digest).folders.values())
        files: set[str] = set()
        for digest in listings:
            with suppress(SnapshotDamaged):
                files.update(file.digest for file in read_listing(self._store, digest).values())
        return trees | listings | files

    def _save_index(self, index: dict[str, Any]) -> None:
        # Far faster than write_json at this size, and a half-written index is read as an empty one.
        self._index.write_text(json.dumps(index))

    def _tree(self, digest: str) -> Tree:
        return Tree.load(self._store, digest)

    @contextmanager
    def _locked(self, action: str) -> Iterator[None]:
        with _as_tfx_error(action):
            for part in ("names", "contents"):
                paths.private_state_dir("snapshots", self._key, part)
            with locks.hold(str(self._folder / "lock")):
                yield


@contextmanager
def _as_tfx_error(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TfxError(
            f"could not {action}: {error}",
            fix="check that the folder is writable and its disk has room, then try again",
        ) from error
