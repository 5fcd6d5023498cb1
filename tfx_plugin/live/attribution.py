"""Recording which vendor wrote a session's edits, so that `tfx review` picks a different vendor."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from tfx_plugin.git import commits
from tfx_plugin.git.changes import Span, changed_files
from tfx_plugin.git.checkout import fingerprint, is_file
from tfx_plugin.git.command import GitFailed, find_root, git, is_repository
from tfx_plugin.lanes import lane_for
from tfx_plugin.live import records
from tfx_plugin.live.records import Exchange
from tfx_plugin.live.worktrees import git_worktree
from tfx_plugin.state import authorship

_NO_SUCH_FILE = 128


def head(cwd: str) -> str | None:
    with contextlib.suppress(GitFailed):
        return commits.resolve(Path(cwd), "HEAD")
    return None


def attribute_exchange(exchange: Exchange) -> None:
    """Attribute every file that was written during the exchange, even if someone else may have written it."""
    root = find_root(Path(exchange.cwd))
    if is_repository(root):
        with contextlib.suppress(GitFailed):
            changed = changed_files(root, Span(exchange.head))
            written = (name for name in changed if _last_written(root / name) >= exchange.asked)
            attribute(root, written, exchange.head, exchange.cli)


def attribute_worktree(root: Path) -> None:
    """If `root` is a session's worktree, attribute all its changes to that session, whoever prompted them."""
    for record in records.all_sessions():
        if record.worktree and Path(record.worktree.path) == root and is_repository(root):
            base = record.worktree.merges[-1].base if record.worktree.merges else record.worktree.base
            given = git_worktree(record.worktree).originals
            changed = changed_files(root, Span(base))
            written = [
                name
                for name in changed
                if not is_file(given, name) or fingerprint(root, name) != fingerprint(given, name)
            ]
            attribute(root, written, base, record.cli)


def attribute(root: Path, names: Iterable[str], base: str | None, cli: str) -> None:
    for name in names:
        before = git(root, "cat-file", "blob", f"{base}:{name}", ok=(0, _NO_SUCH_FILE)) if base else None
        path = str(root / name)
        authorship.note_edit(path, before or None, authorship.content(path), [lane_for(cli).TRAITS.vendor], began=0)


def _last_written(path: Path) -> float:
    """For a deleted file, this is the time of the nearest parent folder that still exists."""
    return next(os.lstat(each).st_mtime for each in (path, *path.parents) if os.path.lexists(each))
