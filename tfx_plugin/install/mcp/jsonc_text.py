"""Adding and removing one member of a JSON text that may have comments, with every other byte kept."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

_STRING_OR_COMMENT = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*"?)|//[^\r\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_PUNCTUATION = re.compile(r"[\s,:]*")


class _Member(NamedTuple):
    key: str
    start: int
    value_start: int
    end: int


def parse(text: str) -> dict[str, Any]:
    """Raises ValueError, with a message that repeats no value."""
    try:
        document = json.loads(_without_comments(text), object_pairs_hook=_unique)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(document, dict):
        raise ValueError("it is not an object")
    return document


def put(text: str, keys: Sequence[str], value: object) -> str:
    """Add a member, and any parent that it lacks. It goes first, where no comment of another's trails it."""
    bare = _without_comments(text)
    brace = bare.index("{")
    depth = 1
    while parent := next((member for member in _members(bare, brace) if member.key == keys[depth - 1]), None):
        brace, depth = parent.value_start, depth + 1
    for key in reversed(keys[depth:]):
        value = {key: value}
    indent = found[1] if (found := re.search(r'\n([ \t]+)"', bare)) else "  "
    newline = "\r\n" if "\r\n" in text else "\n"
    margin = newline + indent * depth
    member = f"{json.dumps(keys[depth - 1])}: {json.dumps(value, indent=indent, ensure_ascii=False)}"
    closing = newline + indent * (depth - 1) if text[brace + 1] == "}" else ""
    ending = "," if any(_members(bare, brace)) else closing
    return text[: brace + 1] + margin + member.replace("\n", margin) + ending + text[brace + 1 :]


def drop(text: str, keys: Sequence[str]) -> str:
    bare = _without_comments(text)
    brace = bare.index("{")
    for key in keys[:-1]:
        brace = next(member.value_start for member in _members(bare, brace) if member.key == key)
    members = list(_members(bare, brace))
    member = next(member for member in members if member.key == keys[-1])
    start = len(text[: member.start].rstrip())
    if text[start - 1] != bare[start - 1]:  # A // comment needs the line break after it.
        start = member.start
    before, after = text[:start], text[member.end :]
    if member != members[-1]:
        return before + _without(after, bare.index(",", member.end) - member.end)
    if len(members) > 1:
        return _without(before, bare.index(",", members[-2].end)) + after
    return before + (after.lstrip() if start == brace + 1 and after.lstrip().startswith("}") else after)


def _without(text: str, index: int) -> str:
    return text[:index] + text[index + 1 :]


def _without_comments(text: str) -> str:
    """The text with each comment blanked, so that positions stay the same."""
    return _STRING_OR_COMMENT.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)


def _members(bare: str, brace: int) -> Iterator[_Member]:
    def skip(index: int) -> int:
        found = _PUNCTUATION.match(bare, index)
        return found.end() if found else index

    decoder, end = json.JSONDecoder(), brace + 1
    while bare[start := skip(end)] != "}":
        key, end = decoder.raw_decode(bare, start)
        _, end = decoder.raw_decode(bare, value_start := skip(end))
        yield _Member(key, start, value_start, end)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f'"{key}" is there twice')
        members[key] = value
    return members
