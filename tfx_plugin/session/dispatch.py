"""One hook call: read the event, call its function, print the answer."""

from __future__ import annotations

import json

from tfx_plugin.session import guest

# Each event's module and function. Only that module is imported.
HANDLERS = {
    "PreToolUse": ("effort", "before_agent"),
    "UserPromptExpansion": ("prompts", "on_command"),
    "UserPromptSubmit": ("prompts", "on_prompt"),
    "SessionStart": ("lifecycle", "on_start"),
    "Stop": ("lifecycle", "on_stop"),
    "SessionEnd": ("lifecycle", "on_end"),
}


def answer(data: bytes) -> str:
    event = guest.parse(data)
    handler = HANDLERS.get(str(event.get("hook_event_name")))
    if handler is None:
        return ""
    module, function = handler
    # importlib.import_module would itself have to be imported.
    reply = getattr(__import__(f"{__package__}.{module}", fromlist=[function]), function)(event)
    return json.dumps(reply) if reply else ""
