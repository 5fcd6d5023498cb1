"""The anchor: a Markdown file that says what a loop is for, with optional settings between two `---` lines."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from tfx_plugin.state.errors import Misuse

DEFAULT_NAME = "ANCHOR.md"
# Claude Code passes on 10,000 characters from a hook, and the anchor must come back whole after a compaction.
MAX_CHARACTERS = 8000
_DEFAULTS = {"kind": "mission", "check": "", "rounds": "30", "hours": "72"}
_HEADER = re.compile(r"---+[ \t]*\n(.*?)^[ \t]*---+[ \t]*$", re.DOTALL | re.MULTILINE)
_MISPLACED_SETTING = re.compile(rf"^[ \t]*({'|'.join(_DEFAULTS)})[ \t]*:", re.IGNORECASE | re.MULTILINE)
_WRAPPED = re.compile(r"""(["'`])((?:(?!\1).)*)\1""")


class Anchor(NamedTuple):
    kind: str
    check: str
    rounds: int
    hours: float
    text: str

    @property
    def title(self) -> str:
        return self.text.partition("\n")[0].lstrip("# ")


def read(path: str) -> Anchor:
    if not os.path.isfile(path):
        raise Misuse(f"there is no anchor file at {path}", fix="name one, or write one with /tfx-loop define-mission")
    try:
        with open(path, encoding="utf-8-sig") as file:
            return parse(file.read(MAX_CHARACTERS + 1))
    except UnicodeDecodeError:
        raise Misuse(f"{path} is not UTF-8 text", fix="save it as UTF-8") from None


def parse(source: str) -> Anchor:
    if len(source) > MAX_CHARACTERS:
        raise Misuse(f"the anchor is over {MAX_CHARACTERS:,} characters", fix="move detail to files that it names")
    if "\0" in source:
        raise Misuse("the anchor is not UTF-8 text", fix="save it as UTF-8")
    source = source.strip()
    header = _HEADER.match(source)
    given, text = (_settings(header[1]), source[header.end() :].strip()) if header else ({}, source)
    if not text:
        raise Misuse("the anchor is empty", fix="write what the loop is for, or use /tfx-loop define-mission")
    for name in _MISPLACED_SETTING.findall(text):
        if name.lower() not in given:
            fix = "put it between two `---` lines at the very top, or reword it if it is prose"
            raise Misuse(f"the anchor's `{name}:` line is outside its settings", fix=fix)
    settings = {**_DEFAULTS, **given}
    kind, check = settings["kind"].lower(), settings["check"]
    if kind not in ("mission", "purpose"):
        raise Misuse(f"the anchor's kind is `{kind}`", fix="make it mission or purpose")
    # What the user is shown for approval has to be what runs.
    if not check.isprintable() or check.startswith(("|", ">", "#")):
        raise Misuse("the anchor's check is not one plain line", fix="retype it, or put it in a script and name that")
    rounds = _positive("rounds", settings["rounds"], r"[0-9]{1,4}")
    return Anchor(kind, check, int(rounds), _positive("hours", settings["hours"], r"[0-9]{1,4}(\.[0-9]{1,2})?"), text)


def _settings(header: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for line in map(str.strip, header.split("\n")):
        if not line or line.startswith("#"):
            continue
        name, colon, value = (part.strip() for part in line.partition(":"))
        if not colon or name.lower() not in _DEFAULTS.keys() - found.keys():
            fix = f"give each of {', '.join(_DEFAULTS)} at most once, on one line, as `name: value`"
            raise Misuse(f"the anchor's setting `{line}` is unknown or repeated", fix=fix)
        wrapped = _WRAPPED.fullmatch(value)
        found[name.lower()] = wrapped[2].strip() if wrapped else value
    return found


def _positive(name: str, value: str, form: str) -> float:
    if not (re.fullmatch(form, value) and float(value)):
        raise Misuse(f"the anchor's {name} is `{value}`", fix="give a plain number above 0 and below 10000")
    return float(value)
