"""Records to JSON and back. A field that an older release did not write takes its default."""

import dataclasses
import json
import typing
from typing import Any, TypeVar

T = TypeVar("T")


def encode(record: object) -> str:
    return json.dumps(record, default=vars)


def fields_of(value: Any) -> dict[str, Any]:
    """A result's public JSON fields: its own, unless it has an `as_json`."""
    return value if isinstance(value, dict) else getattr(value, "as_json", None) or vars(value)


def decode(kind: type[T], text: str) -> T:
    return build(kind, json.loads(text))


def build(kind: type[T], value: object) -> T:
    return typing.cast(T, _build(kind, value))


def _build(kind: Any, value: Any) -> Any:
    if isinstance(value, list):
        return [_build(typing.get_args(kind)[0], item) for item in value]
    if not isinstance(value, dict):
        return value
    record = next(option for option in (kind, *typing.get_args(kind)) if dataclasses.is_dataclass(option))
    fields = (field for field in dataclasses.fields(record) if field.name in value)
    return typing.cast(type, record)(**{field.name: _build(field.type, value[field.name]) for field in fields})
