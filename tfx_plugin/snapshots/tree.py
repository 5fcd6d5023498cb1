"""Scanning a working tree into a snapshot, and how that is stored: contents by digest, and a listing per folder.

Paths are relative to the root. A folder's path ends in a slash, and the root's is empty. Snapshots share the listings
of the folders that did not change.

What git ignores is in a private part, which only `Tree.whole` shows, and only undo reads.

Git is asked only what is ignored. A git index would not do: git keeps no permission but the executable bit and no
empty folder, and misses an edit that restores the file's time within a second.
"""

import hashlib
import io
import json
import os
import stat
import time
from collections.abc import Iterator, Set
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any, NamedTuple, Self, cast

from tfx_plugin.git.command import (
    TOOL_CACHES,
    GitFailed,
    cache_patterns,
    git,
    installed_packages_among,
    is_build_folder,
    is_dependency_folder,
    is_repository,
    scratch_repository,
)
from tfx_plugin.state import paths, system
from tfx_plugin.state.errors import Misuse, TfxError

# File systems round times, FAT to two seconds. A file changed that recently can change again and keep its stamp.
SETTLING_NS = 2_000_000_000

Stamps = dict[str, int | None]

MAX_FILE_BYTES = 100_000_000
MAX_PLAIN_FILES = 50_000
MAX_PLAIN_BYTES = 2_000_000_000

VERSION_CONTROL = frozenset({".git", ".hg", ".jj", ".svn"})
HALF_WRITTEN = ".tfx-undo"
"""The name under which undo writes a file, before it moves it into place."""
UNCOPIED = "~"
"""Begins the digest of a file that is known only by its size, time and inode."""

_PIECE_BYTES = 2**20


class SnapshotDamaged(TfxError):
    """The store no longer has what a digest names."""


class FileIdentity(NamedTuple):
    """What a file keeps when it is moved. An inode alone is reused."""

    inode: int
    modified: int


class File(NamedTuple):
    mode: int
    digest: str

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def is_copied(self) -> bool:
        return not self.digest.startswith(UNCOPIED)


class PrivateFile(NamedTuple):
    mode: int
    digest: str
    inode: int
    modified: int

    @property
    def identity(self) -> FileIdentity:
        return FileIdentity(self.inode, self.modified)


class Folder(NamedTuple):
    mode: int
    listing: str


# The stored form


