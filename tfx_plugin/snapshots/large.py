"""Scanning a large tree, where asking for the status of each file would take most of a dispatch.

Git does that faster, and on every core. So a full pass leaves the status of each file in a git index of our own, and
later passes visit only the folders in which git finds another status. Git reads no file for this, and the user's index
and repository play no part.

Git compares times to the second. That is enough, because the index has only files that had settled: any write, rename
or chmod since then has moved their change time to a later second.
"""

import hashlib
import os
import shutil
import stat
import struct
import subprocess
import threading
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tfx_plugin.git.command import GitFailed, git, split_paths
from tfx_plugin.git.runner import start_git
from tfx_plugin.snapshots.tree import ContentStore, Folder, Inodes, Scan, Statuses, Tree
from tfx_plugin.state import system
from tfx_plugin.state.files import read_json, write_json

MIN_FILES = 1000
"""An index is not worth writing for fewer."""

_MAX_STALE_SHARE = 0.1
_MAX_PROCESSES = 4
_FOLDERS_TO_SHARE = 200
_COMPARE = (
    "--work-tree=.", "-c", "core.trustCtime=true", "-c", "core.checkStat=default", "-c", "core.preloadIndex=true",
    "diff-files", "--name-only", "-z",
)  # fmt: skip
# Version 2 of gitformat-index(5): ten numbers of the status, an object's id, and the length of the path.
_ENTRY = struct.Struct(">10I20sH")
# With any other id, git takes an empty file for changed.
_EMPTY_BLOB = bytes.fromhex("e69de29bb2d1d6434b8b29ae775ad8c2e48c5391")
_LOW = 2**32 - 1


class _Known(NamedTuple):
    """A folder as it was when the index was written."""

    stamp: int
    mode: int
    names: int
    """A checksum of its entries' names."""
    listing: str
    others: Inodes
    """The entries that are not in the listing."""


