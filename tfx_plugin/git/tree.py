"""A snapshot as it is stored.

Paths are relative to the root. A folder's path ends in a slash, and the root's is empty. Each folder has
its own listing, so snapshots share the listings of the folders that did not change.
"""

import stat
from collections.abc import Iterator
from typing import NamedTuple, Self

from tfx_plugin.git.ignored import folders_above
from tfx_plugin.git.store import Store


class Identity(NamedTuple):
    """What a file keeps when it is moved. An inode alone is reused."""

    inode: int
    modified: int


class File(NamedTuple):
    mode: int
    digest: str

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


class Folder(NamedTuple):
    mode: int
    listing: str


def read_listing(store: Store, digest: str) -> dict[str, File]:
    return {name: File(*fields) for name, fields in store.get_json(digest).items()}


class Tree:
    def __init__(self, store: Store, folders: dict[str, Folder], unseen: dict[str, Identity]) -> None:
        self.store = store
        self.folders = folders
        self.unseen = unseen  # Paths that were there, with contents that the snapshot does not hold.
        self._listings: dict[str, dict[str, File]] = {}

    @classmethod
    def load(cls, store: Store, digest: str) -> Self:
        saved = store.get_json(digest)
        folders = {path: Folder(*fields) for path, fields in saved["folders"].items()}
        return cls(store, folders, {path: Identity(*fields) for path, fields in saved["unseen"].items()})

    def save(self) -> str:
        return self.store.put_json({"version": 1, "folders": self.folders, "unseen": self.unseen})

    def files_in(self, folder: str) -> dict[str, File]:
        if folder in self.folders and folder not in self._listings:
            self._listings[folder] = read_listing(self.store, self.folders[folder].listing)
        return self._listings.get(folder, {})

    def files(self) -> Iterator[tuple[str, File]]:
        for folder in self.folders:
            for name, file in self.files_in(folder).items():
                yield folder + name, file

    def file(self, path: str) -> File | None:
        folder, slash, name = path.rpartition("/")
        return self.files_in(folder + slash).get(name)

    def holds(self, path: str) -> bool:
        return path in self.folders or self.file(path) is not None

    def hides(self, path: str) -> bool:
        """Whether something may have been at `path` that this snapshot did not see."""
        return path in self.unseen or not self.unseen.keys().isdisjoint(folders_above(path))


def changed_files(before: Tree, after: Tree) -> list[str]:
    """The files known to differ. One that either side did not see is neither added nor deleted."""
    paths = {
        folder + name
        for folder, _ in before.folders.items() ^ after.folders.items()
        for name, _ in before.files_in(folder).items() ^ after.files_in(folder).items()
    }
    return sorted(path for path in paths if not before.hides(path) and not after.hides(path))


def without(before: Tree, after: Tree, now: Tree) -> Tree:
    """`now`, with the files that still are as `after` changed them put back as in `before`."""
    listings: dict[str, dict[str, File]] = {}
    for path in changed_files(before, after):
        if now.file(path) == after.file(path):
            name = path.rpartition("/")[2]
            folder = path.removesuffix(name)
            files = listings.setdefault(folder, dict(now.files_in(folder)))
            if file := before.file(path):
                files[name] = file
            else:
                del files[name]
    folders = before.folders.keys() - after.folders.keys() - now.folders.keys()
    result = {folder: before.folders[folder] for folder in folders} | now.folders
    for folder, files in listings.items():
        result[folder] = Folder((result.get(folder) or before.folders[folder]).mode, now.store.put_json(files))
    return Tree(now.store, result, now.unseen)
