"""A checkout that runs out of room leaves some files of each commit. The next command puts them right."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from tfx_plugin.git import commits
from tfx_plugin.git.command import feed_git, git, join_paths, split_paths
from tfx_plugin.state import files, paths

_VERSION = 1
_BLOCK_BYTES = 512


@contextlib.contextmanager
def recorded(root: Path, target: str) -> Iterator[None]:
    """Around a git command that checks `target` out. The record stays if that fails."""
    repair(root)
    old, new = commits.resolve(root, "HEAD"), commits.resolve(root, target)
    if old and new and old != new:
        edited = set(edited_files(root))
        names = [
            name
            for name, change in commits.changes(root, old, new).items()
            if name not in edited and (int(change.old.mode) or not os.path.lexists(root / name))
        ]
        with contextlib.suppress(OSError):  # A full state folder must not keep the user from their branch.
            files.write_record(str(_record(root)), _VERSION, {"commits": [old, new], "names": names})
    yield
    _record(root).unlink(missing_ok=True)


def repair(root: Path) -> None:
    """Make the files that a failed checkout wrote match HEAD. One that has been edited since is left as it is."""
    if not (saved := files.read_record(str(_record(root)), _VERSION)):
        return
    if commits.resolve(root, "HEAD") in saved["commits"]:
        tracked, edited = commits.entries(root, "HEAD"), set(edited_files(root))
        suspects = (name for name in saved["names"] if name in edited or name not in tracked)
        ours = [name for name in suspects if _has_nothing_new(root, name, saved["commits"])]
        for name in ours:
            if name not in tracked:
                (root / name).unlink(missing_ok=True)
        if known := [name for name in ours if name in tracked or name in edited]:
            restore = ("restore", "--source=HEAD", "--staged", "--worktree", "--pathspec-from-file=-")
            feed_git(root, join_paths(known), "--literal-pathspecs", *restore, "--pathspec-file-nul")
    _record(root).unlink()


def edited_files(root: Path) -> list[str]:
    """The tracked files that differ from HEAD, in the index or the working tree."""
    status = git(root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=no")
    return [entry[3:] for entry in split_paths(status)]


def _has_nothing_new(root: Path, name: str, versions: list[str]) -> bool:
    """Whether it is missing, or is as in one of those commits, or as much of that as fitted on the disk."""
    path = root / name
    if not os.path.lexists(path):
        return True
    if not (path.is_symlink() or path.is_file()):
        return False
    found = os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes()
    wholes = (git(root, "cat-file", "--filters", f"{commit}:{name}", ok=(0, 128)) for commit in versions)
    return any(whole == found or (whole.startswith(found) and len(found) % _BLOCK_BYTES == 0) for whole in wholes)


def _record(root: Path) -> Path:
    return Path(paths.private_state_dir("checkouts"), f"{paths.key_of(root)}.json")
