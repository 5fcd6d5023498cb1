"""A snapshot as it is stored: file contents under their digests, and a listing for each folder.

Paths are relative to the root. A folder's path ends in a slash, and the root's is empty. Snapshots share the listings
of the folders that did not change.
"""

import hashlib
import json
import os
import stat
from collections.abc import Iterator, Set
from contextlib import suppress
from typing import Any, NamedTuple, Self

from tfx_plugin.state.errors import TfxError


class Damaged(TfxError):
    """The store no longer has what a digest names."""


class ContentStore:
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def put(self, content: bytes) -> str:
        """Keep `content` and return its digest. One writer at a time."""
        digest = hashlib.sha256(content).hexdigest()
        path = f"{self._folder}/{digest}"
        # The size gives away a file that a power cut left short.
        with suppress(FileNotFoundError):
            if os.path.getsize(path) == len(content):
                return digest
        with open(f"{self._folder}/incoming", "wb") as file:
            file.write(content)
        os.replace(file.name, path)
        return digest

    def get(self, digest: str) -> bytes:
        with suppress(FileNotFoundError), open(f"{self._folder}/{digest}", "rb") as file:
            content = file.read()
            if hashlib.sha256(content).hexdigest() == digest:
                return content
        raise Damaged(
            f"the snapshot is gone or damaged: {self._folder} has no intact {digest[:12]}",
            fix="use `git diff` and `git restore` for this run instead",
        )

    def put_json(self, value: object) -> str:
        return self.put(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())

    def get_json(self, digest: str) -> Any:
        return json.loads(self.get(digest))

    def keep_only(self, digests: Set[str]) -> None:
        for name in os.listdir(self._folder):
            if name not in digests:
                os.unlink(f"{self._folder}/{name}")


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


def read_listing(store: ContentStore, digest: str) -> dict[str, File]:
    return {name: File(*fields) for name, fields in store.get_json(digest).items()}


class Tree:
    def __init__(self, store: ContentStore, folders: dict[str, Folder], unseen: dict[str, Identity]) -> None:
        self.store = store
        self.folders = folders
        self.unseen = unseen  # Paths that were there, with contents that the snapshot does not hold.
        self._listings: dict[str, dict[str, File]] = {}

    @classmethod
    def load(cls, store: ContentStore, digest: str) -> Self:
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


def folders_above(path: str) -> Iterator[str]:
    """`a/` and `a/b/`, for `a/b/c` or `a/b/c/`."""
    end = 0
    while end := path.find("/", end, -1) + 1:
        yield path[:end]
