"""Snapshots of a working tree, kept in the state folder. The user's repository is never written.

Only the methods that say so show anything of an ignored file, and none returns its content.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote, unquote

from tfx_plugin.snapshots import restore
from tfx_plugin.snapshots.restore import Reverted, write_patch
from tfx_plugin.snapshots.tree import (
    ContentStore,
    Private,
    Scan,
    SnapshotDamaged,
    Stamps,
    Survey,
    Tree,
    changed_files,
    is_disposable,
    read_listing,
    require_project,
)
from tfx_plugin.state import authorship, locks, paths
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.files import read_json, write_json

LARGE_INDEX_BYTES = 100_000
"""A tree counts as large, with some thousands of files, if git's index of it or our own has this size."""

_PRIVATE = "/"
"""The private part's key in the index, which no folder has."""


@dataclass(frozen=True)
class Snapshot:
    id: str
    skipped: tuple[str, ...]
    """Paths that are not ignored and yet cannot be compared or restored, except those that `since` left out.

    A folder's ends in a slash.
    """
    crowded: tuple[str, ...] = ()
    """Ignored paths that were passed over, because there are too many."""


class Snapshots:
    def __init__(self, root: Path) -> None:
        self._root = root.resolve()
        self._key = paths.key_of(self._root)
        self._folder = Path(paths.state_dir(), "snapshots", self._key)
        self._index = self._folder / "index.json"
        self._known = self._folder / "known"
        self._names = self._folder / "names"
        self._store = ContentStore(str(self._folder / "contents"))
        self._trees: dict[str, Tree] = {}

    def take(self, name: str, *, since: str | None = None, whole: bool = False) -> Snapshot:
        """Record the tree, and keep it until `name` is forgotten.

        With `since`, the files in that snapshot are recorded even if they are now ignored, and the files that it
        left out stay out. With `whole`, ignored files are kept too, for `undo` alone.
        """
        if since is None:
            require_project(self._root)
        with self._locked("take a snapshot"):
            earlier = self._tree(since) if since else None
            scan = self._scan(earlier)
            with self._store.packing():
                scan.run()
                skipped = tuple(sorted(scan.skipped))
                if _PRIVATE in scan.last_index:
                    scan.index[_PRIVATE] = scan.last_index[_PRIVATE]
                crowded = self._add_private(scan, earlier) if whole else ()
            digest = self._keep(name, scan.tree)
            self._trees[digest] = scan.tree
            if scan.index != scan.last_index:
                self._save_index(scan.index)
        return Snapshot(digest, skipped, crowded)

    def _scan(self, since: Tree | None) -> Scan:
        indexes = (self._root / ".git/index", self._index)
        is_large = any(os.path.isfile(path) and os.path.getsize(path) >= LARGE_INDEX_BYTES for path in indexes)
        # Windows has no change time for git to go by, and there a folder's listing brings each file's status.
        if not is_large or os.name == "nt":
            return Scan(self._root, self._store, self._index, since)
        from tfx_plugin.snapshots.large import LargeScan

        return LargeScan(self._root, self._store, self._index, since, self._known)

    def _add_private(self, scan: Scan, since: Tree | None) -> tuple[str, ...]:
        had_some = since is not None and since.private is not None
        if not had_some and all(is_disposable(self._root, path) for path in scan.tree.unseen):
            return ()
        from tfx_plugin.snapshots.private import PrivateScan

        found = PrivateScan(self._root, scan, since)
        found.run(*scan.index.get(_PRIVATE, ("", {})))
        scan.tree.stored_private = digest = self._store.put_json(found.private)
        scan.index[_PRIVATE] = [digest, found.stamps]
        return tuple(found.crowded)

    def keep(self, name: str, snapshot: str) -> None:
        """Give a snapshot one more name."""
        with self._locked("take a snapshot"):
            self._keep(name, self._tree(snapshot))

    def survey(self) -> Stamps:
        """A value for each file that changes when the file is written. Nothing is read or stored."""
        return self._survey().stamps

    def _survey(self) -> Survey:
        require_project(self._root)
        with _as_tfx_error(f"look through {self._root}"):
            survey = Survey(self._root)
            survey.run()
        return survey

    def rebase(self, name: str, before: str, after: str, now: str) -> str:
        """Save `now` without the changes from `before` to `after`. Files edited again since then stay as they are."""
        from tfx_plugin.snapshots.edit import without_changes

        with self._locked("take a snapshot"):
            return self._keep(name, without_changes(self._tree(before), self._tree(after), self._tree(now)))

    def adopt(self, name: str, before: str, after: str, names: Iterable[str]) -> str:
        """Save `before` with these files, ignored or not, as they are in `after`."""
        from tfx_plugin.snapshots.edit import with_files

        with self._locked("take a snapshot"):
            new = self._tree(after)
            files = {path: new.whole().file(path) for path in names}
            return self._keep(name, with_files(self._tree(before), files, like=new))

    def follow_head(self, name: str, before: str, after: str, reflog: bytes) -> tuple[str, set[str]]:
        """Save `before` with what these moves of HEAD brought. Also returns the files where that is not possible."""
        from tfx_plugin.snapshots import head_moves
        from tfx_plugin.snapshots.edit import with_files

        with self._locked("take a snapshot"):
            old, new = self._tree(before), self._tree(after)
            files, tangled = head_moves.brought(self._root, head_moves.read_moves(reflog), old, new)
            return (self._keep(name, with_files(old, files, like=new)) if files else before), tangled

    def changed(self, before: str, after: str) -> list[str]:
        return changed_files(self._tree(before), self._tree(after))

    def all_changed(self, before: str, after: str) -> tuple[list[str], list[str]]:
        """The changed files, with ignored and very large ones; and those of them that `undo` cannot put back."""
        old, new = self._tree(before).whole(), self._tree(after).whole()
        changed = changed_files(old, new)
        has_uncopied = any((file := old.file(path)) and not file.is_copied for path in changed)
        return changed, sorted(restore.without_copy(changed, old, new)) if has_uncopied else []

    def fingerprints(self, snapshot: str, names: Iterable[str]) -> list[str | None]:
        """As authorship has them, of ignored files too. None for a file that is too large for that."""
        tree = self._tree(snapshot).whole()
        return [
            None
            if file and (not file.is_copied or self._store.size(file.digest) > authorship.MAX_BYTES)
            else authorship.fingerprint(self._store.get(file.digest) if file else None)
            for file in map(tree.file, names)
        ]

    def sizes(self, snapshot: str, names: Iterable[str]) -> list[int]:
        return [self._store.size(file.digest) if file else 0 for file in map(self._tree(snapshot).file, names)]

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

    def write_diff(self, before: str, after: str, out: IO[bytes], *, binary: bool = False) -> None:
        write_patch(self._tree(before), self._tree(after), out, binary=binary)

    def undo(self, before: str, after: str, now: str, shared: Collection[str] = ()) -> Reverted:
        """Put back the files that differ between `before` and `after`, except the `shared` ones.

        `now` is the tree as it stands, taken with `since=after`. On a conflict nothing changes.
        """
        with self._locked("finish the undo"):
            return restore.revert(self._root, self._tree(before), self._tree(after), self._tree(now), shared)

    def export(self, snapshot: str, folder: Path) -> None:
        """Write a disposable copy into a new or empty folder. No link in it leads out of it."""
        with _as_tfx_error(f"copy {self._root}"):
            tree = self._tree(snapshot)
            restore.export(self._root, tree.folders, restore.stored_files(tree), folder)

    def export_present(self, folder: Path) -> None:
        """Like `export`, of the tree as it is. Nothing is stored."""
        survey = self._survey()
        with _as_tfx_error(f"copy {self._root}"):
            restore.export(self._root, survey.tree.folders, restore.present_files(self._root, survey.stamps), folder)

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
            if not needed:
                shutil.rmtree(self._known, ignore_errors=True)

    def _needed(self) -> set[str]:
        """The digests that are reachable from a name. Damaged trees and listings are skipped."""
        trees = {digest for name in self._names.iterdir() if (digest := read_json(str(name)).get("id"))}
        listings: set[str] = set()
        private: set[str] = set()
        for digest in trees:
            with suppress(SnapshotDamaged):
                tree = Tree.load(self._store, digest)
                listings.update(folder.listing for folder in tree.folders.values())
                if isinstance(tree.stored_private, str):
                    private.add(tree.stored_private)
        files: set[str] = set()
        for digest in private:
            with suppress(SnapshotDamaged):
                files.update(file.digest for file in Private.load(self._store, digest).files.values())
        for digest in listings:
            with suppress(SnapshotDamaged):
                files.update(file.digest for file in read_listing(self._store, digest).values())
        return trees | listings | private | files

    def _keep(self, name: str, tree: Tree) -> str:
        digest = tree.save()
        write_json(str(self._names / quote(name, safe="")), {"id": digest})
        return digest

    def _save_index(self, index: dict[str, Any]) -> None:
        # Far faster than write_json at this size, and a half-written index is read as an empty one.
        self._index.write_text(json.dumps(index))

    def _tree(self, digest: str) -> Tree:
        if digest not in self._trees:
            self._trees[digest] = Tree.load(self._store, digest)
        return self._trees[digest]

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
