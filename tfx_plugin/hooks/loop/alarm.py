"""A shell that never ends, such as a server, would keep a loop waiting for good. This hook wakes the agent to look."""

from __future__ import annotations

import os
import time
from typing import Any

from tfx_plugin.hooks import session_files
from tfx_plugin.hooks.loop import wording
from tfx_plugin.hooks.loop.store import STATE, Store
from tfx_plugin.state import files

_PATIENCE_SECONDS = 30 * 60
_POLL_SECONDS = 3


def after_stop(event: dict[str, Any]) -> str:
    """Runs in the background beside the Stop hook. What to wake the agent with; empty if the wait ends otherwise."""
    if not any(files.field(task, "type") == "shell" for task in event.get("background_tasks") or ()):
        return ""
    # Under `claude -p` it would run in the foreground, and keep the session from hearing that the shell has ended.
    if os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk"):
        return ""
    store = Store(event["session_id"])
    while True:
        time.sleep(_POLL_SECONDS)
        with store.lock():
            if not (session_files.is_open(store.session) and (found := store.load())):
                return ""
            launch, loop = found[0], store.present(found[1])
            if loop.status != "on" or not loop.waiting:
                return ""
            if (waited := time.time() - files.modified(store.path(STATE))) > _PATIENCE_SECONDS:
                store.save(launch, loop._replace(waiting=False))
                return wording.alarm(waited)