class ContentStore:
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def put(self, content: bytes) -> str:
        """Keep `content` and return its digest. One writer at a time."""
        digest = hashlib.sha256(content).hexdigest()
        path = f"{self._folder}/{digest}"
        # Comparing sizes detects a file that a power cut truncated.
        with suppress(FileNotFoundError):
            if os.path.getsize(path) == len(content):
                return digest
        with open(f"{self._folder}/incoming", "wb") as file:
            file.write(content)
        os.replace(file.name, path)
        return digest

    def put_file(self, source: IO[bytes]) -> str:
        """Like `put`, with little of the content in memory at a time."""
        piece = source.read(_PIECE_BYTES)
        if not (following := source.read(_PIECE_BYTES)):
            return self.put(piece)
        hashed = hashlib.sha256()
        with open(f"{self._folder}/incoming", "wb") as file:
            while piece:
                hashed.update(piece)
                file.write(piece)
                piece, following = following, source.read(_PIECE_BYTES)
        os.replace(file.name, self.path(hashed.hexdigest()))
        return hashed.hexdigest()

    def path(self, digest: str) -> str:
        return f"{self._folder}/{digest}"

    def size(self, digest: str) -> int:
        """0 for a content that is gone, which reading it then reports."""
        try:
            return os.path.getsize(self.path(digest))
        except FileNotFoundError:
            return 0

    def get(self, digest: str) -> bytes:
        return b"".join(self.pieces(digest))

    def pieces(self, digest: str) -> Iterator[bytes]:
        """Damage is reported after the last piece."""
        with suppress(FileNotFoundError), open(self.path(digest), "rb") as file:
            hashed = hashlib.sha256()
            while piece := file.read(_PIECE_BYTES):
                hashed.update(piece)
                yield piece
            if hashed.hexdigest() == digest:
                return
        raise SnapshotDamaged(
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


def read_listing(store: ContentStore, digest: str) -> dict[str, File]:
    return {name: File(*fields) for name, fields in store.get_json(digest).items()}


class Private(NamedTuple):
    """What is at a tree's unseen paths, as far as it is known."""

    folders: dict[str, int]
    files: dict[str, PrivateFile]
    unseen: dict[str, FileIdentity]

    @classmethod
    def load(cls, store: ContentStore, digest: str) -> Self:
        folders, files, unseen = store.get_json(digest)
        return cls(folders, {path: PrivateFile(*fields) for path, fields in files.items()}, _identities(unseen))


def _identities(saved: dict[str, list[int]]) -> dict[str, FileIdentity]:
    return {path: FileIdentity(*fields) for path, fields in saved.items()}


class Tree:
    def __init__(
        self,
        store: ContentStore,
        folders: dict[str, Folder],
        unseen: dict[str, FileIdentity],
        private: Private | str | None = None,
    ) -> None:
        """`private` may be a digest, which is read when needed."""
        self.store = store
        self.folders = folders
        self.unseen = unseen  # Paths that were there, with contents that the listings do not hold.
        self.stored_private = private
        self._listings: dict[str, dict[str, File]] = {}
        self._whole: Tree | None = None

    @classmethod
    def load(cls, store: ContentStore, digest: str) -> Self:
        saved = store.get_json(digest)
        folders = {path: Folder(*fields) for path, fields in saved["folders"].items()}
        return cls(store, folders, _identities(saved["unseen"]), saved.get("private"))

    def save(self) -> str:
        saved = {"version": 1, "folders": self.folders, "unseen": self.unseen}
        if private := self.stored_private:
            saved["private"] = private if isinstance(private, str) else self.store.put_json(private)
        return self.store.put_json(saved)

    @cached_property
    def private(self) -> Private | None:
        private = self.stored_private
        return Private.load(self.store, private) if isinstance(private, str) else private

    def whole(self) -> "Tree":
        """A view that has the private files among the others. It cannot be saved."""
        if self.private and not self._whole:
            self._whole = view = Tree(self.store, dict(self.folders), self.private.unseen)
            added: dict[str, dict[str, File]] = {folder: {} for folder in self.private.folders}
            for path, file in self.private.files.items():
                folder, slash, name = path.rpartition("/")
                added.setdefault(folder + slash, {})[name] = File(file.mode, file.digest)
            for folder, files in added.items():
                mode, listing = self.folders.get(folder) or (self.private.folders[folder], "")
                view.folders[folder] = Folder(mode, f"{listing}+{hash(frozenset(files.items()))}")
                view._listings[folder] = self.files_in(folder) | files
        return self._whole or self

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


def folders_above(path: str) -> Iterator[str]:
    """`a/` and `a/b/`, for `a/b/c` or `a/b/c/`."""
    end = 0
    while end := path.find("/", end, -1) + 1:
        yield path[:end]


# Scanning


class Scan:
    """One pass. It reads only files whose stamp, a hash of their status, is not in the last pass's index."""

    def __init__(self, root: Path, store: ContentStore, index: dict[str, Any], since: Tree | None) -> None:
        self.tree = Tree(store, {}, {})
        self.skipped: list[str] = []
        self.index: dict[str, Any] = {}
        self._root = root
        self._store = store
        self._last_index = index
        self._since = since or Tree(store, {}, {})
        self._unseen_before = set(self._since.unseen.values())
        if private := self._since.private:
            self._unseen_before.update(file.identity for file in private.files.values())
        self._unseen_inodes = {identity.inode for identity in self._unseen_before}
        self._settled = time.time_ns() - SETTLING_NS
        # Contents are not flushed to disk, so stamps expire with a restart, which may have been a power cut.
        self._boot_minute = (time.time_ns() - time.monotonic_ns()) // 60_000_000_000
        state = Path(os.path.realpath(paths.state_dir()))
        self.state_folder = f"{state.relative_to(root).as_posix()}/" if state.is_relative_to(root) else None
        self._ignored = {self.state_folder} if self.state_folder else set()

    def run(self) -> None:
        self._ignored |= ignored_paths(self._root)
        pending = [""]
        while pending:
            pending += self._visit(pending.pop())

    def _visit(self, folder: str) -> list[str]:
        """Record one folder, and return those in it that are to be visited."""
        with ExitStack() as stack:
            try:
                opened = system.open_folder(f"{self._root}/{folder}")
                stack.callback(system.close_folder, opened)
                entries = list(os.scandir(opened))
            except OSError as error:
                if not folder:
                    raise
                self._note_error(folder, error)
                return []
            subfolders, stamps = self._classify(folder, entries)
            self.tree.folders[folder] = Folder(os.stat(opened).st_mode, self._listing(folder, stamps))
        return subfolders

    def _classify(self, folder: str, entries: list[os.DirEntry[str]]) -> tuple[list[str], Stamps]:
        """Record the entries that are left out, and return the remaining folders and the stamps of the files."""
        if folder and any(entry.name == ".git" for entry in entries):
            self._enter_repository(folder)

        subfolders = []
        stamps: Stamps = {}
        all_ignored = folder in self._ignored
        for entry in entries:
            name = entry.name
            path = folder + name
            if name == HALF_WRITTEN:
                continue
            try:
                if is_folder := entry.is_dir(follow_symlinks=False):
                    path += "/"
                if all_ignored or (name == "node_modules" and installed_packages_among(self._root, [path])):
                    self._ignored.add(path)
                if name in VERSION_CONTROL or (path in self._ignored and not self._since.holds(path)):
                    self.tree.unseen[path] = self._identity(path)
                elif path in self._since.unseen or (entry.inode() in self._unseen_inodes and self._moved(path)):
                    self._skip(path)
                elif is_folder:
                    subfolders.append(path)
                else:
                    stamps[name] = self.stamp(entry.stat(follow_symlinks=False))
            except OSError as error:
                self._note_error(path, error)
        return subfolders, stamps

    def _enter_repository(self, folder: str) -> None:
        """A submodule or nested repository has ignore rules of its own."""
        top = self._root / folder
        if is_repository(top):
            try:
                ignored = ignored_paths(top)
            except GitFailed:
                ignored = ignored_in_plain_folder(top)
            self._ignored.update(folder + path for path in ignored)

    def stamp(self, status: os.stat_result) -> int | None:
        modified, changed = status.st_mtime_ns, status.st_ctime_ns
        if modified > self._settled or changed > self._settled:
            return None
        return hash((modified, changed, status.st_size, status.st_mode, status.st_ino, self._boot_minute))

    def _listing(self, folder: str, stamps: Stamps) -> str:
        listing: str
        listing, last_stamps = self._last_index.get(folder, ("", None))
        if stamps != last_stamps:
            known = self._last_files(listing)
            files = {}
            for name, stamp in stamps.items():
                if name in known and name in last_stamps and stamp == last_stamps[name]:
                    files[name] = known[name]
                elif file := self.read(folder + name):
                    files[name] = file
            listing = self._store.put_json(files)
            # A recently changed or skipped file gets a stamp that never matches, so the next pass reads it.
            stamps = {name: (stamps[name] or 0) if name in files else 0 for name in stamps}
        self.index[folder] = [listing, stamps]
        return listing

    def _last_files(self, listing: str) -> dict[str, File]:
        try:
            return read_listing(self._store, listing) if listing else {}
        except SnapshotDamaged:
            return {}

    def read(self, path: str) -> File | None:
        location = f"{self._root}/{path}"
        with ExitStack() as stack:
            try:
                status = os.lstat(location)
                if stat.S_ISLNK(status.st_mode):
                    mode, source = stat.S_IFLNK, cast(IO[bytes], io.BytesIO(os.fsencode(os.readlink(location))))
                elif stat.S_ISREG(status.st_mode) and status.st_size <= MAX_FILE_BYTES:
                    # The flags are for a file that became a link or a FIFO a moment ago.
                    source = stack.enter_context(open(os.open(location, system.OPEN_PLAIN_FILE), "rb", 0))
                    mode = status.st_mode
                else:
                    self._skip(path)
                    return None
            except OSError as error:
                self._note_error(path, error)
                return None
            return File(mode, self._store.put_file(source))

    def _note_error(self, path: str, error: OSError) -> None:
        """A path that vanished is ignored. One that cannot be read is recorded as skipped."""
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            self._skip(path)

    def _skip(self, path: str) -> None:
        self.tree.unseen[path] = self._identity(path)
        self.skipped.append(path)

    def _moved(self, path: str) -> bool:
        """Whether `since` left this out under another name, so that undo would delete the only copy."""
        return self._identity(path) in self._unseen_before and not self._since.holds(path)

    def _identity(self, path: str) -> FileIdentity:
        try:
            status = os.lstat(f"{self._root}/{path}")
        except OSError:
            return FileIdentity(0, 0)
        return FileIdentity(status.st_ino, status.st_mtime_ns)


class Survey(Scan):
    """A pass that reads and stores nothing."""

    def __init__(self, root: Path) -> None:
        super().__init__(root, ContentStore(os.devnull), {}, None)
        self.stamps: Stamps = {}

    def stamp(self, status: os.stat_result) -> int:
        return hash((status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_mode, status.st_ino))

    def _listing(self, folder: str, stamps: Stamps) -> str:
        self.stamps.update((folder + name, stamp) for name, stamp in stamps.items())
        return ""


def is_disposable(root: Path, path: str) -> bool:
    """Whether something that git ignores is made again by a tool, or is another checkout."""
    place = root / path
    if place.name in VERSION_CONTROL or place.name in TOOL_CACHES or place.name == HALF_WRITTEN:
        return True
    return path.endswith("/") and (is_dependency_folder(place) or is_build_folder(place) or is_repository(place))


def require_project(root: Path) -> None:
    """Refuse a folder that probably holds all of the user's files, not one project."""
    is_home = root == Path.home().resolve()
    if is_repository(root):
        if not is_home:
            return
    elif is_home:
        raise Misuse(
            "a run that writes first copies its folder, and this is your home folder",
            fix="change to the project's folder",
        )
    total = 0
    for count, size in enumerate(_file_sizes(root), start=1):
        total += size if size <= MAX_FILE_BYTES else 0
        if count > MAX_PLAIN_FILES or total > MAX_PLAIN_BYTES:
            raise Misuse(
                f"{root} is too large to snapshot: outside a project's git repository the limit is "
                f"{MAX_PLAIN_FILES:,} files or {MAX_PLAIN_BYTES / 1e9:g} GB",
                fix="change to the project's folder, and run `git init` there if it is that large",
            )


def _file_sizes(root: Path) -> Iterator[int]:
    left_out = TOOL_CACHES | VERSION_CONTROL
    state = os.path.realpath(paths.state_dir())
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if name not in left_out and f"{folder}/{name}" != state]
        for name in names:
            with suppress(OSError):
                yield os.lstat(f"{folder}/{name}").st_size


def ignored_paths(top: Path, *git_options: str) -> set[str]:
    return _ignored(top, *git_options) if git_options or is_repository(top) else ignored_in_plain_folder(top)


def ignored_in_plain_folder(top: Path) -> set[str]:
    with scratch_repository() as repository:
        return _ignored(top, f"--git-dir={repository}")


def _ignored(top: Path, *options: str) -> set[str]:
    listing = git(
        top, *options, "--work-tree=.", "ls-files", "-z", "--others", "--ignored", "--directory",
        "--exclude-standard", *cache_patterns(),
    )  # fmt: skip
    paths = set(os.fsdecode(listing).split("\0")[:-1])
    # Git also names a folder that merely holds nothing but ignored files, where a new file would count.
    # It lists the files of such a folder too, and never those of a folder that a rule ignores.
    return paths - {folder for path in paths for folder in folders_above(path)}
