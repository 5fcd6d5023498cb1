"""The runs whose end the user has not seen yet: one small file each, which hooks can read.

Running ones have a folder of their own, and those that need input a second file, so that the HUD never reads the rest.
A session's runs also stay in `recent` for a few minutes after their end, seen or not.
"""

from __future__ import annotations

import os
import time

from tfx_plugin.state import files, locks, paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

RECENT_SECONDS = 5 * 60
_LOG_TAIL_BYTES = 2048


def supervisor_lock(run_id: str) -> str:
    return os.path.join(paths.run_dir(run_id), "supervisor.lock")


def is_alive(run_id: str) -> bool:
    return locks.is_held(supervisor_lock(run_id))


def put(
    run_id: str,
    *,
    title: str,
    status: str,
    session: str | None,
    started: float | None = None,
    lanes: Sequence[str] = (),
    machines: Sequence[str] = (),
    proof: str | None = None,
    question: str | None = None,
    attempt: str | None = None,
    check_failed: bool = False,
    facts: Sequence[str] = (),
) -> None:
    """`lanes` has the lane of each job that is running now, and `machines` the machine of each in the fleet.

    `proof` is the proof's level. `question` is what a run that needs input is waiting for.
    `facts` are what Claude is told of the run's end.
    """
    entry = {"title": title, "status": status, "session": session, "started": started, "lanes": list(lanes)}
    if machines:
        entry["machines"] = list(machines)
    if proof:
        entry["proof"] = proof
    if attempt:
        entry["attempt"] = attempt
    if check_failed:
        entry["check_failed"] = True
    if facts:
        entry["facts"] = list(facts)
    if session and status not in ("running", "needs_input"):
        for old in set(_ids("recent")) - set(_recent_ids()):
            files.discard(_path("recent", old))
        files.write_json(_path("recent", run_id), entry)
    else:
        files.discard(_path("recent", run_id))
    if status == "needs_input":
        entry["question"] = question
        files.write_json(_path("asking", run_id), entry)
    else:
        files.discard(_path("asking", run_id))
    here, there = ("running", "ended") if status == "running" else ("ended", "running")
    files.write_json(_path(here, run_id), entry)
    files.discard(_path(there, run_id))


def running() -> list[dict[str, Any]]:
    return [entry for run_id in _ids("running") if is_alive(run_id) and (entry := _read("running", run_id))]


def asking() -> list[dict[str, Any]]:
    return [entry for run_id in _ids("asking") if (entry := _read("asking", run_id))]


def recent(session: object) -> list[dict[str, Any]]:
    found = (_read("recent", run_id) for run_id in _recent_ids())
    return [entry for entry in found if entry and entry.get("session") == session]


def _recent_ids() -> list[str]:
    now = time.time()
    return [name for name in _ids("recent") if abs(now - files.modified(_path("recent", name))) < RECENT_SECONDS]


def latest_step(run_id: str) -> str:
    """What a run is doing or waiting for: its latest log line, leaving out the bookkeeping of jobs."""
    try:
        with open(paths.run_log(run_id), "rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
            lines = log.read(_LOG_TAIL_BYTES).decode(errors="replace").split("\n")[:-1]
    except OSError:
        return ""
    step = lines[-1].partition(" ")[2] if lines else ""
    return "" if " starts job " in step or "its raw output is in" in step else step.partition("; see ")[0]


def entries() -> list[dict[str, Any]]:
    found = {}
    for run_id in _ids("running"):
        # Check the lock first: a supervisor writes its final status before it releases the lock.
        status = "running" if is_alive(run_id) else "lost"
        if entry := _read("running", run_id):
            found[run_id] = {**entry, "status": status}
    found.update((run_id, entry) for run_id in _ids("ended") if (entry := _read("ended", run_id)))
    return list(found.values())


def drop(run_id: str) -> None:
    for folder in ("running", "ended", "asking"):
        files.discard(_path(folder, run_id))


def first_mention(run_id: str, status: str) -> bool:
    """True once for each status of a run.

    False if that cannot be saved, or a hook would repeat itself at every turn.
    """
    try:
        open(_mention(run_id, status), "x").close()
    except OSError:
        return False
    return True


def was_mentioned(run_id: str, status: str) -> bool:
    return os.path.exists(_mention(run_id, status))


def _mention(run_id: str, status: str) -> str:
    return os.path.join(paths.run_dir(run_id), f"mentioned-{status}")


def _read(folder: str, run_id: str) -> dict[str, Any] | None:
    entry = files.read_json(_path(folder, run_id))
    shape = {"title": str, "status": str, "lanes": list}
    return {**entry, "id": run_id} if all(isinstance(entry.get(key), kind) for key, kind in shape.items()) else None


def _ids(folder: str) -> list[str]:
    names = files.names_in(os.path.join(paths.state_dir(), "watchlist", folder))
    return [name[: -len(".json")] for name in names if name.endswith(".json")]


def _path(folder: str, run_id: str) -> str:
    return os.path.join(paths.state_dir(), "watchlist", folder, f"{run_id}.json")
