"""The files that a map may speak of: regular ones, neither ignored nor named like a secret."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.git.command import TOOL_CACHES, find_root, git, is_repository, scratch_repository, split_paths
from tfx_plugin.git.secrets import is_secret_name
from tfx_plugin.snapshots.scan import require_project
from tfx_plugin.state.errors import Misuse

MAX_FILES = 200_000
_TEST = re.compile(r"(^|/)(tests?|__tests__|spec|testdata|fixtures)/|(^|/)test_[^/]*$|[._](test|spec)\.\w+$")
_BORROWED = re.compile(r"(^|/)(_?vendor|third_party|node_modules|dist)/|\.min\.js$")


@dataclass(frozen=True)
class File:
    name: str
    size: int
    changed: int
    is_executable: bool


def listing(folder: Path) -> list[File]:
    """Shallow files first, since a limit cuts from the end."""
    top = find_root(folder)
    try:
        require_project(top)
    except Misuse:
        raise Misuse(f"{top} is a home folder, or too large to map without git", fix="name a project") from None
    names = _names(folder, is_repository(top))
    if len(names) > MAX_FILES:
        raise Misuse(f"{folder} has over {MAX_FILES:,} files", fix="map a part of it: `tfx index FOLDER`")
    below_top = folder.relative_to(top).as_posix()
    shown = [name for name in names if not is_secret_name(f"{below_top}/{name}")]
    return list(_regular(folder, sorted(shown, key=lambda name: (name.count("/"), name))))


def is_test(name: str) -> bool:
    return _TEST.search(name) is not None


def is_borrowed(name: str) -> bool:
    return _BORROWED.search(name) is not None


def _names(folder: Path, in_repository: bool) -> set[str]:
    def ls_files(*options: str, outside: tuple[str, ...] = ()) -> set[str]:
        excluded = ("--exclude-standard", *(f"--exclude={name}" for name in TOOL_CACHES))
        return set(split_paths(git(folder, *outside, "ls-files", "-z", *excluded, *options)))

    if in_repository:
        return ls_files("--cached", "--others") - ls_files("--cached", "--ignored")
    with scratch_repository() as repository:
        return ls_files("--others", outside=(f"--git-dir={repository}", "--work-tree=."))


def _regular(folder: Path, names: list[str]) -> Iterator[File]:
    # Git still lists a tracked file after a link has taken the place of its folder.
    parents = {os.path.dirname(name) for name in names}
    unlinked = {parent for parent in parents if Path(os.path.realpath(folder / parent)) == folder / parent}
    for name in names:
        with suppress(OSError):
            status = os.lstat(f"{folder}/{name}")
            if stat.S_ISREG(status.st_mode) and os.path.dirname(name) in unlinked:
                changed = max(status.st_mtime_ns, status.st_ctime_ns)
                yield File(name, status.st_size, changed, bool(status.st_mode & stat.S_IXUSR))
