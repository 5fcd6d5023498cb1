"""Where triflux keeps things. Plain strings, because importing pathlib would slow every hook."""

from __future__ import annotations

import os

from tfx_plugin.state import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping


def _folder(variable: str, *default: str) -> str:
    # The XDG specification tells programs to ignore a relative path.
    value = os.environ.get(variable, "")
    return value if os.path.isabs(value) else os.path.join(os.path.expanduser("~"), *default)


def _ours(variable: str, *default: str, windows: tuple[str, ...]) -> str:
    """`windows` is a variable, and the path below its folder. No XDG variable counts there: shells would differ."""
    if system.IS_WINDOWS:
        base, *below = windows
        return os.path.join(_folder(base, "AppData", "Roaming" if base == "APPDATA" else "Local"), *below)
    return os.path.join(_folder(variable, *default), "triflux")


def claude_dir(env: Mapping[str, str] = os.environ) -> str:
    """The settings folder of a Claude Code that is started with `env`."""
    return env.get("CLAUDE_CONFIG_DIR") or os.path.join(_home(env), ".claude")


def claude_json(env: Mapping[str, str] = os.environ) -> str:
    """Where that Claude Code keeps its MCP servers and what it knows of projects."""
    return os.path.join(env.get("CLAUDE_CONFIG_DIR") or _home(env), ".claude.json")


def claude_plugins_dir() -> str:
    return os.environ.get("CLAUDE_CODE_PLUGIN_CACHE_DIR") or os.path.join(claude_dir(), "plugins")


def _home(env: Mapping[str, str]) -> str:
    # On Windows the CLIs go by USERPROFILE, whatever a shell has put in HOME.
    return (not system.IS_WINDOWS and env.get("HOME")) or os.path.expanduser("~")


def codex_dir(env: Mapping[str, str]) -> str:
    """For a Codex that is started with `env`."""
    return env.get("CODEX_HOME") or os.path.join(_home(env), ".codex")


def config_dir() -> str:
    return _ours("XDG_CONFIG_HOME", ".config", windows=("APPDATA", "triflux"))


def state_dir() -> str:
    """hooks/gate.sh looks here too."""
    return _ours("XDG_STATE_HOME", ".local", "state", windows=("LOCALAPPDATA", "triflux", "state"))


def data_dir() -> str:
    """bin/tfx keeps its environments here too."""
    return _ours("XDG_DATA_HOME", ".local", "share", windows=("LOCALAPPDATA", "triflux", "data"))


def cache_dir() -> str:
    """Shared with the mod, and safe to delete."""
    return os.path.join(claude_dir(), "cache", "triflux")


def hook_errors_log() -> str:
    return os.path.join(state_dir(), "hook-errors.log")


def own_status_line() -> str:
    """Where setup keeps `{"command": …}`, if the user's own status line is to be shown with the HUD."""
    return os.path.join(state_dir(), "own-status-line.json")


def hub_lock() -> str:
    """Held while the hub runs."""
    return os.path.join(state_dir(), "hub", "hub.lock")


def fleet_server_lock() -> str:
    """Held while the server of `tfx fleet up` runs."""
    return os.path.join(state_dir(), "fleet", "server.lock")


def user_config() -> str:
    return os.path.join(config_dir(), "config.toml")


def run_dir(run_id: str) -> str:
    return os.path.join(state_dir(), "runs", run_id)


def of_session(session: object, folder: str) -> str | None:
    """A session's place in `folder`. None for an id that is missing, or no plain file name."""
    if isinstance(session, str) and len(session) <= 128 and session.replace("-", "").replace("_", "").isalnum():
        return os.path.join(folder, session) if session.isascii() else None
    return None


def private_state_dir(*parts: str) -> str:
    """Create a folder under the state folder, which holds source code and so is its owner's alone."""
    os.makedirs(state_dir(), mode=0o700, exist_ok=True)
    path = os.path.join(state_dir(), *parts)
    os.makedirs(path, mode=0o700, exist_ok=True)
    return path


def hook_settings_copy() -> str:
    return os.path.join(state_dir(), "hook-settings.json")
