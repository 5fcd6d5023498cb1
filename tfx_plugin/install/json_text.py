"""Changing one value in JSON text, and leaving every other character as it is."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

_SPACE = re.compile(r"[ \t\r\n]*")


@dataclass(frozen=True)
class _Member:
    key: str
    start: int
    value: int
    end: int


def with_value(text: str, keys: Sequence[str], value: object) -> str:
    """`text` is a valid object, and so is whatever it holds on the way to the last key."""
    opening = _skip(text, 0)
    for depth, key in enumerate(keys, start=1):
        members, closing = _members(text, opening)
        # Of two members with one key, readers take the last.
        member = next((member for member in reversed(members) if member.key == key), None)
        if member is None:
            for inner in reversed(keys[depth:]):
                value = {inner: value}
            entry = f"{json.dumps(key)}: {_dumped(value, text, depth)}"
            if members:
                end = members[-1].end
                return f"{text[:end]},{_line(text, depth) or ' '}{entry}{text[end:]}"
            return f"{text[: opening + 1]}{_line(text, depth)}{entry}{_line(text, depth - 1)}{text[closing:]}"
        opening, end = member.value, member.end
    return f"{text[:opening]}{_dumped(value, text, len(keys))}{text[end:]}"


def without(text: str, keys: Sequence[str]) -> str:
    """`text` has a value at `keys`."""
    value = _skip(text, 0)
    for key in keys:
        opening = value
        members, closing = _members(text, opening)
        index = max(index for index, member in enumerate(members) if member.key == key)
        value = members[index].value
    if len(members) == 1:
        return text[: opening + 1] + text[closing:]
    if index == 0:
        return text[: members[0].start] + text[members[1].start :]
    return text[: members[index - 1].end] + text[members[index].end :]


def _members(text: str, opening: int) -> tuple[list[_Member], int]:
    """The members of the object that opens here, and where it closes."""
    decoder, members = json.JSONDecoder(), []
    at = _skip(text, opening + 1)
    while text[at] != "}":
        start = _skip(text, at + 1) if text[at] == "," else at
        key, after_key = decoder.raw_decode(text, start)
        value = _skip(text, _skip(text, after_key) + 1)
        _, end = decoder.raw_decode(text, value)
        members.append(_Member(key, start, value, end))
        at = _skip(text, end)
    return members, at


def _skip(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def _layout(text: str) -> tuple[str, str]:
    """The text's line break and one step of its indentation; both empty if its members share a line."""
    if found := re.search(r'(\r?\n)([ \t]*)"', text):
        return found[1], found[2]
    return ("", "") if '"' in text else ("\r\n" if "\r\n" in text else "\n", "  ")


def _line(text: str, depth: int) -> str:
    newline, step = _layout(text)
    return newline + step * depth


def _dumped(value: object, text: str, depth: int) -> str:
    newline, step = _layout(text)
    return json.dumps(value, indent=step if newline else None, ensure_ascii=False).replace("\n", _line(text, depth))
