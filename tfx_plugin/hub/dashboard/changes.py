"""A run's diff, file by file. Every file is listed, however large the ones before it are."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from tfx_plugin.runs import diffs
from tfx_plugin.runs.records import RunRecord

TEXT_BYTES = 200_000
MAX_FILES = 5000
_HEADER = re.compile(rb'diff --git (?:"a/(.*)" "b/\1"|a/(.*) b/\2)')
_NOT_SHOWN, _KEPT_ON = diffs.NOT_SHOWN.encode(), diffs.KEPT_ON.encode()


@dataclass
class ChangedFile:
    name: str
    branch: str
    """Empty for the user's tree."""
    why_not_shown: str = ""
    added: int = 0
    removed: int = 0
    size: int = 0
    lines: list[bytes] = field(default_factory=list)
    """The start of its patch."""


def changes(record: RunRecord, name: str, branch: str) -> dict[str, object]:
    """The named file comes with its patch. Without a name, so do as many whole patches as fit."""
    listed: list[dict[str, object]] = []
    room, total = TEXT_BYTES, 0
    with tempfile.TemporaryFile() as patch:
        diffs.write_diff(record, patch)
        patch.seek(0)
        for total, file in enumerate(split_patch(patch), start=1):
            is_shown = (file.name, file.branch) == (name, branch) if name else file.size <= room
            if total <= MAX_FILES or (name and is_shown):
                room -= file.size * is_shown
                text = b"".join(file.lines)[:TEXT_BYTES].decode(errors="replace") if is_shown else None
                listed.append(vars(file) | {"lines": None, "text": text, "cut": file.size > TEXT_BYTES})
    return {"files": listed, "total": total}


def split_patch(lines: Iterable[bytes]) -> Iterator[ChangedFile]:
    file, branch, in_hunks = None, "", False
    for line in lines:
        if file and line.startswith((b"diff --git ", _KEPT_ON, _NOT_SHOWN)):
            yield file
            file = None
        if line.startswith(_KEPT_ON):
            branch = _text(line.removeprefix(_KEPT_ON))
        elif line.startswith(_NOT_SHOWN):
            why, _, name = _text(line.removeprefix(_NOT_SHOWN)).partition("): ")
            yield ChangedFile(name, branch, why)
        elif line.startswith(b"diff --git "):
            file, in_hunks = ChangedFile(_name_in(line), branch), False
        elif file:
            in_hunks |= line.startswith(b"@@")
            file.added += in_hunks and line.startswith(b"+")
            file.removed += in_hunks and line.startswith(b"-")
            if file.size <= TEXT_BYTES:
                file.lines.append(line)
            file.size += len(line)
    if file:
        yield file


def _name_in(header: bytes) -> str:
    if not (found := _HEADER.fullmatch(header.rstrip(b"\n"))):
        return _text(header.removeprefix(b"diff --git "))
    # git quotes an unusual name, with C's escapes for its bytes.
    return _text(found[2] or found[1].decode("unicode_escape").encode("latin-1"))


def _text(line: bytes) -> str:
    return line.rstrip(b"\n").decode(errors="replace")
