"""Splitting what a user typed after a slash command into flags and a task, which stays as it was typed.

Flags count before and after the task, never inside it, so no word of a pasted text can widen access.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from tfx_plugin.state.errors import Misuse

_FLAG = re.compile(r"\s*(--?[a-z][\w-]*)(?=[=\s]|\Z)")
_VALUE = re.compile(r"""(?:=|[ \t]+)(?:"((?:[^"\\]|\\.)*+)"|'([^']*+)'|“([^”]*+)”|([^\s"'“]\S*+))(?=\s|\Z)""")
_CLOSING_QUOTE = {'"': '"', "'": "'", "“": "”"}


@dataclass(frozen=True)
class Typed:
    task: str
    flags: list[str]
    """As command-line words. Unknown ones are here too where they cannot be part of the task."""
    left_as_text: list[str]


def split(typed: str, takes_value: Mapping[str, bool]) -> Typed:
    """`takes_value` has the known flags."""
    # The Node triflux's way to ask for three subtasks on Codex.
    typed = re.sub(r"\A\s*(\d+):(codex|claude|gemini|antigravity)\s", r"--parallel \1 --cli \2 ", typed)
    leading, start = _flags(typed, 0, takes_value, unknown=True)
    rest = typed[start:].strip()
    if rest.startswith("-- "):
        return Typed(rest[3:], leading, [])
    if rest and (quote := _CLOSING_QUOTE.get(rest[0])):
        found = _flags_to_the_end(rest, rf"(?<!\\){quote}(?=\s|\Z)", 1, takes_value, unknown=True)
        if found and not _is_two_quotations(rest[: found[0]]):
            end, trailing = found
            task = rest[1 : end - 1]
            return Typed(task.replace('\\"', '"') if quote == '"' else task, leading + trailing, [])
        if not found and (stray := re.search(rf"{quote}\s+(--[\w-]+ .*)", rest)):
            raise Misuse(
                f"cannot read the flags after the task: {stray[1][:80]}", fix="put a value of several words in quotes"
            )
    # The last line of a pasted text is part of that text, whatever it ends with.
    boundary = r"\n(?=--)" if "\n" in rest else r"\s(?=--)"
    end, trailing = _flags_to_the_end(rest, boundary, 0, takes_value, unknown=False) or (len(rest), [])
    task = rest[:end].rstrip()
    inside = dict.fromkeys(word for word in re.findall(r"(?<!\S)--[\w-]+", task) if word in takes_value)
    # Dropping these in silence could send the work to another vendor, or with more access, than was meant.
    if "\n" not in task and (guard := re.search(r"(?<!\S)--(?:cli|access)[ =]\w+", task)):
        fix = "put the task in quotes and its flags after it, with any value of several words in quotes too"
        raise Misuse(f"cannot tell whether {guard[0]} is a flag or part of the task", fix=fix)
    return Typed(task, leading + trailing, list(inside))


def _is_two_quotations(text: str) -> bool:
    """As in `"foo" should be "bar"`, whose first quote closes early, unlike that of `"say "hi" twice"`."""
    inner = text.find(_CLOSING_QUOTE[text[0]], 1, -1)
    return inner > 0 and text[inner + 1].isspace() and text[inner - 1] not in " \\"


def _flags_to_the_end(
    text: str, boundary: str, start: int, takes_value: Mapping[str, bool], *, unknown: bool
) -> tuple[int, list[str]] | None:
    """The first boundary that only flags follow, and those flags."""
    while found := re.compile(boundary).search(text, start):
        words, start = _flags(text, found.end(), takes_value, unknown=unknown)
        if start == len(text):
            return found.end(), words
    return None


def _flags(text: str, position: int, takes_value: Mapping[str, bool], *, unknown: bool) -> tuple[list[str], int]:
    words = []
    while (flag := _FLAG.match(text, position)) and (unknown or flag[1] in takes_value):
        value = _VALUE.match(text, flag.end()) if takes_value.get(flag[1], True) else None
        if value is None and takes_value.get(flag[1]) and not unknown:
            break
        if value is None:
            words.append(flag[1])
        else:
            given = value[value.lastindex or 0]
            words.append(f"{flag[1]}=" + (given.replace('\\"', '"') if value.lastindex == 1 else given))
        position = (value or flag).end()
    return words, position
