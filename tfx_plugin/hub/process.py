"""Starting, finding and stopping the hub. As with a run, a held lock is its proof of life."""

import time
from dataclasses import dataclass
from typing import Any

from tfx_plugin.hub import callers, home
from tfx_plugin.runs import orphans, process
from tfx_plugin.runs.records import from_json
from tfx_plugin.state import files, locks, paths
from tfx_plugin.state.errors import TfxError

PORT = 27888

_START_SECONDS = 120


@dataclass(frozen=True)
class Hub:
    pid: int
    started: float
    url: str
    socket: str | None
    token_path: str | None
    """None when the token came from the environment."""


def running() -> Hub | None:
    record = _record()
    return from_json(Hub, record) if "pid" in record and _is_alive() else None


def start(port: int | None) -> Hub:
    """With no port, it listens on a Unix socket. A hub that runs already is left as it is."""
    if callers.is_under_worker():
        raise TfxError("a worker cannot start the hub", fix="do the task yourself")
    with locks.hold(str(home.path("control.lock"))):
        if not _is_alive():
            home.token()  # A bad one is refused here, where the user sees it.
            files.discard(str(home.path("hub.json")))
            with locks.hold(paths.hub_lock()) as lock, home.path("log").open("wb") as log:
                process.start_detached(
                    f"{__package__}.serving", *([] if port is None else [str(port)]), lock=lock, log=log
                )
        deadline = time.monotonic() + _START_SECONDS
        while _is_alive() and not _record() and time.monotonic() < deadline:
            time.sleep(0.02)
        if hub := running():
            return hub
        if error := _record().get("error"):
            orphans.wait_for_release(paths.hub_lock())
            raise TfxError(error["message"], fix=error["fix"])
    raise TfxError("the hub did not start", fix=f"its log is {home.path('log')}")


def stop() -> Hub | None:
    """The hub that was stopped. Its runs go on."""
    with locks.hold(str(home.path("control.lock"))):
        if not (hub := running()):
            return None
        if orphans.stop_lock_holder(hub.pid, paths.hub_lock()):
            return hub
    raise TfxError(f"the hub, process {hub.pid}, cannot be stopped from here", fix="stop it from where it was started")


def announce(**record: object) -> None:
    """The hub's first word: the fields of Hub, or an `error`."""
    files.write_record(str(home.path("hub.json")), 1, record)


def _record() -> dict[str, Any]:
    return files.read_json(str(home.path("hub.json")))


def _is_alive() -> bool:
    return locks.is_held(paths.hub_lock())
