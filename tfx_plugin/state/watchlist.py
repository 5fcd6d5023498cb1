"""The runs whose end the user has not seen yet: one small file each, which hooks can read.

Running ones have a folder of their own, and those that need input a second file, so that the HUD never reads the rest.
"""

from __future__ import annotations

import os

from tfx_plugin.state import files, locks, paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any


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
) -> None:
    """`lanes` has the lane of each job that is running now, and `machines` the machine of each in the fleet.

    `proof` is the proof's level. `question` is what a run that needs input is waiting for.
    """
    entry = {"title": title, "status": status, "session": session, "started": started, "lanes": list(lanes)}
    if machines:
        entry["machines"] = list(machines)
    if proof:
        entry["proof"] = proof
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
        open(os.path.join(paths.run_dir(run_id), f"mentioned-{status}"), "x").close()
    except OSError:
        return False
    return True


def _read(folder: str, run_id: str) -> dict[str, Any] | None:
    entry = files.read_json(_path(folder, run_id))
    shape = {"title": str, "status": str, "lanes": list}
    return {**entry, "id": run_id} if all(isinstance(entry.get(key), kind) for key, kind in shape.items()) else None


def _ids(folder: str) -> list[str]:
    names = files.names_in(os.path.join(paths.state_dir(), "watchlist", folder))
    return [name[: -len(".json")] for name in names if name.endswith(".json")]


def _path(folder: str, run_id: str) -> str:
    return os.path.join(paths.state_dir(), "watchlist", folder, f"{run_id}.json")
