"""Setting a subagent's effort by its type. By default it inherits its parent's, which is wasteful for a search."""

from __future__ import annotations

import os
import time

from tfx_plugin.hooks import session_files
from tfx_plugin.state import hook_settings
from tfx_plugin.state.files import json_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LEVELS = ("low", "medium", "high", "xhigh", "max")
_OH_MY_CLAUDECODE = {
    "low": ("explore",),
    "medium": ("executor", "test-engineer", "writer"),
    "high": (
        "architect", "analyst", "critic", "planner", "code-reviewer",
        "security-reviewer", "verifier", "debugger", "tracer",
    ),
}  # fmt: skip
DEFAULTS = {
    "explore": "low",
    "general-purpose": "medium",
    "plan": "high",
    **{f"oh-my-claudecode:{name}": level for level, names in _OH_MY_CLAUDECODE.items() for name in names},
}


def before_agent(event: dict[str, Any]) -> dict[str, Any] | None:
    call = event.get("tool_input")
    if event.get("tool_name") != "Agent" or not isinstance(call, dict):
        return None
    agent = str(call.get("subagent_type") or "general-purpose")
    level, reason = decide(agent, call.get("effort"), {**DEFAULTS, **hook_settings.table("effort")})
    _record(event.get("session_id"), {"at": round(time.time()), "type": agent[:200], "effort": level, "why": reason})
    if reason != "table":
        return None
    # `updatedInput` replaces the whole input. With no `permissionDecision`, the user's rules still apply.
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": {**call, "effort": level}}}


def decide(agent: str, explicit: object, table: dict[str, Any]) -> tuple[object, str]:
    """The effort, or None for the parent's, and the reason."""
    if explicit is not None:
        return explicit, "explicit"
    if agent.lower() == "fork":
        return None, "fork"
    level = table.get(agent.lower())
    return (level, "table") if level in LEVELS else (None, "unlisted")


def _record(session: object, decision: dict[str, object]) -> None:
    if path := session_files.path(session_files.EFFORT, session):
        try:
            os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
            with open(path, "ab") as log:
                log.write(f"{json_text(decision)}\n".encode())
        except OSError:
            pass
