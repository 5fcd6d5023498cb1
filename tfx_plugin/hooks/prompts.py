"""What happens as the user sends a prompt."""

from __future__ import annotations

from tfx_plugin.hooks import reminders
from tfx_plugin.state import typed_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def on_command(event: dict[str, Any]) -> dict[str, Any] | None:
    plugin, _, skill = str(event.get("command_name")).partition(":")
    if plugin != "triflux" or not event.get("session_id"):
        return None
    if skill == "tfx-loop":
        from tfx_plugin.hooks.loop import typed

        return typed.on_command(event)
    typed_text.keep(str(event["session_id"]), skill, str(event.get("command_args") or ""))
    return None


def on_prompt(event: dict[str, Any]) -> dict[str, Any] | None:
    typed_text.forget_unless_typed_in(str(event.get("session_id")), str(event.get("prompt")))
    return reminders.on_prompt(event)
