"""The keys of a config.toml as schema.json has them, for the page that lists them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfx_plugin.config.toml_file import Scope

_KINDS = {"string": "text", "number": "a number", "boolean": "`true`, `false`", "array": "a list of texts"}


def keys(scope: Scope) -> dict[str, str]:
    """What each dotted key takes. NAME stands for a name that the user chooses."""
    definitions = json.loads(Path(__file__).with_name("schema.json").read_text(encoding="utf-8"))["$defs"]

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
