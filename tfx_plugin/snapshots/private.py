"""Scanning what a snapshot leaves out of its public part: ignored files, and those that are too large."""

import itertools
import os
import stat
from collections import deque
from pathlib import Path

from tfx_plugin.snapshots.tree import (
    UNCOPIED,
    FileIdentity,
    Private,
    PrivateFile,
    Scan,
    SnapshotDamaged,
    Tree,
    is_disposable,
)

MAX_FILE_BYTES = 50_000_000
MAX_BYTES = 200_000_000
MAX_ENTRIES = 20_000
"""Both of the paths that git names, and of those inside the folders among them."""
ALWAYS_COPIED_BYTES = 4000
"""So that a data folder cannot leave a .env without a copy."""


class PrivateScan:
    """Every file is noted by its size and time. The nearest to the top, and of those the smallest, are copied too."""

    def __init__(self, root: Path, scan: Scan, since: Tree | None) -> None:
        self.private = Private({}, {}, {})
        self.stamps: dict[str, int | None] = {}
        self.crowded: list[str] = []
        """Paths that were passed over, because there are too many."""
        self._root, self._scan, self._store = root, scan, scan.tree.store
        self._since = since.private if since and since.private else Private({}, {}, {})
        self._unseen_before = since.whole().unseen if since else {}
        self._moved = set(self._unseen_before.values())
        # What the first snapshot of a run covers has to fit into the second, beside what the run has added.
        self._slack = 2 if since else 1
        self._entries_left = MAX_ENTRIES * self._slack

    def run(self, last_digest: str, last_stamps: dict[str, int | None]) -> None:
        try:
            known = Private.load(self._store, last_digest).files if last_digest else {}
        except SnapshotDamaged:
            known = {}
        uncopied = {file.digest for file in self._since.files.values() if file.digest.startswith(UNCOPIED)}
        copied = 0
        for _, size, path, status in sorted(self._walk()):
            mode, digest = status.st_mode, f"{UNCOPIED}{size}-{status.st_mtime_ns}-{status.st_ino}"
            room = MAX_BYTES * (self._slack if path in self._since.files else 1) - copied
            room = max(room, ALWAYS_COPIED_BYTES)
            if stat.S_ISLNK(mode) or (digest not in uncopied and size <= min(MAX_FILE_BYTES, room)):
                stamp = self._scan.stamp(status)
                if stamp and stamp == last_stamps.get(path) and path in known:
                    mode, digest = known[path][:2]
                elif file := self._scan.read(path, status):
                    mode, digest = file
                else:
                    self._leave(path, status)
                    continue
                self.stamps[path] = stamp
                copied += size
            self.private.files[path] = PrivateFile(mode, digest, status.st_ino, status.st_mtime_ns)

    def _walk(self) -> list[tuple[int, int, str, os.stat_result]]:
        """Breadth first, so that one huge folder does not crowd out the others."""
        found = []
        pending = deque(self._starts())
        while pending:
            path = pending.popleft()
            try:
                status = os.lstat(f"{self._root}/{path.rstrip('/')}")
            except FileNotFoundError:
                continue
            except OSError:
                self.private.unseen[path] = FileIdentity(0, 0)
                continue
            if self._stays_out(path, status):
                self._leave(path, status)
            elif stat.S_ISDIR(status.st_mode):
                pending.extend(self._enter(path, status))
            else:
                found.append((path.count("/"), status.st_size, path, status))
        return found

    def _starts(self) -> list[str]:
        unseen = self._scan.tree.unseen
        starts = sorted(unseen, key=lambda path: (path in self._unseen_before, path.count("/"), path))
        for path in starts[self._entries_left :]:
            self.private.unseen[path] = unseen[path]
            if path not in self._unseen_before:
                self.crowded.append(path)
        return starts[: self._entries_left]

    def _stays_out(self, path: str, status: os.stat_result) -> bool:
        kinds = (stat.S_IFDIR,) if path.endswith("/") else (stat.S_IFREG, stat.S_IFLNK)
        if stat.S_IFMT(status.st_mode) not in kinds or path == self._scan.state_folder:
            return True
        if path in self._since.folders or path in self._since.files:
            return False
        # Undo would take what has moved out of an unseen place for new, and remove it.
        is_moved = (status.st_ino, status.st_mtime_ns) in self._moved
        return path in self._unseen_before or is_moved or is_disposable(self._root, path)

    def _enter(self, folder: str, status: os.stat_result) -> list[str]:
        try:
            with os.scandir(self._root / folder) as entries:
                inner = [
                    folder + entry.name + "/" * entry.is_dir(follow_symlinks=False)
                    for entry in itertools.islice(entries, self._entries_left + 1)
                ]
        except OSError:
            self._leave(folder, status)
            return []
        if len(inner) > self._entries_left:
            self._leave(folder, status)
            self.crowded.append(folder)
            return []
        self._entries_left -= len(inner)
        self.private.folders[folder] = status.st_mode
        return sorted(inner)

    def _leave(self, path: str, status: os.stat_result) -> None:
        self.private.unseen[path] = FileIdentity(status.st_ino, status.st_mtime_ns)
