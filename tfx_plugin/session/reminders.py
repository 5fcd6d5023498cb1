"""Telling the user of runs that went on without them, as a run does after Esc."""

from __future__ import annotations

from tfx_plugin.state import watchlist

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def on_prompt(event: dict[str, Any]) -> dict[str, Any] | None:
    lines = []
    for run in watchlist.entries():
        if not run["session"] or run["session"] != event.get("session_id"):
            continue
        name = f"triflux run {run['id']} ({run['title']})"
        if run["status"] != "running":
            lines.append(f"{name} has ended as {run['status']}. See it with `tfx result {run['id']}`.")
            watchlist.drop(run["id"])
        elif watchlist.first_mention(run["id"]):
            lines.append(f"{name} is still going. Stop it with `tfx cancel {run['id']}`.")
    if not lines:
        return None
    text = "\n".join(lines)
    return {
        "systemMessage": text,
        "hookSpecificOutput": {"hookEventName": "UserPromptSubmit", "additionalContext": text},
    }
