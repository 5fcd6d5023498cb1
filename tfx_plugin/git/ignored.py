"""What a snapshot leaves out on purpose. A folder's path ends in a slash."""

import os
from collections.abc import Iterator
from pathlib import Path

from tfx_plugin.git.command import git, scratch_repository

VERSION_CONTROL = frozenset({".git", ".hg", ".jj", ".svn"})
# Left out only where git does not track them.
TOOL_CACHES = frozenset({
    "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".venv",
    ".coverage", "node_modules", ".eslintcache", ".parcel-cache", ".turbo", ".DS_Store",
})  # fmt: skip


def ignored_in_repository(top: Path) -> set[str]:
    return _ignored(top)


def ignored_in_plain_folder(top: Path) -> set[str]:
    with scratch_repository() as repository:
        return _ignored(top, f"--git-dir={repository}")


def folders_above(path: str) -> Iterator[str]:
    """`a/` and `a/b/`, for `a/b/c` or `a/b/c/`."""
    end = 0
    while end := path.find("/", end, -1) + 1:
        yield path[:end]


def _ignored(top: Path, *options: str) -> set[str]:
    listing = git(
        top, *options, "--work-tree=.", "ls-files", "-z", "--others", "--ignored", "--directory",
        "--exclude-standard", *(f"--exclude={name}" for name in TOOL_CACHES),
    )  # fmt: skip
    paths = set(os.fsdecode(listing).split("\0")[:-1])
    # Git also names a folder that merely holds nothing but ignored files, where a new file would count.
    # It lists the files of such a folder too, and never those of a folder that a rule ignores.
    return paths - {folder for path in paths for folder in folders_above(path)}