class LargeScan(Scan):
    def __init__(self, root: Path, store: ContentStore, last_index: Path, since: Tree | None, place: Path) -> None:
        """`place` is for a bare repository that has only the index, and the record of the folders."""
        super().__init__(root, store, last_index, since)
        self._place, self._index_file, self._record_file = place, place / "index", place / "folders.json"
        self._own_device = place.parent.stat().st_dev
        self._ignored_names: defaultdict[str, set[str]] = defaultdict(set)
        self._unchanged: dict[str, _Known] = {}
        self._indexed, self._has_reused = 0, False
        self._visited: dict[str, _Known] = {}
        self._entries: dict[bytes, bytes] = {}

    def run(self) -> None:
        if self._record_file.exists() and self._index_file.exists():
            self._find_unchanged()
        if self._unchanged:
            super().run()
        else:
            self._walk_on_every_core()
        if len(self._entries) < MIN_FILES:
            return
        # Only a full pass has every status. So after one that found the index far behind, the next is full.
        if not self._has_reused:
            self._save()
        elif len(self._entries) > self._indexed * _MAX_STALE_SHARE:
            self._record_file.unlink()

    def _walk_on_every_core(self) -> None:
        """Once the top of the tree has shown enough folders, they are dealt out to copies of this process."""
        from tfx_plugin.state.forks import forked

        with suppress(GitFailed):  # It is asked again if a path turns out to be new.
            self._ask_what_is_ignored()
        pending, count = [""], min(os.cpu_count() or 1, _MAX_PROCESSES)
        while 0 < len(pending) < _FOLDERS_TO_SHARE:
            pending += self._visit(pending.pop(0))
        shares = {number: pending[number::count] for number in range(1, count) if pending}
        with ExitStack() as stack:
            helpers = [stack.enter_context(forked(partial(self._help, *each))) for each in shares.items()]
            self._walk(pending[::count])
            for share, result in zip(shares.values(), helpers, strict=True):
                if found := result():
                    for ours, theirs in zip(self._found, found, strict=True):
                        ours.update(theirs)
                else:
                    self._walk(share)

    def _help(self, number: int, share: list[str]) -> tuple[Any, ...]:
        self._store = self._store.for_helper(number)
        with self._store.packing():
            self._walk(share)
        return self._found

    @property
    def _found(self) -> tuple[Any, ...]:
        """Every dict and set that a walk adds to."""
        return self.tree.folders, self.tree.unseen, self.skipped, self.index, self._visited, self._entries

    def _find_unchanged(self) -> None:
        """Side by side, one git compares the files, a thread the folders, and another git lists what is ignored."""
        same: dict[str, _Known] = {}
        comparing_folders = threading.Thread(target=lambda: same.update(self._same_folders()))
        args, nothing = (f"--git-dir={self._place}", *_COMPARE), subprocess.DEVNULL
        with start_git(self._root, args, stdin=nothing, stderr=nothing) as comparing:
            system.give_way(comparing.pid)  # Or its twenty threads would hold up the other two.
            comparing_folders.start()
            if not self._since.folders:
                self._ask_what_is_ignored()  # Every path is new, so that will be needed.
            changed = split_paths(comparing.communicate()[0])
        comparing_folders.join()
        if comparing.returncode == 0:
            for path in changed:
                same.pop(_split(path)[0], None)
            self._unchanged = same

    def _same_folders(self) -> Iterator[tuple[str, _Known]]:
        record = read_json(str(self._record_file))
        # Git does not verify an index, and would find no change in what a power cut has left of one.
        if record.get("checksum") != zlib.crc32(self._index_file.read_bytes()):
            return
        self._indexed = record["files"]
        for folder, fields in record["folders"].items():
            was, last = _Known._make(fields), self.last_index.get(folder)
            # The last pass's index names only listings that the store still has.
            if last and last[0] == was.listing and self._has_same_entries(folder, was):
                yield folder, was

    def _has_same_entries(self, folder: str, was: _Known) -> bool:
        path = self._top + folder
        try:
            status = os.lstat(path)
            # On FAT and on some network drives, a folder keeps its time when a file is added.
            is_time_enough = status.st_dev == self._own_device
            return self.stamp(status) == was.stamp and (is_time_enough or _checksum(os.listdir(path)) == was.names)
        except OSError:
            return False

    def _ignore(self, ignored: list[str]) -> None:
        super()._ignore(ignored)
        for folder, name in map(_split, ignored):
            self._ignored_names[folder].add(name)

    def _visit(self, folder: str) -> list[str]:
        if was := self._unchanged.get(folder):
            subfolders, more_files = self._classify(folder, was.others) if was.others else ([], [])
            if not more_files and self._leaves_none_out(folder, was):
                self._has_reused = True
                self.index[folder] = self.last_index[folder]
                self.tree.folders[folder] = Folder(was.mode, was.listing)
                return subfolders
        return super()._visit(folder)

    def _leaves_none_out(self, folder: str, was: _Known) -> bool:
        """Whether each file of the listing belongs in this snapshot, whose rules may be new."""
        if self._since.folders:
            return self._since.folders.get(folder) == (was.mode, was.listing)
        names = self._ignored_names.get(folder)
        return not names or names <= was.others.keys()

    def _record(self, folder: str, status: os.stat_result, inodes: Inodes, statuses: Statuses) -> bool:
        is_settled = super()._record(folder, status, inodes, statuses)
        if is_settled and (stamp := self.stamp(status)):
            others = {name: inode for name, inode in inodes.items() if name not in statuses}
            names = _checksum(name.removesuffix("/") for name in inodes)
            self._visited[folder] = _Known(stamp, status.st_mode, names, self.tree.folders[folder].listing, others)
            for name, each in statuses.items():
                path = os.fsencode(folder + name)
                self._entries[path] = _index_entry(path, each)
        return is_settled

    def _save(self) -> None:
        shutil.rmtree(self._place, ignore_errors=True)  # A git that was killed may have left a lock.
        git(self._place.parent, "init", "--quiet", "--bare", "--template=", "--object-format=sha1", self._place.name)
        entries = map(self._entries.__getitem__, sorted(self._entries))
        index = b"".join([struct.pack(">4sII", b"DIRC", 2, len(self._entries)), *entries])
        index += hashlib.sha1(index, usedforsecurity=False).digest()
        self._index_file.write_bytes(index)
        record = {"checksum": zlib.crc32(index), "files": len(self._entries), "folders": self._visited}
        write_json(str(self._record_file), record)


def _index_entry(name: bytes, status: os.stat_result) -> bytes:
    mode = status.st_mode
    changed, changed_ns = divmod(status.st_ctime_ns, 10**9)
    modified, modified_ns = divmod(status.st_mtime_ns, 10**9)
    mode = stat.S_IFLNK if stat.S_ISLNK(mode) else 0o100755 if mode & stat.S_IXUSR else 0o100644
    fields = _ENTRY.pack(
        changed & _LOW, changed_ns, modified & _LOW, modified_ns, status.st_dev & _LOW, status.st_ino & _LOW,
        mode, status.st_uid, status.st_gid, status.st_size, _EMPTY_BLOB, min(len(name), 0xFFF),
    )  # fmt: skip
    return fields + name + bytes(8 - (_ENTRY.size + len(name)) % 8)


def _split(path: str) -> tuple[str, str]:
    """Into its folder and its name. A folder's name keeps its slash."""
    end = path.rfind("/", 0, -1) + 1
    return path[:end], path[end:]


def _checksum(names: Iterable[str]) -> int:
    return zlib.crc32(os.fsencode("/".join(sorted(names))))
