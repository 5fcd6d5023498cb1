"""Splitting a diff into parts that are small enough to review carefully, and listing the files that did not fit."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tfx_plugin.git.changes import TOO_LARGE, Patch

PART_CHARS = 60_000
MAX_PARTS = 8


@dataclass(frozen=True)
class LeftOut:
    file: str
    reason: str


@dataclass(frozen=True)
class DiffParts:
    texts: list[str]
    shown: list[Patch]
    left_out: list[LeftOut]
    missed: list[str]
    """Changed files that were withheld from the reviewers because they contain secrets."""

    @property
    def is_whole(self) -> bool:
        """Whether all that a model could review was shown."""
        return all(entry.reason != TOO_LARGE for entry in self.left_out)

    @property
    def is_enough(self) -> bool:
        """Whether the reviewers saw enough to approve."""
        return self.is_whole and not self.missed


def split_diff(patches: Iterable[Patch]) -> DiffParts:
    """A file is shown whole or not at all."""
    texts: list[str] = []
    shown, left_out, missed = [], [], []
    for patch in patches:
        grown = _with(texts, patch)
        if patch.withheld or len(grown) > MAX_PARTS:
            left_out.append(LeftOut(patch.file, patch.withheld or TOO_LARGE))
            missed += [patch.file] if patch.is_missed else []
        elif patch.text:
            texts = grown
            shown.append(patch)
    return DiffParts(texts, shown, left_out, missed)


def _with(texts: list[str], patch: Patch) -> list[str]:
    grown = list(texts)
    for piece in _pieces(patch):
        if grown and len(grown[-1]) + len(piece) <= PART_CHARS:
            grown[-1] += piece
        else:
            grown.append(piece)
    return grown


def _pieces(patch: Patch) -> Iterator[str]:
    text, heading = patch.text, patch.text.partition("\n")[0]
    while len(text) > PART_CHARS:
        after_line = text.rfind("\n", PART_CHARS // 2, PART_CHARS) + 1
        cut = after_line or PART_CHARS
        yield text[:cut]
        text = f"{heading} (continued)\n{text[cut:]}"
    if text:
        yield text
