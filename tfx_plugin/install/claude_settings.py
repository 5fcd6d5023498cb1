"""Claude Code's settings.json, of which triflux edits only its own keys."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from tfx_plugin.config import json_text
from tfx_plugin.config.files import read_text
from tfx_plugin.install import user_files
from tfx_plugin.state import files, paths
from tfx_plugin.state.errors import Misuse

_OBJECTS = ("enabledPlugins", "extraKnownMarketplaces")
_FIX = "correct it, and run this again; triflux does not rewrite a file that it cannot read"


def path() -> Path:
    return Path(paths.claude_dir(), "settings.json")


def load(file: Path | None = None) -> dict[str, Any]:
    file = file or path()
    return _parse(_text(file), file)


def get(keys: Sequence[str]) -> Any:
    """The value at these keys, or None."""
    return files.field(load(), *keys)


def put(keys: Sequence[str], value: object) -> None:
    """None removes the key."""
    if get(keys) != value:
        text = _text(path())
        edited = json_text.drop(text, keys) if value is None else json_text.put(text, keys, value)
        _parse(edited, path())
        user_files.rewrite(path(), edited)


def _text(file: Path) -> str:
    text = read_text(file) or ""
    return text if text.strip() else "{}\n"


def _parse(text: str, file: Path) -> dict[str, Any]:
    try:
        settings = json.loads(text, parse_constant=_refuse)
    except (ValueError, RecursionError) as error:
        raise Misuse(f"{file} is not valid JSON: {error}", fix=_FIX) from None
    if not isinstance(settings, dict):
        raise Misuse(f"{file} does not hold a JSON object", fix=_FIX)
    for key in _OBJECTS:
        if not isinstance(settings.get(key, {}), dict):
            raise Misuse(f"{key} in {file} is not a JSON object", fix=_FIX)
    return settings


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON value")
