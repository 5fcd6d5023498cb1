"""JSON that people write, comments and all: reading it, and changing one member while all else stays as it is."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

_STRING_OR_COMMENT = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*"?)|//[^\r\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_PUNCTUATION = re.compile(r"[\s,:]*")


class _Member(NamedTuple):
    key: str
    start: int
    value: int
    end: int


def parse(text: str) -> dict[str, Any]:
    """Raises ValueError, with a message that repeats no value."""
    try:
        document = json.loads(without_comments(text), object_pairs_hook=_unique)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(document, dict):
        raise ValueError("it is not an object")
    return document


def put(text: str, keys: Sequence[str], value: object) -> str:
    """Replace a value, or add it with any parent that it lacks. Each parent that is there is an object."""
    bare = without_comments(text)
    start = bare.index("{")
    for depth, key in enumerate(keys, start=1):
        members, closing = _members(bare, start)
        if all(member.key != key for member in members):
            for inner in reversed(keys[depth:]):
                value = {inner: value}
            entry = f"{_line(text, depth)}{json.dumps(key)}: {_dumped(value, text, depth)}"
            # After any comment, which is about what it trails.
            at = len(text[:closing].rstrip())
            if members:
                end = members[-1].end
                return f"{text[:end]},{text[end:at]}{'' if _line(text, 0) else ' '}{entry}{text[at:]}"
            return text[:at] + entry + (_line(text, depth - 1) + text[closing:] if at == start + 1 else text[at:])
        _, _, start, end = _find(members, key)
    return text[:start] + _dumped(value, text, len(keys)) + text[end:]


def drop(text: str, keys: Sequence[str]) -> str:
    """Remove a member that is there. Comments around it stay."""
    bare = without_comments(text)
    opening = bare.index("{")
    for parent in keys[:-1]:
        opening = _find(_members(bare, opening)[0], parent).value
    members, closing = _members(bare, opening)
    member = _find(members, keys[-1])
    before, after = text[: member.start], text[member.end :]
    if member != members[-1]:
        comma = bare.index(",", member.end)
        return before + text[member.end : comma] + text[comma + 1 :].lstrip()
    if len(members) > 1:
        comma = bare.index(",", members[-2].end)
        before = before[:comma] + before[comma + 1 :]
    elif not (text[opening + 1 : member.start] + text[member.end : closing]).strip():
        return text[: opening + 1] + text[closing:]
    # A // comment needs a line break after it.
    is_in_comment = without_comments(f"{before.rstrip()}}}").endswith(" ")
    return (before if is_in_comment and not re.match(r"[ \t]*\r?\n", after) else before.rstrip()) + after


def without_comments(text: str) -> str:
    """The text with each comment blanked, so that positions stay the same."""
    return _STRING_OR_COMMENT.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)


def _members(bare: str, opening: int) -> tuple[list[_Member], int]:
    """The members of the object that opens here, and where it closes."""

    def skip(at: int) -> int:
        found = _PUNCTUATION.match(bare, at)
        return found.end() if found else at

    decoder, members, end = json.JSONDecoder(), [], opening + 1
    while bare[start := skip(end)] != "}":
        key, end = decoder.raw_decode(bare, start)
        _, end = decoder.raw_decode(bare, value := skip(end))
        members.append(_Member(key, start, value, end))
    return members, start


def _find(members: list[_Member], key: str) -> _Member:
    """Of two members with one key, readers take the last."""
    return next(member for member in reversed(members) if member.key == key)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f'"{key}" is there twice')
        members[key] = value
    return members


def _indent(text: str) -> str | None:
    """One step of the text's indentation; None if it has members and is all on one line."""
    if found := re.search(r'\n([ \t]*)"', text):
        return found[1]
    return None if '"' in text and "\n" not in text.strip() else "  "


def _line(text: str, depth: int) -> str:
    step = _indent(text)
    return "" if step is None else ("\r\n" if "\r\n" in text else "\n") + step * depth


def _dumped(value: object, text: str, depth: int) -> str:
    return json.dumps(value, indent=_indent(text), ensure_ascii=False).replace("\n", _line(text, depth))
