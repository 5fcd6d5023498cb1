"""The copy of config.toml's [effort] and [hud] that `tfx` leaves for hooks, which cannot parse TOML."""

from __future__ import annotations

import os
import re

from tfx_plugin.state import files, paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

TABLES = ("effort", "hud")
UNAPPLIED = "config.toml has changed: `tfx hud` applies it"
_MAX_BYTES = 1_000_000


def leave(config: dict[str, Any], changed: float) -> None:
    """`changed` is the file's time from before it was read, so that an edit in between shows as unapplied."""
    copy = {"changed": changed, **{name: config[name] for name in TABLES if name in config}}
    if not (changed or config):
        files.discard(_path())
    elif copy != files.read_json(_path()):
        try:
            paths.private_state_dir()
            files.write_json(_path(), copy)
        except OSError:
            pass


def table(name: str) -> dict[str, Any]:
    found = files.read_json(_path()).get(name)
    return found if isinstance(found, dict) and os.path.exists(paths.user_config()) else {}


def unapplied_edit() -> float | None:
    """The time of an edit that may concern hooks, and that no `tfx` command has read yet."""
    changed = files.modified(paths.user_config())
    if not changed or (copy := files.read_json(_path())).get("changed") == changed:
        return None
    return changed if any(name in copy for name in TABLES) or _names_a_table() else None


def _names_a_table() -> bool:
    try:
        with open(paths.user_config(), "rb") as file:
            text = file.read(_MAX_BYTES).lower()
    except OSError:
        return False
    return bool(re.search(rb"(effort|hud)\s*(]|\.|=\s*{)", text))


def _path() -> str:
    return os.path.join(paths.state_dir(), "hook-settings.json")
