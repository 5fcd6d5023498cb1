"""The status line that the user had before the HUD, and chose to keep beside it."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess

from tfx_plugin.state import programs, system
from tfx_plugin.state.errors import Misuse

TIMEOUT_SECONDS = 10
_INSIDE = "TFX_IN_OWN_STATUS_LINE"


def lines(command: str, data: bytes) -> list[str]:
    """What the command prints, colours and all; if it hangs, what it had printed by then."""
    if os.environ.get(_INSIDE):  # It calls the HUD in its turn.
        return []
    output: bytes
    with contextlib.suppress(OSError, ValueError, Misuse):
        with subprocess.Popen(
            [programs.bash() if system.IS_WINDOWS else "/bin/sh", "-c", command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, _INSIDE: "1"},
            **system.apart(),
        ) as child:
            # Claude Code stops a status line that is still busy when the next is due.
            usual = signal.signal(signal.SIGTERM, lambda *_: system.kill_tree(child.pid))
            try:
                output, _ = child.communicate(data, timeout=TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired as late:
                system.kill_tree(child.pid)
                output = late.stdout or b""
            finally:
                signal.signal(signal.SIGTERM, usual)
        return output.decode(errors="replace").rstrip().splitlines()
    return []
