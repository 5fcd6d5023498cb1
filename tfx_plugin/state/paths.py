"""Where triflux keeps things. Plain strings, because importing pathlib would slow every hook."""

from __future__ import annotations

import os


def _folder(variable: str, *default: str) -> str:
    # The XDG specification tells programs to ignore a relative path.
    value = os.environ.get(variable, "")
    return value if os.path.isabs(value) else os.path.join(os.path.expanduser("~"), *default)


def claude_dir() -> str:
    return _folder("CLAUDE_CONFIG_DIR", ".claude")


def config_dir() -> str:
    return os.path.join(_folder("XDG_CONFIG_HOME", ".config"), "triflux")


def state_dir() -> str:
    return os.path.join(_folder("XDG_STATE_HOME", ".local", "state"), "triflux")


def data_dir() -> str:
    """bin/tfx keeps its environments here too."""
    return os.path.join(_folder("XDG_DATA_HOME", ".local", "share"), "triflux")


def cache_dir() -> str:
    """Shared with the mod, and safe to delete."""
    return os.path.join(claude_dir(), "cache", "triflux")


def hook_errors_log() -> str:
    return os.path.join(state_dir(), "hook-errors.log")


def own_status_line() -> str:
    """Where setup keeps `{"command": …}`, if the user's own status line is to be shown with the HUD."""
    return os.path.join(state_dir(), "own-status-line.json")


def user_config() -> str:
    return os.path.join(config_dir(), "config.toml")


def run_dir(run_id: str) -> str:
    return os.path.join(state_dir(), "runs", run_id)


def private_state_dir(*parts: str) -> str:
    """Create a folder under the state folder, which holds source code and so is its owner's alone."""
    os.makedirs(state_dir(), mode=0o700, exist_ok=True)
    path = os.path.join(state_dir(), *parts)
    os.makedirs(path, mode=0o700, exist_ok=True)
    return path
