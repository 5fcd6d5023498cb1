"""Small files of our own, written so that a reader never sees half of one."""

from __future__ import annotations

import json
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def write_json(path: str, value: object) -> None:
    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
    sibling = f"{path}.{os.urandom(4).hex()}.tmp"
    with open(sibling, "w", encoding="utf-8") as file:
        json.dump(value, file)
    os.replace(sibling, path)


def read_json(path: str) -> dict[str, Any]:
    """The object in a file; empty when the file is missing or damaged."""
    try:
        with open(path, "rb") as file:
            value = json.load(file)
    except (OSError, ValueError):
        return {}
    return value if isinstance(value, dict) else {}
