"""Where triflux keeps things. Plain strings, because importing pathlib would slow every hook."""

from __future__ import annotations

import os

from tfx_plugin.state import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

_distrusted: set[str] = set()

PROTECTED = (".git", ".claude", ".codex", ".gemini", ".agents", ".triflux")
"""Folders of a project that no worker or check may write, since programs with the user's rights act on them."""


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
    return env.get("CLAUDE_CONFIG_DIR") or os.path.join(home_dir(env), ".claude")


def claude_json(env: Mapping[str, str] = os.environ) -> str:
    """Where that Claude Code keeps its MCP servers and what it knows of projects."""
    return os.path.join(env.get("CLAUDE_CONFIG_DIR") or home_dir(env), ".claude.json")


def claude_plugins_dir() -> str:
    return os.environ.get("CLAUDE_CODE_PLUGIN_CACHE_DIR") or os.path.join(claude_dir(), "plugins")


def home_dir(env: Mapping[str, str]) -> str:
    """For a CLI that is started with `env`. On Windows they go by USERPROFILE, whatever a shell has put in HOME."""
    return (not system.IS_WINDOWS and env.get("HOME")) or os.path.expanduser("~")


def codex_dir(env: Mapping[str, str]) -> str:
    """For a Codex that is started with `env`."""
    return env.get("CODEX_HOME") or os.path.join(home_dir(env), ".codex")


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


def run_log(run_id: str) -> str:
    return os.path.join(run_dir(run_id), "log")


def plan_mode_mark(session: object) -> str | None:
    """It exists while that Claude Code session calls `tfx` in plan mode."""
    return of_session(session, os.path.join(cache_dir(), "planning"))


def of_session(session: object, folder: str) -> str | None:
    """A session's place in `folder`. None for an id that is missing, or no plain file name."""
    if isinstance(session, str) and len(session) <= 128 and session.replace("-", "").replace("_", "").isalnum():
        return os.path.join(folder, session) if session.isascii() else None
    return None


def key_of(place: str | os.PathLike[str]) -> str:
    """A short name for what is kept about a folder. Stored state is found by it, so it never changes."""
    import hashlib

    return hashlib.sha256(os.fsencode(place)).hexdigest()[:16]


def private_state_dir(*parts: str) -> str:
    """Create a folder under the state folder, which holds source code and so is its owner's alone."""
    os.makedirs(state_dir(), mode=0o700, exist_ok=True)
    path = os.path.join(state_dir(), *parts)
    os.makedirs(path, mode=0o700, exist_ok=True)
    return path


def hook_settings_copy() -> str:
    return os.path.join(state_dir(), "hook-settings.json")


def distrust(tree: str) -> None:
    """Workers write in this tree, so from now on this process starts no program that PATH finds there."""
    _distrusted.add(tree)


def split_search_path(near: str | None = None) -> tuple[list[str], list[str]]:
    """The folders of PATH that no worker can write, and the others, such as an activated .venv/bin.

    Workers write in the project of the working folder, in that of `near`, and in any that is distrusted.
    """
    try:
        here = [os.getcwd()]
    except OSError:
        here = []
    projects = filter(None, map(_project_of, {*here, *_distrusted, *filter(None, [near])}))
    trees = tuple(os.path.normcase(os.path.join(project, "")) for project in projects)

    def is_safe(folder: str) -> bool:
        places = (
            os.path.normcase(os.path.join(resolve(folder), "")) for resolve in (os.path.abspath, os.path.realpath)
        )
        return os.path.isabs(folder) and not any(place.startswith(trees) for place in places)

    verdicts = {folder: is_safe(folder) for folder in os.get_exec_path()}
    return [folder for folder in verdicts if verdicts[folder]], [folder for folder in verdicts if not verdicts[folder]]


def _project_of(folder: str) -> str | None:
    """The top of its repository, or else the folder. The home folder and those above it are no project."""
    home = os.path.join(os.path.realpath(os.path.expanduser("~")), "")
    top = start = os.path.realpath(folder)
    while not home.startswith(os.path.join(top, "")) and top != os.path.dirname(top):
        if os.path.lexists(os.path.join(top, ".git")):
            return top
        top = os.path.dirname(top)
    return None if top == start else start


def find_program(name: str, safe_folders: list[str] | None = None) -> str | None:
    """The program of that name on PATH, leaving out any that a worker could have put there."""
    endings: tuple[str, ...] = ("",)
    if system.IS_WINDOWS and not name.lower().endswith((".exe", ".cmd", ".bat")):
        endings = (".exe", ".cmd", ".bat")
    for folder in split_search_path()[0] if safe_folders is None else safe_folders:
        for path in (os.path.join(folder, name + ending) for ending in endings):
            # A Store app such as wt.exe is a link that cannot be followed.
            if os.path.lexists(path) if system.IS_WINDOWS else os.path.isfile(path) and os.access(path, os.X_OK):
                return os.path.abspath(path)
    return None
