"""Finding what takes the place of a model that Codex's catalog no longer has."""

import json
import os
import re
import time
from collections.abc import Mapping
from typing import Any

from tfx_plugin.state import files, programs
from tfx_plugin.state.errors import Misuse

_KEPT_SECONDS = 86400
_KEYS = ("slug", "priority", "visibility", "supported_reasoning_levels")


def bundled(binary: str, env: Mapping[str, str], cache: str) -> Any:
    """The entries of `codex debug models`, which is asked once a day and after an update."""
    try:
        key = [os.stat(binary).st_ctime_ns, int(time.time() // _KEPT_SECONDS)]
        if (known := files.read_json(cache)).get("key") == key:
            return known["models"]
        listed = json.loads(programs.run([binary, "debug", "models"], env=env, cwd="/", seconds=30).stdout)["models"]
        entries = [{name: entry[name] for name in _KEYS} for entry in listed]
    except (Misuse, OSError, programs.CommandFailed, ValueError, KeyError, TypeError):
        return []
    files.try_write_json(cache, {"key": key, "models": entries})
    return entries


def successor(model: str, effort: str | None, entries: Any) -> tuple[str, str | None]:
    """`model` if it is listed, or the newest of its family, or Codex's default; with an effort that it has."""
    try:
        if any(entry["slug"] == model for entry in entries):
            return model, effort
        ranked = sorted(entries, key=lambda entry: entry["priority"])
        listed = {entry["slug"]: entry for entry in ranked if entry["visibility"] == "list"}
        chosen = newer(model, list(listed)) or next(iter(listed))
        efforts = [level["effort"] for level in listed[chosen]["supported_reasoning_levels"]]
    except (KeyError, TypeError, StopIteration):
        return model, effort
    return chosen, effort if effort in efforts else None


def newer(slug: str, listed: list[str]) -> str | None:
    """The first listed model of the same family, such as gpt-6.2-sol for gpt-6.1-sol, unless that is `slug`."""
    first = next((other for other in listed if _family(other) == _family(slug)), slug)
    return None if first == slug else first


def _family(slug: str) -> str:
    return re.sub(r"[\d.]+", "", slug)
