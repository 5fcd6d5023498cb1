"""Reading the event that Claude Code sends to a hook, and writing the reply.

Any input is accepted, and a crash is logged without disturbing the session.
"""

from __future__ import annotations

import os
import sys

from tfx_plugin.state import paths
from tfx_plugin.state.files import field, parse_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

MAX_INPUT_BYTES = 16_000_000
_LOG_BYTES = 64_000
_ENTRY_CHARS = 4000


def serve(answer: Callable[[bytes], str]) -> NoReturn:
    """Print the answer to standard input, in UTF-8 whatever the locale."""
    try:
        sys.stdout.buffer.write(answer(sys.stdin.buffer.read(MAX_INPUT_BYTES)).encode(errors="replace"))
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        pass  # Claude Code stopped waiting.
    except Exception:
        log_crash()
    os._exit(0)  # Python's own shutdown would take a tenth of the call.


def parse(data: bytes) -> dict[str, Any]:
    """The JSON object that Claude Code sent, or an empty one for invalid input."""
    try:
        value = parse_json(data)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def log_crash() -> None:
    """Log the current exception for `tfx doctor`. A full log is emptied first."""
    import contextlib
    import time
    import traceback

    entry = f"{time.strftime('%Y-%m-%d %H:%M:%S')}\n{traceback.format_exc()[-_ENTRY_CHARS:]}"
    with contextlib.suppress(OSError):
        paths.private_state_dir()
        with open(paths.hook_errors_log(), "a", encoding="utf-8", errors="replace") as log:
            if log.tell() > _LOG_BYTES:
                log.truncate(0)
            log.write(entry)


def edited_path(event: dict[str, Any]) -> str | None:
    name = field(event, "tool_input", "file_path") or field(event, "tool_input", "notebook_path")
    return os.path.realpath(os.path.join(event.get("cwd", ""), name)) if isinstance(name, str) else None


def deny(reason: str) -> dict[str, Any]:
    decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}
