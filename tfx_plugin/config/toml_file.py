"""One config.toml: parsed, folded to lower case where case means nothing, and held to its schema."""

import contextlib
import hashlib
import json
import tomllib
from pathlib import Path
from typing import Any, Literal

from tfx_plugin.config.text import read_text
from tfx_plugin.state import paths
from tfx_plugin.state.errors import Misuse

Scope = Literal["user", "project"]

_SCHEMA = Path(__file__).with_name("schema.json")
_CASELESS_VALUES = {"cli", "effort", "hide"}
_VERBATIM_TABLES = {"env"}


def load(path: Path, scope: Scope) -> dict[str, Any]:
    text = read_text(path)
    if text is None:
        return {}
    try:
        document = fold(tomllib.loads(text), path)
    except tomllib.TOMLDecodeError as error:
        raise Misuse(f"{path} is not valid TOML: {error}", fix="correct that line") from None
    # Importing jsonschema costs as much as the rest of a dispatch, so a text is validated only once.
    schema = _SCHEMA.read_text(encoding="utf-8")
    stamp = Path(paths.state_dir(), "valid", hashlib.sha256(f"{scope}{schema}{text}".encode()).hexdigest())
    if not stamp.exists():
        validate(document, scope, path)
        with contextlib.suppress(OSError):
            paths.private_state_dir("valid")
            stamp.touch()
    return document


def fold(table: dict[str, Any], path: Path) -> dict[str, Any]:
    folded: dict[str, Any] = {}
    for spelling, value in table.items():
        key = spelling.lower()
        if key in folded:
            raise Misuse(f"{path} sets '{key}' twice, in different letter case", fix="keep one of them")
        if isinstance(value, dict) and key not in _VERBATIM_TABLES:
            value = fold(value, path)
        folded[key] = _lower(value) if key in _CASELESS_VALUES else value
    return folded


def _lower(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _lower(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_lower(item) for item in value]
    return value.strip().lower() if isinstance(value, str) else value


def validate(document: object, kind: str, path: Path) -> None:
    """Hold a document to that definition of schema.json."""
    import jsonschema

    schema = {**json.loads(_SCHEMA.read_text(encoding="utf-8")), "$ref": f"#/$defs/{kind}"}
    error = jsonschema.exceptions.best_match(jsonschema.Draft202012Validator(schema).iter_errors(document))
    if error is None:
        return
    place = ".".join(map(str, error.absolute_path)) or "the top level"
    fix = "correct that value"
    if error.validator == "additionalProperties" and isinstance(error.schema, dict):
        fix = f"the keys allowed there are: {', '.join(error.schema['properties'])}"
    raise Misuse(f"{path}, at {place}: {error.message}", fix=fix)
