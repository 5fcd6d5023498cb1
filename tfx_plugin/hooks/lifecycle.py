"""The start of a session, the end of each turn, and the session's end."""

from __future__ import annotations

import os
import time

from tfx_plugin.hooks import claude_usage, prompts, session_files
from tfx_plugin.state import files, hook_settings, paths, usage
from tfx_plugin.state.text import time_span
from tfx_plugin.state.usage import Window, as_number

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

WARN_PERCENT = 80
_FOR_GOOD = 100 * 365 * 86400


def on_start(event: dict[str, Any]) -> dict[str, Any] | None:
    from tfx_plugin.hooks import stable_copy

    session_files.mark_open(event.get("session_id"))
    if stable_copy.is_older():
        from tfx_plugin.hooks import staging

        staging.follow_plugin()
    if event.get("source") not in ("startup", "resume"):
        return _notices(event, [])
    from tfx_plugin.hooks import readiness

    lines = readiness.warnings(os.environ.get("CLAUDE_PROJECT_DIR") or str(event.get("cwd")))
    if _is_watched() and not stable_copy.record() and _should_announce("setup", until=time.time() + _FOR_GOOD):
        lines.append("triflux is ready. Type /tfx-setup to add its status line, and `tfx` to your own terminal.")
    return _notices(event, lines)


def on_stop(event: dict[str, Any]) -> dict[str, Any] | None:
    files.discard(paths.plan_mode_mark(event.get("session_id")) or "")
    return _notices(event, [])


def _is_watched() -> bool:
    """Nobody sees a message under `claude -p`, and most are given only once."""
    return os.environ.get("CLAUDE_CODE_ENTRYPOINT") != "sdk-cli"


def _notices(event: dict[str, Any], first: list[str]) -> dict[str, Any] | None:
    """Show notices to the user only, since giving the model context from Stop would cost another request."""
    session = event.get("session_id")
    windows = {"claude": claude_usage.record_windows(session), "codex": usage.windows("codex")}
    session_files.prune()
    if not _is_watched():
        return None
    lines = [*first, *prompts.unseen_run_notices(session), *_warnings(windows), *_settings_notice()]
    return {"systemMessage": "\n".join(lines)} if lines else None


def on_end(event: dict[str, Any]) -> None:
    files.discard(paths.plan_mode_mark(event.get("session_id")) or "")
    session_files.clear(event.get("session_id"))


def _warnings(windows: dict[str, list[Window]]) -> list[str]:
    threshold = as_number(hook_settings.table("hud").get("warn_percent", WARN_PERCENT))
    return [
        f"triflux: {lane} has used {int(window.percent)}% of its {window.name} allowance"
        + (f", which resets in {time_span(window.resets_at - time.time())}." if window.resets_at else ".")
        for lane, current in windows.items()
        for window in current
        if threshold and window.percent >= threshold and _should_announce(f"{lane}-{window.name}", until=window.ends_at)
    ]


def _settings_notice() -> list[str]:
    edited = hook_settings.unapplied_edit()
    if edited and _should_announce("settings", until=time.time() + 86400, about=edited):
        return [f"triflux: {hook_settings.UNAPPLIED}."]
    return []


def _should_announce(topic: str, *, until: float, about: object = None) -> bool:
    """Whether to show a notice now. The same notice is not shown again before `until`."""
    path = os.path.join(paths.cache_dir(), "said", topic)
    said = files.read_json(path)
    if said.get("about") == about and time.time() < (as_number(said.get("until")) or 0):
        return False
    return files.try_write_json(path, {"until": until, "about": about})
