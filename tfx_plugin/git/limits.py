"""How much a snapshot copies."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tfx_plugin.git.ignored import TOOL_CACHES, VERSION_CONTROL
from tfx_plugin.git.workspace import is_repository
from tfx_plugin.state import paths
from tfx_plugin.state.errors import Misuse

MAX_FILE_BYTES = 100_000_000
MAX_PLAIN_FILES = 50_000
MAX_PLAIN_BYTES = 2_000_000_000


def require_project(root: Path) -> None:
    """Refuse a folder that is more likely all of the user's files than a project."""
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
