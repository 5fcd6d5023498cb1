"""What is kept for each Claude Code session: a folder for each kind, with a file for each session."""

from __future__ import annotations

import os
import time

from tfx_plugin.state import files, paths, system

OPEN, BAND, EFFORT = "sessions", "claude-band", "effort"
BAND_SEEN, STATUS_LINE_SEEN = "seen/band", "seen/status-line"
WAITER, GATE_EDITS, GATE_ROUNDS = "waiter", "review-gate/edits", "review-gate/rounds"
LOOP_STATE = "loop.json"
LOOP_START, LOOP_COPIES = "start", "copies"
"""Folders: the files that were uncommitted at launch, which `start.json` lists; and the check's copies of the tree."""
_STATE = (OPEN, BAND, BAND_SEEN, STATUS_LINE_SEEN, WAITER, GATE_EDITS, GATE_ROUNDS)
_DAY = 86400
_KEPT_DAYS = 7


def path(kind: str, session: object) -> str | None:
    return paths.of_session(session, os.path.join(paths.cache_dir(), kind))


def loops_dir() -> str:
    """Not in the cache, since a loop outlives its session's process."""
    return os.path.join(paths.state_dir(), "loops")


def loop_folder(session: object) -> str | None:
    return paths.of_session(session, loops_dir())


def has_loop(session: object) -> bool:
    """Whether the session has a loop. In a session without one, this is the only cost of the feature."""
    folder = loop_folder(session)
    return folder is not None and os.path.exists(os.path.join(folder, LOOP_STATE))


def discard_loop_copies(folder: str) -> None:
    import shutil

    files.discard(os.path.join(folder, f"{LOOP_START}.json"))
    for name in (LOOP_START, LOOP_COPIES):
        shutil.rmtree(os.path.join(folder, name), ignore_errors=True)


def mark_open(session: object) -> None:
    pid = os.environ.get("CLAUDE_PID", "")
    if (file := path(OPEN, session)) and pid.isdecimal():
        files.try_write_json(file, {"pid": int(pid)})


def is_open(session: object) -> bool:
    """Whether the session's process is alive. A killed session never reports that it has ended."""
    file = path(OPEN, session)
    try:
        system.require_process(files.read_json(file or "")["pid"])
    except (OSError, KeyError, TypeError, OverflowError):
        return False
    return True


def clear(session: object) -> None:
    """Delete the session's files. Its log of effort decisions is kept until `prune` removes it."""
    for kind in _STATE:
        if file := path(kind, session):
            files.discard(file)


def prune() -> None:
    """Delete old session files, at most once a day."""
    now, stamp = time.time(), os.path.join(paths.cache_dir(), "pruned")
    if abs(now - files.modified(stamp)) < _DAY or not files.try_write_json(stamp, {}):
        return
    for kind in (*_STATE, EFFORT):
        folder = os.path.join(paths.cache_dir(), kind)
        for file in (os.path.join(folder, name) for name in files.names_in(folder)):
            if now - files.modified(file) > _KEPT_DAYS * _DAY:
                files.discard(file)
    # No hook sees the end of a loop that was switched off, or whose session was closed.
    for folder in (os.path.join(loops_dir(), name) for name in files.names_in(loops_dir())):
        deadline = files.field(files.read_json(os.path.join(folder, LOOP_STATE)), "loop", "deadline")
        may_be_launching = now - files.modified(folder) < _DAY
        if not (may_be_launching or (isinstance(deadline, float) and now < deadline)):
            discard_loop_copies(folder)
