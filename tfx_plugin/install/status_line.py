"""The HUD as Claude Code's status line, and the user's own line that may be there first."""

import json
import os
import shlex
import sys
from pathlib import Path
from typing import Any, Literal

from tfx_plugin.hooks import stable_copy
from tfx_plugin.install import claude_settings, tools
from tfx_plugin.install.changes import Plan, SetupRecord
from tfx_plugin.install.user_files import shown
from tfx_plugin.state import files, paths

Choice = Literal["keep", "both", "replace"]
KEYS = ("statusLine",)
_REFRESH_SECONDS = 5
_SYSTEM_PYTHON = "/usr/bin/python3"


def plan_for(plan: Plan, record: SetupRecord, choice: Choice | None) -> None:
    """Plan the status line. Without a `choice`, the user's earlier choice still applies."""
    current = claude_settings.get(KEYS)
    ours = is_ours(current)
    theirs = (record.setting(KEYS) or {}).get("before") if ours else current
    where = shown(claude_settings.path())
    if theirs and not ours and choice in (None, "keep"):
        if not choice:
            plan.notices.append("your status line is kept; `tfx setup --status-line both` shows the HUD with it")
        return
    if theirs and choice == "keep":
        plan.add("HUD", f"put your own status line back in {where}", lambda: claude_settings.put(KEYS, theirs))
    elif not ours:
        plan.add("HUD", f"set statusLine in {where}", lambda: record.change_setting(KEYS, _setting()))
    elif _python_is_missing(current):
        plan.add("HUD", "point statusLine at a Python that exists", lambda: _update_python(record, current))
    if choice or not ours:
        _plan_own_line(plan, record, _command(theirs) if choice == "both" else "")


def is_ours(setting: object) -> bool:
    """Whether it starts the HUD, with whatever Python, and does nothing else."""
    return _words(setting)[1:] == _arguments()


def calls_the_hud(setting: object) -> bool:
    return _script() in _command(setting)


def _words(setting: object) -> list[str]:
    try:
        return shlex.split(_command(setting))
    except ValueError:
        return []


def _python_is_missing(setting: object) -> bool:
    python = _words(setting)[0]
    return os.path.isabs(python) and not os.access(python, os.X_OK)


def _update_python(record: SetupRecord, current: dict[str, Any]) -> None:
    record.claim(KEYS)
    record.change_setting(KEYS, current | {"command": _setting()["command"]})


def _plan_own_line(plan: Plan, record: SetupRecord, command: str) -> None:
    path = Path(paths.own_status_line())
    if files.read_json(str(path)).get("command", "") == command:
        return
    if command:
        content = json.dumps({"command": command})
        plan.add("HUD", "show your own status line with the HUD", lambda: record.place(path, content))
    else:
        plan.add("HUD", "stop showing another status line with the HUD", path.unlink)


def _command(setting: object) -> str:
    return str(setting.get("command", "")) if isinstance(setting, dict) else ""


def _setting() -> dict[str, Any]:
    command = shlex.join([_python(), *_arguments()])
    return {"type": "command", "command": command, "refreshInterval": _REFRESH_SECONDS}


def _arguments() -> list[str]:
    return ["-I", "-S", _script()]


def _script() -> str:
    return os.path.join(stable_copy.folder(), "hooks", "hud.py")


def _python() -> str:
    """The Python for the HUD. The one on PATH may be a version manager's slow shim, and so is the system's on macOS."""
    if sys.platform == "linux" and tools.is_at_least(_SYSTEM_PYTHON, 3, 9):
        return _SYSTEM_PYTHON
    return os.path.realpath(sys.executable)
