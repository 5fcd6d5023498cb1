"""Whether the working tree has changed, from the status of the files that git does not ignore."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Iterator

from tfx_plugin.git.runner import GitFailed, read_git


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
