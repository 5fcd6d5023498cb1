"""The runs whose end the user has not seen yet: one small file each, which hooks can read."""

from __future__ import annotations

import os

from tfx_plugin.state import files, locks, paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def supervisor_lock(run_id: str) -> str:
    return os.path.join(paths.run_dir(run_id), "supervisor.lock")


def is_alive(run_id: str) -> bool:
    return locks.is_held(supervisor_lock(run_id))


def put(run_id: str, *, title: str, status: str, session: str | None) -> None:
    files.write_json(_path(run_id), {"id": run_id, "title": title, "status": status, "session": session})


def entries() -> list[dict[str, Any]]:
    try:
        names = sorted(name for name in os.listdir(_folder()) if name.endswith(".json"))
    except FileNotFoundError:
        return []
    return [entry for name in names if (entry := _entry(name[: -len(".json")]))]


def drop(run_id: str) -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        os.remove(_path(run_id))
    except FileNotFoundError:
        pass


def first_mention(run_id: str) -> bool:
    """True once per run, so that a hook tells of a running run only once."""
    try:
        open(os.path.join(paths.run_dir(run_id), "mentioned"), "x").close()
    except FileExistsError:
        return False
    return True


def _entry(run_id: str) -> dict[str, Any]:
    # Life first: a supervisor writes its last status before it lets go of the lock.
    alive = is_alive(run_id)
    entry = files.read_json(_path(run_id))
    if entry.get("status") == "running" and not alive:
        entry["status"] = "lost"
    return entry


def _folder() -> str:
    return os.path.join(paths.state_dir(), "watchlist")


def _path(run_id: str) -> str:
    return os.path.join(_folder(), f"{run_id}.json")
