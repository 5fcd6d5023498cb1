"""Recording the authorship of edits made by the host Claude and its subagents."""

from __future__ import annotations

import time

from tfx_plugin.hooks import protocol
from tfx_plugin.state import authorship, hook_settings
from tfx_plugin.state.files import field

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HOST_VENDOR = "anthropic"


def after_edit(event: dict[str, Any]) -> None:
    path, result = protocol.edited_path(event), event.get("tool_response")
    if not path or (after := authorship.content(path)) is None:
        return
    before = _original(result, "original_file" if event["tool_name"] == "NotebookEdit" else "originalFile")
    # Without the original, every line looks like Claude's, so other vendors must keep their authorship.
    is_exact = before is not None or field(result, "type") == "create"
    authorship.note_edit(path, before, after, [HOST_VENDOR], began=time.time() if is_exact else 0)
    authorship.note_session_edit(path, before, after)
    if hook_settings.table("review_gate").get("enabled") is True:
        from tfx_plugin.hooks import review_gate

        review_gate.note_edit(event.get("session_id"), path)


def _original(result: object, key: str) -> bytes | None:
    """None for a new file, and for one that Claude Code found too large to send."""
    text = field(result, key)
    return text.encode(errors="replace") if isinstance(text, str) else None
