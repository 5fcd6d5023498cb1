"""The files that a reviewer may mean by a path."""

import os
import re
import unicodedata
from collections.abc import Collection
from pathlib import Path

_LINE = re.compile(r"(?::|#|,? \(?lines? )L?(\d{1,9})[\dL:-]*\)?$")


def line_in(said: str) -> int | None:
    """That of `a.py:9`, `a.py#L9` or `a.py (line 9)`."""
    return int(found[1]) if (found := _LINE.search(said.strip(" `"))) else None


def files_meant(said: str, root: Path, cwd: Path, shown: Collection[str]) -> list[str]:
    """From the root, likeliest first. Reviewers start at `/`, at their folder, at a patch's `b/`, or at any tail."""
    name = _LINE.sub("", said.strip(" `")).removeprefix("file://").replace("\\", "/")
    starts = [root / said, root / name, cwd / name, root / re.sub("^[ab]?/", "", name)]
    return [os.path.relpath(path, root) for path in starts] + [file for file in shown if _share_a_tail(file, name)]


def _share_a_tail(*paths: str) -> bool:
    # macOS may keep a Korean name in separate letters, which a model writes back as syllables.
    one, other = (unicodedata.normalize("NFC", f"/{path}") for path in paths)
    return one.endswith(other) or other.endswith(one)
