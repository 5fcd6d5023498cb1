"""What the places of two claims say about their being one fault."""

import functools
import posixpath

from tfx_plugin.consensus.findings import Claim

_SPOT_LINES = 2
_HALVING_LINES = 30


@functools.lru_cache(maxsize=2**16)
def are_other_files(one: str | None, other: str | None) -> bool:
    """Reviewers start a path at different folders, so one need only be the end of the other."""
    if not one or not other:
        return False
    return any(a != b for a, b in zip(_from_the_end(one), _from_the_end(other), strict=False))


def file_name(claim: Claim) -> str | None:
    return _from_the_end(claim.file)[0] if claim.file else None


def share_code(one: Claim, other: Claim) -> bool:
    """Whether one's quote is part of the other's, white space aside."""
    if not one.quote or not other.quote:
        return False
    shorter, longer = sorted(("".join(quote.split()) for quote in (one.quote, other.quote)), key=len)
    return bool(shorter) and shorter in longer


def share_spot(one: Claim, other: Claim) -> bool:
    return abs(one.line - other.line) <= _SPOT_LINES if one.line and other.line else share_code(one, other)


def nearness(one: Claim, other: Claim) -> float:
    """From 1, where nothing sets them apart, towards 0."""
    # The same code at another line is as likely a miscount as a second copy.
    if not one.line or not other.line or share_code(one, other):
        return 1
    return 1 / (1 + ((one.line - other.line) / _HALVING_LINES) ** 2)


def _from_the_end(path: str) -> list[str]:
    return posixpath.normpath(path.replace("\\", "/")).split("/")[::-1]
