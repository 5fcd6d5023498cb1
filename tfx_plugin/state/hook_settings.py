"""The copy of config.toml's [effort], [hud] and [review_gate] that `tfx` leaves for hooks, which cannot parse TOML."""

from __future__ import annotations

import os

from tfx_plugin.state import files, paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

TABLES = ("effort", "hud", "review_gate")
UNAPPLIED = "config.toml has changed: `tfx hud` applies it"
_MAX_BYTES = 1_000_000


def table(name: str) -> dict[str, Any]:
    found = files.read_json(paths.hook_settings_copy()).get(name)
    return found if isinstance(found, dict) and os.path.exists(paths.user_config()) else {}


def unapplied_edit() -> float | None:
    """The time of an edit that may concern hooks, and that no `tfx` command has read yet."""
    changed = files.modified(paths.user_config())
    if not changed or (copy := files.read_json(paths.hook_settings_copy())).get("changed") == changed:
        return None
    return changed if any(name in copy for name in TABLES) or _names_a_table() else None


def _names_a_table() -> bool:
    import re

    try:
        with open(paths.user_config(), "rb") as file:
            text = file.read(_MAX_BYTES).lower()
    except OSError:
        return False
    return bool(re.search(rb"(effort|hud|review_gate)\s*(]|\.|=\s*{)", text))
