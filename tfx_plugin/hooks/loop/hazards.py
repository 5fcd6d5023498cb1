"""Settings of Claude Code that can halt a loop while nobody is watching."""

from __future__ import annotations

import os

from tfx_plugin.state import files, paths


def warnings(project: str, permission_mode: object) -> list[str]:
    settings = {}
    for path in (
        os.path.join(os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~"), ".claude.json"),
        os.path.join(paths.claude_dir(), "settings.json"),
        os.path.join(project, ".claude", "settings.json"),
        os.path.join(project, ".claude", "settings.local.json"),
    ):
        settings.update(files.read_json(path))
    found = []
    if settings.get("autoCompactEnabled") is False or _is_set("DISABLE_AUTO_COMPACT") or _is_set("DISABLE_COMPACT"):
        found.append("Auto-compact is off, so a full context will halt the loop. Turn it on in /config.")
    if settings.get("askUserQuestionTimeout") in (None, "never"):
        found.append("askUserQuestionTimeout is not set, so one question can park the loop. Set it in /config.")
    if permission_mode in ("default", "plan", "acceptEdits"):
        found.append("In this permission mode, a command that you have not allowed waits for you.")
    return found


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "yes", "on")
