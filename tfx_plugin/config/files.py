"""Reading the files that people write: as text, or as a config.toml that is checked against its schema."""

import contextlib
import hashlib
import json
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from tfx_plugin.state import paths
from tfx_plugin.state.errors import Misuse

MAX_BYTES = 1_000_000

_SCHEMA = Path(__file__).with_name("schema.json")
_CASELESS_VALUES = {"cli", "effort", "hide"}
_VERBATIM_TABLES = {"env"}

_KINDS = {"string": "text", "number": "a number", "boolean": "`true`, `false`", "array": "a list of texts"}


def decode_text(data: bytes, source: str) -> str:
    """Text from at most MAX_BYTES + 1 bytes, the last of which proves that there were too many."""
    if len(data) > MAX_BYTES:
        raise Misuse(f"{source} is over 1 MB", fix="shorten it; a worker can read long material from a file")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Misuse(f"{source} is not UTF-8 text (byte {error.start})", fix="save it as UTF-8") from None


def read_text(path: Path) -> str | None:
    """The file's text, or None where there is no such file."""
    try:
        with path.open("rb") as file:
            return decode_text(file.read(MAX_BYTES + 1), str(path))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise Misuse(f"cannot read {path}: {error.strerror}", fix="make it a readable file") from None


Scope = Literal["user", "project"]


def parse_newer_toml(text: str) -> dict[str, Any]:
    """Parse TOML 1.1, which Codex reads and tomllib does not before Python 3.15. Raises ValueError."""
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        import tomlkit

        try:
            return tomlkit.parse(text).unwrap()
        except (tomlkit.exceptions.TOMLKitError, RecursionError):
            raise error from None


def load_toml(path: Path, scope: Scope) -> dict[str, Any]:
    text = read_text(path)
    if text is None:
        return {}
    try:
        document = fold_case(tomllib.loads(text), path)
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


def fold_case(table: dict[str, Any], path: Path) -> dict[str, Any]:
    folded: dict[str, Any] = {}
    for spelling, value in table.items():
        key = spelling.lower()
        if key in folded:
            raise Misuse(f"{path} sets '{key}' twice, in different letter case", fix="keep one of them")
        if isinstance(value, dict) and key not in _VERBATIM_TABLES:
            value = fold_case(value, path)
        folded[key] = _lower(value) if key in _CASELESS_VALUES else value
    return folded


def _lower(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _lower(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_lower(item) for item in value]
    return value.strip().lower() if isinstance(value, str) else value


def validate(document: object, kind: str, path: Path) -> None:
    """Validate a document against the definition named `kind` in schema.json."""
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


def schema_keys(scope: Scope) -> dict[str, str]:
    """What each dotted key takes. NAME stands for a name that the user chooses."""
    definitions = json.loads(_SCHEMA.read_text(encoding="utf-8"))["$defs"]

    def walk(node: dict[str, Any], *path: str) -> Iterator[tuple[str, str]]:
        if "$ref" in node:
            node = definitions[node["$ref"].rpartition("/")[2]]
        if node.get("type") != "object":
            yield ".".join(path), _takes(node)
        if named := node.get("additionalProperties"):
            yield from walk(named, *path, "NAME")
        for key, child in node.get("properties", {}).items():
            yield from walk(child, *path, key)

    return dict(walk(definitions[scope]))


def _takes(node: dict[str, Any]) -> str:
    if "type" not in node:
        return ", ".join(f"`{choice}`" for choice in node.get("enum") or [node["const"]])
    bounds = (f" {word} {node[bound]}" for word, bound in (("from", "minimum"), ("to", "maximum")) if bound in node)
    return _KINDS[node["type"]] + "".join(bounds)


def require_sendable(task: str, *material: str) -> None:
    if not task.strip():
        raise Misuse("the task is empty", fix="say what you want after the command, in quotes")
    if sum(utf8_size(text, "the task") for text in (task, *material)) > MAX_BYTES:
        raise Misuse(
            "the task, its context and its skill are over 1 MB", fix="put long material in a file, and name it"
        )


def utf8_size(text: str, what: str) -> int:
    try:
        return len(text.encode())
    except UnicodeEncodeError:
        raise Misuse(f"{what} is not UTF-8 text", fix="pass it as UTF-8") from None
