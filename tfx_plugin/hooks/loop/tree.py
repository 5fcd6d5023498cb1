"""Whether the working tree has changed, from the status of the files that git does not ignore."""

from __future__ import annotations

import hashlib
import os
import stat
import time
from collections.abc import Iterator

from tfx_plugin.git.runner import GitFailed, read_git, try_read_git
from tfx_plugin.state import files

_MAX_SAVED_BYTES = 100_000_000


def root_of(folder: str) -> str:
    try:
        return os.fsdecode(read_git(folder, "rev-parse", "--show-toplevel")).removesuffix("\n")
    except GitFailed as error:
        fix = "run `git init` if there is no repository, or fix the error that git reports"
        raise GitFailed(error.message, fix=fix) from None


def statuses(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    """Each file that is there, tracked or not, those of submodules and nested repositories included."""
    names = os.fsdecode(read_git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")).split("\0")
    for path in (os.path.join(folder, name.rstrip("/")) for name in sorted(set(names)) if name):
        try:
            status = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            continue
        if not stat.S_ISDIR(status.st_mode):
            yield path, status
        elif os.path.exists(os.path.join(path, ".git")):
            yield from statuses(path)


def stamp(root: str) -> str:
    """A hash of the tree's file metadata. It includes each ctime, which programs cannot set, so any edit changes it."""
    digest = hashlib.sha256()
    for path, s in statuses(root):
        digest.update(os.fsencode(f"{path}\0{s.st_ctime_ns} {s.st_mtime_ns} {s.st_size} {s.st_mode} {s.st_ino}\0"))
    return digest.hexdigest()


def save_start(root: str, folder: str) -> None:
    """Record the tree as the user left it, so that the check can tell their tests from those that the loop edits."""
    import shutil

    head = (try_read_git(root, "rev-parse", "--verify", "HEAD") or b"").decode().strip()
    status = read_git(root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    uncommitted, unsaved = [], []
    shutil.rmtree(folder, ignore_errors=True)
    room = _MAX_SAVED_BYTES
    for name in (os.fsdecode(entry[3:]) for entry in status.split(b"\0") if entry):
        path, copy = os.path.join(root, name), os.path.join(folder, name)
        if os.path.islink(path) or (os.path.isfile(path) and os.path.getsize(path) <= room):
            room -= os.lstat(path).st_size
            os.makedirs(os.path.dirname(copy), mode=0o700, exist_ok=True)
            shutil.copy2(path, copy, follow_symlinks=False)
        elif os.path.exists(path):
            unsaved.append(name)
        uncommitted.append(name)
    files.write_json(
        f"{folder}.json", {"commit": head, "uncommitted": uncommitted, "unsaved": unsaved, "at": time.time()}
    )
