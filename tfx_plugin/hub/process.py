"""Starting, finding and stopping the hub, and its files. As with a run, a held lock shows that it is alive."""

import os
import re
import secrets
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfx_plugin.hub import worker_detection
from tfx_plugin.runs import orphans, process
from tfx_plugin.runs.process import HUB_TOKEN
from tfx_plugin.runs.records import from_json
from tfx_plugin.state import files, locks, paths
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.programs import wait_until

PORT = 27888

_START_SECONDS = 120

_TOKEN = re.compile(r"[!-~]{16,1024}")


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
    """Start the hub unless it is already running. With no port, it listens on a Unix socket."""
    if worker_detection.is_under_worker():
        raise TfxError("a worker cannot start the hub", fix="do the task yourself")
    with _control_lock():
        if not _is_alive():
            load_token()  # A bad token is refused here, where the user sees it.
            files.discard(str(hub_file("hub.json")))
            with locks.hold(paths.hub_lock()) as lock, hub_file("log").open("wb") as log:
                process.start_detached(
                    f"{__package__}.server", *([] if port is None else [str(port)]), lock=lock, log=log
                )
        wait_until(lambda: not _is_alive() or _record(), _START_SECONDS)
        if hub := running():
            return hub
        if error := _record().get("error"):
            orphans.wait_for_release(paths.hub_lock())
            raise TfxError(error["message"], fix=error["fix"])
    raise TfxError("the hub did not start", fix=f"its log is {hub_file('log')}")


def stop() -> Hub | None:
    """Returns the hub that was stopped, if one was running. The runs that it started continue."""
    with _control_lock():
        if not (hub := running()):
            return None
        if orphans.stop_lock_holder(hub.pid, paths.hub_lock()):
            return hub
    raise TfxError(f"the hub, process {hub.pid}, cannot be stopped from here", fix="stop it from where it was started")


def announce(**record: object) -> None:
    """Called by the hub's process to tell `start` how it went: with the fields of Hub, or with an `error`."""
    files.write_record(str(hub_file("hub.json")), 1, record)


def _control_lock() -> AbstractContextManager[object]:
    from filelock import FileLock

    return FileLock(hub_file("control.lock"))


def _record() -> dict[str, Any]:
    return files.read_json(str(hub_file("hub.json")))


def _is_alive() -> bool:
    return locks.is_held(paths.hub_lock())


def hub_file(name: str) -> Path:
    """A file in the hub's folder, which only its owner can read."""
    return Path(paths.private_state_dir("hub"), name)


def load_token() -> str:
    """The token from the environment or else from the token file, which the first call creates."""
    if given := os.environ.get(HUB_TOKEN):
        return _checked_token(given, HUB_TOKEN, remedy="unset it")
    file = hub_file("token")
    file.touch(mode=0o600)
    file.chmod(0o600)
    if not file.stat().st_size:
        file.write_text(secrets.token_urlsafe(32) + "\n", encoding="utf-8")
    return _checked_token(file.read_text(encoding="utf-8-sig", errors="replace"), str(file), remedy="delete it")


def _checked_token(text: str, source: str, *, remedy: str) -> str:
    if not _TOKEN.fullmatch(text.strip()):
        message = f"{source} must be 16 to 1,024 ASCII characters, with no space"
        raise Misuse(message, fix=f"{remedy} to have a token made for you")
    return text.strip()
