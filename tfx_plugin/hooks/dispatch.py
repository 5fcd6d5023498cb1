"""One hook call: read the event, call its handlers, print their answers as one."""

from __future__ import annotations

from tfx_plugin.hooks import protocol, session_files
from tfx_plugin.state.files import field, json_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The event, the tools that it must be about (none: any), and the module and function to call, in this order.
# Only the modules of the rows that fit are imported.
HANDLERS = (
    ("PreToolUse", ("Agent",), "effort", "before_agent"),
    ("PreToolUse", ("Write", "Edit", "NotebookEdit"), "base_guard", "before_edit"),
    ("PreToolUse", ("Bash",), "readiness", "note_plan_mode"),
    ("PreToolUse", ("Bash",), "readiness", "apply_sandbox_exclusion"),
    ("PreToolUse", ("Bash",), "base_guard", "before_commit"),
    ("PreToolUse", ("Bash",), "commits", "before_commit"),
    ("PostToolUse", ("Write", "Edit", "NotebookEdit"), "edits", "after_edit"),
    ("UserPromptExpansion", (), "prompts", "on_command"),
    ("UserPromptSubmit", (), "prompts", "on_prompt"),
    ("SessionStart", (), "lifecycle", "on_start"),
    ("Stop", (), "review_gate", "on_stop"),
    ("Stop", (), "lifecycle", "on_stop"),
    ("SessionEnd", (), "lifecycle", "on_end"),
)
# These come first, and only in a session that has a loop.
LOOP_HANDLERS = (
    ("PreToolUse", (), "loop.turns", "before_tool"),
    ("PreToolUse", ("Bash",), "loop.turns", "allow_own_commands"),
    ("UserPromptSubmit", (), "loop.turns", "on_prompt"),
    ("UserPromptSubmit", (), "loop.turns", "drop_late_advice"),
    ("SessionStart", (), "loop.turns", "on_start"),
    ("SubagentStop", (), "loop.turns", "on_advice"),
    ("Stop", (), "loop.turns", "on_stop"),
    ("StopFailure", (), "loop.turns", "on_failure"),
)
# These Bash handlers are slow to import, and have nothing to do unless the command holds this word.
_WORDS = {"note_plan_mode": "tfx", "apply_sandbox_exclusion": "tfx", "before_commit": "commit"}
_TEXTS = ("systemMessage", "additionalContext", "reason")


def answer(data: bytes) -> str:
    event = protocol.parse(data)
    reply: dict[str, Any] = {}
    for_loop = LOOP_HANDLERS if session_files.has_loop(event.get("session_id")) else ()
    command = str(field(event, "tool_input", "command"))
    for name, tools, module, function in (*for_loop, *HANDLERS):
        if _WORDS.get(function, "") not in command:
            continue
        if name == event.get("hook_event_name") and (not tools or event.get("tool_name") in tools):
            reply = _merged(reply, _call(module, function, event))
    return json_text(reply) if reply else ""


def wake_up(data: bytes) -> str:
    event = protocol.parse(data)
    if not session_files.has_loop(event.get("session_id")):
        return ""
    from tfx_plugin.hooks.loop.turns import wake_after_long_wait

    return wake_after_long_wait(event)


def wake_for_runs(data: bytes) -> str:
    from tfx_plugin.hooks.prompts import wait_for_an_ending

    return wait_for_an_ending(protocol.parse(data).get("session_id"))


def _call(module: str, function: str, event: dict[str, Any]) -> dict[str, Any]:
    """Call a handler. A crash is logged, and the other handlers still run."""
    try:
        # importlib.import_module would itself have to be imported.
        return getattr(__import__(f"{__package__}.{module}", fromlist=[function]), function)(event) or {}
    except Exception:
        protocol.log_crash()
        return {}


def _merged(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """Merge two replies. Texts are joined; for any other field, such as a decision, the first reply wins."""
    merged = {**second, **first}
    for key in first.keys() & second.keys():
        if key == "hookSpecificOutput":
            merged[key] = _merged(first[key], second[key])
        elif key in _TEXTS:
            merged[key] = f"{first[key]}\n{second[key]}"
    return merged
