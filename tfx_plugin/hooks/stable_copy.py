"""The copy of triflux that settings and launchers point at, since a plugin's own path changes with its version."""

from __future__ import annotations

import os

from tfx_plugin import __version__
from tfx_plugin.state import files, paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

RECORD = "origin.json"


def folder() -> str:
    return os.path.join(paths.data_dir(), "plugin")


def record() -> dict[str, Any]:
    """The copy's `version`, and the `kind` and `path` of what it was made from. Empty if missing or damaged."""
    made = files.read_json(os.path.join(folder(), RECORD))
    return made if all(isinstance(made.get(key), str) for key in ("version", "kind", "path", "python")) else {}


def is_older() -> bool:
    """Whether there is a copy, of an earlier version than this code."""
    made = record()
    return bool(made) and _numbers(made["version"]) < _numbers(__version__)


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".") if part.isdecimal()]
