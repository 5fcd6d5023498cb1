"""Checking a claim against the code that it cites."""

import bisect
import dataclasses
import itertools
import re
from dataclasses import dataclass

from tfx_plugin.consensus.findings import Claim

_GAP = re.compile(r"^\s*(?:#|//)?\s*(?:\.\.\.|…)\s*$", re.MULTILINE)
_FENCE = re.compile(r"^```\w*$", re.MULTILINE)
_DECORATION = re.compile(r"^\s*(?:\d+\s*[:|→\t])?[+-]?", re.MULTILINE)
_ELLIPSIS = re.compile(r"\.\.\.|…")
_TRAILING_COMMENT = re.compile(r"(?<=\S) +(?:#|//|<-+|←) .*")


@dataclass(frozen=True)
class Code:
    """One file's text (None if it cannot be read) and its patch."""

    text: str | None
    patch: str = ""
    """What the reviewers were shown, which also has the lines that the change removed."""


def check_claim(claim: Claim, code: Code) -> tuple[Claim, str | None]:
    """The claim with its line corrected, and the reason that it is unfounded, or None."""
    if code.text is None and not code.patch:
        return claim, f"{claim.file} is not a file of this project"
    if not _without_spaces(claim.quote or ""):
        is_inside = claim.line is not None and 0 < claim.line <= (code.text or "").count("\n") + 1
        return dataclasses.replace(claim, line=claim.line if is_inside else None, quote=None), None
    assert claim.quote
    if lines := find_quote(claim.quote, code.text or ""):
        return dataclasses.replace(claim, line=_nearest(lines, claim)), None
    if any(find_quote(claim.quote, _patch_side(code.patch, sign)) for sign in ("+", "-", "+-")):
        return claim, None
    return claim, f"the quoted code is not in {claim.file}"


def find_quote(quote: str, text: str) -> list[int]:
    """The lines at which a quote begins. Models reindent, keep signs and line numbers, elide, and add remarks."""
    lines = [_without_spaces(line) for line in text.split("\n")]
    whole, ends = "".join(lines), list(itertools.accumulate(map(len, lines)))
    plain = _DECORATION.sub("", _FENCE.sub("", quote)).strip("` \n")
    elided = _ELLIPSIS.split(_GAP.sub("…", plain))
    for pieces in ([quote], _GAP.split(plain), elided, _TRAILING_COMMENT.sub("", "\n".join(elided)).split("\n")):
        wanted = [squeezed for piece in pieces if (squeezed := _without_spaces(piece))]
        if wanted and all(piece in whole for piece in wanted):
            return [bisect.bisect_right(ends, found.start()) + 1 for found in re.finditer(re.escape(wanted[0]), whole)]
    return []


def _nearest(starts: list[int], claim: Claim) -> int:
    """Keep the claimed line if it lies within the quote. Otherwise take the nearest place where the quote starts."""
    given, height = claim.line or 0, (claim.quote or "").strip().count("\n")
    if any(start <= given <= start + height for start in starts):
        return given
    return min(starts, key=lambda start: abs(start - given))


def _patch_side(patch: str, signs: str) -> str:
    return "\n".join(line[1:] for line in patch.split("\n") if line[:1] in f" {signs}")


def _without_spaces(text: str) -> str:
    return "".join(text.split())
