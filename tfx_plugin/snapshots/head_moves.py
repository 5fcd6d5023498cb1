"""What a merge, pull, rebase or switch brought into the tree between two snapshots, as HEAD's reflog tells it."""

import hashlib
import os
import stat
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tfx_plugin.git import commits
from tfx_plugin.git.command import GitFailed, git
from tfx_plugin.snapshots.tree import ContentStore, File, Tree, changed_files

# A plain commit moves HEAD too, but what it holds was in the tree already.
_BRINGS_FILES = (
    b"merge",
    b"pull",
    b"checkout",
    b"rebase",
    b"cherry-pick",
    b"revert",
    b"am",
    b"reset",
    b"commit (merge)",
)
_MAX_MERGED_BYTES = 5_000_000


class Move(NamedTuple):
    old: str
    new: str
    is_reset: bool
    """It may have left the files as they were."""


def read_moves(reflog: bytes) -> list[Move]:
    """Moves that follow one another, like the steps of a rebase, are joined."""
    moves: list[Move] = []
    for line in reflog.splitlines():
        fields, _, message = line.partition(b"\t")
        old, new, *_ = [*fields.decode(errors="replace").split(" ", 2), ""]
        if not (message.startswith(_BRINGS_FILES) and old != new and old.strip("0") and new.strip("0")):
            continue
        move = Move(old, new, message.startswith(b"reset"))
        if moves and moves[-1].new == old and moves[-1].is_reset == move.is_reset:
            move = move._replace(old=moves.pop().old)
        moves.append(move)
    return moves


def brought(root: Path, moves: Sequence[Move], before: Tree, after: Tree) -> tuple[dict[str, File | None], set[str]]:
    """Each file as it would be if only HEAD had moved, and the files for which that cannot be worked out."""
    changed, store = set(changed_files(before, after)), before.store
    files: dict[str, File | None] = {}
    tangled = set()
    for move in moves:
        for path, (old, new) in commits.changes(root, move.old, move.new).items():
            if path not in changed or commits.SUBMODULE in (old.mode, new.mode):
                continue
            ours, last = files.get(path, before.file(path)), after.file(path)
            base = _checked_out(root, store, path, old, ours)
            theirs = _checked_out(root, store, path, new, last)
            if (move.is_reset and theirs != last) or ours == theirs:
                continue
            if ours == base:
                files[path] = theirs
            elif ours and base and theirs and (merged := _merge(root, store, ours, base, theirs)):
                files[path] = merged
            else:
                tangled.add(path)
    return files, tangled


def _checked_out(root: Path, store: ContentStore, path: str, blob: commits.Entry, likely: File | None) -> File | None:
    """The file that git writes for a blob. Where that is `likely`, git need not be asked."""
    if blob.mode == commits.ABSENT:
        return None
    mode = int(blob.mode, 8)
    is_link = stat.S_ISLNK(mode)
    if likely and likely.is_link == is_link and (os.name == "nt" or not (likely.mode ^ mode) & stat.S_IXUSR):
        mode = likely.mode
        hashed = hashlib.new("sha1" if len(blob.id) == 40 else "sha256", b"blob %d\0" % store.size(likely.digest))
        for piece in store.pieces(likely.digest):
            hashed.update(piece)
        if hashed.hexdigest() == blob.id:
            return likely
    options = ["blob"] if is_link else ["--filters", f"--path={path}"]
    return File(mode, store.put(git(root, "cat-file", *options, blob.id)))


def _merge(root: Path, store: ContentStore, *versions: File) -> File | None:
    if any(file.is_link or store.size(file.digest) > _MAX_MERGED_BYTES for file in versions):
        return None
    with tempfile.TemporaryDirectory(prefix="tfx-merge-") as folder:
        names = [Path(folder, name) for name in ("ours", "base", "theirs")]
        for name, file in zip(names, versions, strict=True):
            name.write_bytes(store.get(file.digest))
        try:
            merged = git(root, "merge-file", "--stdout", *map(str, names))
        except GitFailed:
            return None
    return File(versions[0].mode, store.put(merged))
