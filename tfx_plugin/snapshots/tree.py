"""Scanning a working tree into a snapshot, and how that is stored: contents by digest, and a listing per folder.

Paths are relative to the root. A folder's path ends in a slash, and the root's is empty. Snapshots share the listings
of the folders that did not change.

What git ignores is in a private part, which only `Tree.whole` shows, and only undo reads.

Git is asked only what is ignored. The user's index would not do: git keeps no permission but the executable bit and no
empty folder, and misses an edit that restores the file's time within a second.
"""

import hashlib
import json
import math
import os
import stat
import time
from collections.abc import Iterable, Iterator, Set
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple, Self

from tfx_plugin.git.command import (
    TOOL_CACHES,
    GitFailed,
    cache_patterns,
    folders_above,
    installed_packages_among,
    is_build_folder,
    is_dependency_folder,
    is_repository,
    list_ignored,
    scratch_repository,
)
from tfx_plugin.state import paths, system
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.files import read_json

if TYPE_CHECKING:
    from tfx_plugin.snapshots.packs import Packs

# File systems round times, FAT to two seconds. A file changed that recently can change again and keep its stamp.
SETTLING_NS = 2_000_000_000

Stamps = dict[str, int | None]
Statuses = dict[str, os.stat_result]
Inodes = dict[str, int]
"""Of a folder's entries, by name. A folder's name ends in a slash."""

MAX_FILE_BYTES = 100_000_000
MAX_PLAIN_FILES = 50_000
MAX_PLAIN_BYTES = 2_000_000_000

VERSION_CONTROL = frozenset({".git", ".hg", ".jj", ".svn"})
HALF_WRITTEN = ".tfx-undo"
"""The name under which undo writes a file, before it moves it into place."""
UNCOPIED = "~"
"""Begins the digest of a file that is known only by its size, time and inode."""

MAX_LOOSE = 200
"""How many new contents of one snapshot get a file each. Making a file costs far more than filling it."""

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
    """A content is in a file named by its digest, or else in a pack."""

    def __init__(self, folder: str, draft_name: str = "incoming") -> None:
        self._folder, self._pack_folder, self._draft_name = folder, f"{folder}.packs", draft_name
        self._loose_left: float = math.inf
        self._loose: Set[str] | None = None  # Listed once, when packing begins.

    def for_helper(self, number: int) -> "ContentStore":
        """The same store, for a process that puts contents in it while this one does."""
        return ContentStore(self._folder, f"{self._draft_name}-{number}")

    @cached_property
    def _packs(self) -> "Packs":
        from tfx_plugin.snapshots.packs import Packs

        return Packs(self._pack_folder, self._draft_name)

    @property
    def _has_packs(self) -> bool:
        return os.path.isdir(self._pack_folder)

    @contextmanager
    def packing(self) -> Iterator[None]:
        """For putting many contents, which can be read only after the block."""
        self._loose_left = MAX_LOOSE
        try:
            yield
            if self._loose is not None:
                self._packs.finish()
        finally:
            if self._loose is not None:
                self._packs.abandon()
            self._loose_left, self._loose = math.inf, None

    def put(self, content: bytes) -> str:
        """Keep `content` and return its digest. One writer to a draft name."""
        digest = hashlib.sha256(content).hexdigest()
        if self._loose is not None and digest not in self._loose:
            self._packs.add(digest, content)
        # Comparing sizes detects a file that a power cut truncated.
        elif self._size(digest) != len(content):
            with open(f"{self._folder}/{self._draft_name}", "wb") as file:
                file.write(content)
            os.replace(file.name, self.path(digest))
            self._loose_left -= 1
            if self._loose_left == 0:
                self._loose = set(os.listdir(self._folder))
        return digest

    def put_file(self, source: IO[bytes]) -> str:
        """Like `put`, with little of the content in memory at a time."""
        piece = source.read(_PIECE_BYTES)
        if not (following := source.read(_PIECE_BYTES)):
            return self.put(piece)
        hashed = hashlib.sha256()
        with open(f"{self._folder}/{self._draft_name}", "wb") as file:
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
        return self._size(digest) or 0

    def _size(self, digest: str) -> int | None:
        try:
            return os.path.getsize(self.path(digest))
        except FileNotFoundError:
            return self._packs.size(digest) if self._has_packs else None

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
        if not os.path.exists(self.path(digest)) and (content := self._packs.get(digest)) is not None:
            yield content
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
        if self._has_packs:
            self._packs.keep_only(digests)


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


