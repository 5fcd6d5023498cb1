"""What uninstall does with the state folder. Whatever is not named here counts as the user's history."""

import contextlib
import shutil
from collections.abc import Callable
from pathlib import Path

from tfx_plugin.install.changes import Plan
from tfx_plugin.install.user_files import shown
from tfx_plugin.runs.records import Branch
from tfx_plugin.state import paths
from tfx_plugin.state.errors import TfxError

Sweep = Callable[[bool], list[Branch]]
"""Removes the runs that hold no unmerged work, unless told that it is a dry run. Returns the others' branches."""

_BOOKKEEPING = (
    *("*.lock", "setup.json", "mcp-managed.json", "own-status-line.json"),
    *("hook-settings.json", "hook-errors.log", "bugs.log", "hub", "typed", "valid"),
)
# What a sweep leaves of the worktrees, and uninstall of the backups, may be the only copy.
_NEVER_PURGED = {"backups", "worktrees"}


def plan_history(plan: Plan, sweep: Sweep | None) -> None:
    """With a sweep, the history is purged."""
    where = shown(paths.state_dir())
    if _history() and not sweep:
        plan.notices.append(f"your run history stays in {where}, as --purge was not given")
    elif _history() and sweep:
        plan.add("history", f"delete the run history in {where}", lambda: _purge(sweep))
        plan.notices += [
            f"{shown(branch.worktree)} stays, as its branch {branch.name} holds unmerged work"
            for branch in _unmerged(sweep, dry_run=True)
        ]


def clear_bookkeeping() -> None:
    """The folder goes too, if that leaves it empty."""
    state = Path(paths.state_dir())
    for path in _bookkeeping():
        _delete(path)
    for folder in (*state.glob("backups/*"), *(state / name for name in _NEVER_PURGED), state):
        with contextlib.suppress(OSError):
            folder.rmdir()


def _bookkeeping() -> set[Path]:
    state = Path(paths.state_dir())
    # Merely asking for the runs makes an empty store.
    patterns = _BOOKKEEPING if (state / "runs").exists() else (*_BOOKKEEPING, "runs.db*")
    return {path for pattern in patterns for path in state.glob(pattern)}


def _history() -> set[Path]:
    return {path for path in Path(paths.state_dir()).glob("*") if path.name not in _NEVER_PURGED} - _bookkeeping()


def _purge(sweep: Sweep) -> None:
    _unmerged(sweep, dry_run=False)
    for path in _history():
        _delete(path)


def _unmerged(sweep: Sweep, *, dry_run: bool) -> list[Branch]:
    try:
        return sweep(dry_run)
    except TfxError:
        return []  # The run store is damaged, so no worktree is known to be merged, and all stay.


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
