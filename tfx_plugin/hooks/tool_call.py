"""What hooks read from a tool's call, and how they refuse one."""

from __future__ import annotations

import os

from tfx_plugin.state.files import field

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from tfx_plugin.hooks.commit_line import Commit


def edited_path(event: dict[str, Any]) -> str | None:
    name = field(event, "tool_input", "file_path") or field(event, "tool_input", "notebook_path")
    return os.path.realpath(os.path.join(event.get("cwd", ""), name)) if isinstance(name, str) else None


def commit(event: dict[str, Any]) -> Commit | None:
    from tfx_plugin.hooks.commit_line import first_commit

    line = field(event, "tool_input", "command")
    return first_commit(line, event.get("cwd", "")) if isinstance(line, str) else None


def deny(reason: str) -> dict[str, Any]:
    decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}
