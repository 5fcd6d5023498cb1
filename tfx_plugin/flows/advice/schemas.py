"""The parts of the JSON schemas that advisers answer in."""

from collections.abc import Mapping

Schema = dict[str, object]

TEXT: Schema = {"type": "string"}
WORDS = TEXT | {"pattern": r"\S"}


def list_of(items: Schema, **keywords: object) -> Schema:
    return {"type": "array", "items": items, **keywords}


def record(properties: Mapping[str, Schema], *, only_required: str | None = None) -> Schema:
    required = [only_required] if only_required else list(properties)
    return {"type": "object", "required": required, "properties": properties}
