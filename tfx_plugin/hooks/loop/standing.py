"""How a loop stands, for the HUD and `tfx loop`."""

from __future__ import annotations

import os
import time
from typing import NamedTuple

from tfx_plugin.hooks import session_files
from tfx_plugin.hooks.loop.rules import Loop
from tfx_plugin.hooks.loop.store import STATE, Launch, Store
from tfx_plugin.state import files
from tfx_plugin.state.text import time_span

STALL_SECONDS = 15 * 60


class Standing(NamedTuple):
    session: str
    status: str
    """The loop's own, but `on` may also read `waiting` or `stalled`."""
    why: str
    launch: Launch
    loop: Loop


def of(session: str) -> Standing | None:
    store = Store(session)
    if not (found := store.load()):
        return None
    launch, loop = found[0], store.present(found[1])
    # Claude Code tells no hook of Esc, or of a block that it overrode. Only the silence shows.
    silence = time.time() - max(files.modified(launch.transcript), files.modified(store.path(STATE)))
    status: str = loop.status
    why = loop.why
    if status == "on":
        if why or not session_files.is_open(session):
            status, why = "stalled", why or "its session is closed"
        elif loop.waiting:
            status, why = "waiting", f"background work for {time_span(silence)}"
        elif silence > STALL_SECONDS:
            status, why = "stalled", f"silent for {time_span(silence)}"
    return Standing(session, status, why, launch, loop)


def every() -> list[Standing]:
    """The latest to have moved comes first."""
    folder = session_files.loops_dir()
    sessions = filter(session_files.loop_folder, files.names_in(folder))
    ordered = sorted(sessions, key=lambda name: -files.modified(os.path.join(folder, name, STATE)))
    return [found for found in map(of, ordered) if found]
