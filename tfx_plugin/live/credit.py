"""Putting a session's edits down to its vendor, so that `tfx review` turns to another."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from tfx_plugin.git import commits
from tfx_plugin.git.changes import Span, changed_files
from tfx_plugin.git.command import GitFailed, find_root, git, is_repository
from tfx_plugin.lanes import lane_for
from tfx_plugin.live import records
from tfx_plugin.live.records import Exchange
from tfx_plugin.state import authorship

_NO_SUCH_FILE = 128


def head(cwd: str) -> str | None:
    with contextlib.suppress(GitFailed):
        return commits.resolve(Path(cwd), "HEAD")
    return None


def note_exchange(exchange: Exchange) -> None:
    """The files that were written while it answered. In doubt, the vendor counts."""
    root = find_root(Path(exchange.cwd))
    if is_repository(root):
        with contextlib.suppress(GitFailed):
            changed = changed_files(root, Span(exchange.head))
            written = (name for name in changed if _last_written(root / name) >= exchange.asked)
            note(root, written, exchange.head, exchange.cli)


def note_worktree(root: Path) -> None:
    """If `root` is a session's worktree, all that it holds beyond its base, whoever asked for it."""
    for member in records.members():
        if member.desk and Path(member.desk.path) == root and is_repository(root):
            base = member.desk.merges[-1].base if member.desk.merges else member.desk.base
            note(root, changed_files(root, Span(base)), base, member.cli)


def note(root: Path, names: Iterable[str], base: str | None, cli: str) -> None:
    for name in names:
        before = git(root, "cat-file", "blob", f"{base}:{name}", ok=(0, _NO_SUCH_FILE)) if base else None
        path = str(root / name)
        authorship.note_edit(path, before or None, authorship.content(path), [lane_for(cli).TRAITS.vendor], began=0)


def _last_written(path: Path) -> float:
    """A deletion shows in the nearest folder that is left."""
    return next(os.lstat(each).st_mtime for each in (path, *path.parents) if os.path.lexists(each))
