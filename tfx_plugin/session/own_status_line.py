"""The status line that the user had before the HUD, and chose to keep beside it."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess

TIMEOUT_SECONDS = 10
_INSIDE = "TFX_IN_OWN_STATUS_LINE"


def lines(command: str, data: bytes) -> list[str]:
    """What the command prints, colours and all; if it hangs, what it had printed by then."""
    if os.environ.get(_INSIDE):  # It calls the HUD in its turn.
        return []
    with contextlib.suppress(OSError, ValueError):
        with subprocess.Popen(
            command,
            shell=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, _INSIDE: "1"},
            start_new_session=True,
        ) as child:
            # Claude Code stops a status line that is still busy when the next is due.
            usual = signal.signal(signal.SIGTERM, lambda *_: os.killpg(child.pid, signal.SIGKILL))
            try:
                output, _ = child.communicate(data, timeout=TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired as late:
                os.killpg(child.pid, signal.SIGKILL)
                output = late.stdout or b""
            finally:
                signal.signal(signal.SIGTERM, usual)
        return output.decode(errors="replace").rstrip().splitlines()
    return []
