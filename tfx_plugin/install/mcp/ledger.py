"""Which entries in the CLIs' settings are triflux's own: those that still read as it wrote them."""

import hashlib
import json
import os
from pathlib import Path

from tfx_plugin.install.mcp.dialects import KEYS
from tfx_plugin.state import paths
from tfx_plugin.state.files import read_json, write_json


def fingerprint(entry: object) -> str:
    """A hash, since an entry that the user has changed may hold a secret."""
    reach = {key: value for key, value in entry.items() if key in KEYS and value} if isinstance(entry, dict) else None
    return hashlib.sha256(json.dumps(reach, sort_keys=True, default=str).encode()).hexdigest()


def claims(settings_file: Path) -> dict[str, list[str]]:
    """For each name in that file, the fingerprints that triflux may have written."""
    return dict(read_json(_path()).get(str(settings_file), {}))


def claim(settings_file: Path, name: str, *entries: object) -> None:
    """Own exactly these spellings of one name; with none, give the name up."""
    names = claims(settings_file) | {name: [fingerprint(entry) for entry in entries if entry]}
    files = read_json(_path()) | {str(settings_file): {key: prints for key, prints in names.items() if prints}}
    write_json(_path(), files | {"version": 1})


def _path() -> str:
    return os.path.join(paths.state_dir(), "mcp-managed.json")
