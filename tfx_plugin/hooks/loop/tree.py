"""The working tree as it was at a loop's launch, and whether the files that git does not ignore have changed."""

from __future__ import annotations

import hashlib
import os
import stat
import time
from collections.abc import Iterator

from tfx_plugin.git.runner import GitFailed, read_git, try_read_git
from tfx_plugin.state import files

MAX_SAVED_BYTES, MAX_SAVED_FILES = 100_000_000, 5000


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


def save_start(root: str, folder: str, *, at: float | None = None) -> None:
    """Record the tree as the user left it, so that the check can tell their tests from those that the loop edits.

    For a time `at` in the past, that is the commit of the time, with the files that have not been written since.
    """
    listed = read_git(root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    found = {name: _status(root, name) for name in (os.fsdecode(entry[3:]) for entry in listed.split(b"\0") if entry)}
    commit = try_read_git(root, "rev-parse", "--verify", "HEAD") or b""
    if at:
        found = {name: status for name, status in found.items() if status and status.st_ctime <= at}
        commit = try_read_git(root, "rev-list", "-1", "--first-parent", f"--before=@{int(at)}", "HEAD", "--") or commit
    present = {name: status for name, status in found.items() if status and not stat.S_ISDIR(status.st_mode)}
    room, unsaved = MAX_SAVED_BYTES, {}
    for number, (name, status) in enumerate(sorted(present.items(), key=lambda item: item[1].st_size)):
        room -= status.st_size
        if room < 0 or number >= MAX_SAVED_FILES or not _copy(os.path.join(root, name), os.path.join(folder, name)):
            unsaved[name] = change_time(root, name)
    record = {"commit": commit.decode().strip(), "uncommitted": list(found), "unsaved": unsaved}
    files.write_json(f"{folder}.json", {**record, "at": at or time.time()})


def change_time(root: str, name: str) -> int | None:
    status = _status(root, name)
    return status.st_ctime_ns if status else None


def _status(root: str, name: str) -> os.stat_result | None:
    """To git, a file is gone if its folder has become a link."""
    path = os.path.normpath(os.path.join(os.path.realpath(root), name))
    try:
        return os.lstat(path) if os.path.realpath(os.path.dirname(path)) == os.path.dirname(path) else None
    except OSError:
        return None


def _copy(path: str, copy: str) -> bool:
    import shutil

    try:
        os.makedirs(os.path.dirname(copy), mode=0o700, exist_ok=True)
        shutil.copy2(path, copy, follow_symlinks=False)
    except OSError:
        return False
    return True