# Scanning


class Scan:
    """One pass. It reads only files whose stamp, a hash of their status, is not in the last pass's index."""

    def __init__(self, root: Path, store: ContentStore, last_index: Path, since: Tree | None) -> None:
        self.tree = Tree(store, {}, {})
        self.skipped: set[str] = set()
        self.index: dict[str, Any] = {}
        self._root, self._top = root, f"{root}/"
        self._store = store
        self._last_index_file = last_index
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
        self._unasked = [""]
        """The repositories that git has not yet been asked about. Their rules matter only for a new path."""

    @cached_property
    def last_index(self) -> dict[str, Any]:
        return read_json(str(self._last_index_file))

    def run(self) -> None:
        self._walk([""])

    def _walk(self, pending: list[str]) -> None:
        while pending:
            pending += self._visit(pending.pop())

    def _visit(self, folder: str) -> list[str]:
        """Record one folder, and return those in it that are to be visited."""
        with ExitStack() as stack:
            try:
                opened = system.open_folder(self._top + folder)
                stack.callback(system.close_folder, opened)
                status = os.stat(opened)
                entries = {entry.name: entry for entry in os.scandir(opened)}
            except OSError as error:
                if not folder:
                    raise
                self._note_error(folder, error)
                return []
            inodes: Inodes = {}
            for name, entry in entries.items():
                try:
                    inodes[f"{name}/" if entry.is_dir(follow_symlinks=False) else name] = entry.inode()
                except OSError as error:
                    self._note_error(folder + name, error)
            subfolders, names = self._classify(folder, inodes)
            files: Statuses = {}
            for name in names:
                try:
                    files[name] = entries[name].stat(follow_symlinks=False)
                except OSError as error:
                    self._note_error(folder + name, error)
        self._record(folder, status, inodes, files)
        return subfolders

    def _classify(self, folder: str, inodes: Inodes) -> tuple[list[str], list[str]]:
        """Record the entries that are left out, and return the other folders' paths and the files' names."""
        # A submodule or nested repository has ignore rules of its own.
        if folder and (".git" in inodes or ".git/" in inodes) and is_repository(self._root / folder):
            self._unasked.append(folder)
        if self._unasked and self._has_new_entry(folder, inodes):
            self._ask_what_is_ignored()

        subfolders, files = [], []
        all_ignored = self._is_in_ignored_folder(folder)
        for name, inode in inodes.items():
            path, bare_name = folder + name, name.removesuffix("/")
            if bare_name == HALF_WRITTEN:
                continue
            if name == "node_modules/" and installed_packages_among(self._root, [path]):
                self._ignored.add(path)
            is_ignored = (all_ignored or path in self._ignored) and not self._since.holds(path)
            if is_ignored or bare_name in VERSION_CONTROL or path in self._since.unseen:
                self.tree.unseen[path] = self._identity(path)
            elif inode in self._unseen_inodes and self._moved(path):
                self._skip(path)
            elif name == bare_name:
                files.append(name)
            else:
                subfolders.append(path)
        return subfolders, files

    def _has_new_entry(self, folder: str, names: Iterable[str]) -> bool:
        with suppress(SnapshotDamaged):
            return not all(folder + name in self._since.unseen or self._since.holds(folder + name) for name in names)
        return True

    def _ask_what_is_ignored(self) -> None:
        while self._unasked:
            folder = self._unasked[-1]
            try:
                ignored = ignored_paths(self._root / folder)
            except GitFailed:
                if not folder:
                    raise
                ignored = ignored_in_plain_folder(self._root / folder)
            self._ignore([folder + path for path in ignored])
            self._unasked.pop()

    def _ignore(self, ignored: list[str]) -> None:
        self._ignored.update(ignored)

    def _is_in_ignored_folder(self, folder: str) -> bool:
        return folder in self._ignored or not self._ignored.isdisjoint(folders_above(folder))

    def stamp(self, status: os.stat_result) -> int | None:
        modified, changed = status.st_mtime_ns, status.st_ctime_ns
        if modified > self._settled or changed > self._settled:
            return None
        return hash((modified, changed, status.st_size, status.st_mode, status.st_ino, self._boot_minute))

    def _record(self, folder: str, status: os.stat_result, inodes: Inodes, statuses: Statuses) -> bool:
        """Returns whether each of the files is in the folder's listing, with a stamp that can be trusted."""
        stamps = {name: self.stamp(each) for name, each in statuses.items()}
        listing, last_text = self.last_index.get(folder, ("", None))
        if (text := _stamps_text(stamps)) != last_text:
            last_stamps = _stamps_in(last_text) if isinstance(last_text, str) else {}
            known = self._last_files(listing)
            files = {}
            for name, stamp in stamps.items():
                if stamp and name in known and str(stamp) == last_stamps.get(name):
                    files[name] = known[name]
                elif file := self.read(folder + name, statuses[name]):
                    files[name] = file
            listing = self._store.put_json(files)
            if len(files) < len(stamps) or not all(stamps.values()):
                # A recently changed or skipped file gets a stamp that never matches, so the next pass reads it.
                stamps = {name: (stamps[name] or 0) if name in files else 0 for name in stamps}
                text = _stamps_text(stamps)
        self.index[folder] = [listing, text]
        self.tree.folders[folder] = Folder(status.st_mode, listing)
        return all(stamps.values())

    def _last_files(self, listing: str) -> dict[str, File]:
        try:
            return read_listing(self._store, listing) if listing else {}
        except SnapshotDamaged:
            return {}

    def read(self, path: str, status: os.stat_result) -> File | None:
        location, mode, size = self._top + path, status.st_mode, status.st_size
        if not (stat.S_ISLNK(mode) or (stat.S_ISREG(mode) and size <= MAX_FILE_BYTES)):
            self._skip(path)
            return None
        try:
            # The flags are for a file that became a link or a FIFO a moment ago.
            source = os.readlink(location) if stat.S_ISLNK(mode) else os.open(location, system.OPEN_PLAIN_FILE)
        except OSError as error:
            self._note_error(path, error)
            return None
        if isinstance(source, str):
            return File(stat.S_IFLNK, self._store.put(os.fsencode(source)))
        try:
            # Most files are read whole by one call.
            if size < _PIECE_BYTES and len(content := os.read(source, size + 1)) == size:
                return File(mode, self._store.put(content))
            os.lseek(source, 0, os.SEEK_SET)
            with open(source, "rb", closefd=False) as file:
                return File(mode, self._store.put_file(file))
        finally:
            os.close(source)

    def _note_error(self, path: str, error: OSError) -> None:
        """A path that vanished is ignored. One that cannot be read is recorded as skipped."""
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            self._skip(path)

    def _skip(self, path: str) -> None:
        self.tree.unseen[path] = self._identity(path)
        self.skipped.add(path)

    def _moved(self, path: str) -> bool:
        """Whether `since` left this out under another name, so that undo would delete the only copy."""
        return self._identity(path) in self._unseen_before and not self._since.holds(path)

    def _identity(self, path: str) -> FileIdentity:
        try:
            status = os.lstat(self._top + path)
        except OSError:
            return FileIdentity(0, 0)
        return FileIdentity(status.st_ino, status.st_mtime_ns)


def _stamps_text(stamps: Stamps) -> str:
    """The index has one string for a folder, which is quick to load and is split only if the folder has changed."""
    return "/".join([f"{name}/{stamp}" for name, stamp in stamps.items()])


def _stamps_in(text: str) -> dict[str, str]:
    parts = text.split("/")
    return dict(zip(parts[::2], parts[1::2], strict=False))


class Survey(Scan):
    """A pass that reads and stores nothing."""

    def __init__(self, root: Path) -> None:
        super().__init__(root, ContentStore(os.devnull), Path(os.devnull), None)
        self.stamps: Stamps = {}

    def stamp(self, status: os.stat_result) -> int:
        return hash((status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_mode, status.st_ino))

    def _record(self, folder: str, status: os.stat_result, inodes: Inodes, statuses: Statuses) -> bool:
        self.stamps.update((folder + name, self.stamp(each)) for name, each in statuses.items())
        self.tree.folders[folder] = Folder(status.st_mode, "")
        return False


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
    return set(list_ignored(top, *options, "--work-tree=.", also=cache_patterns()))
