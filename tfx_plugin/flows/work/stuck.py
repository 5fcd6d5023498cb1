"""Telling whether attempts keep failing in the same way."""

import hashlib
import re
from collections.abc import Sequence

ALIKE_IN_A_ROW = 3

_NOISE = r"""(?x)
      \x1b\[[\d;]*[A-Za-z]                                                    # colours
    | (?:/private)?(?:/var/folders|/var/tmp|/tmp)/[^\s'"):]* | \btmp[\w-]{6,} # temporary paths
    | \b0x[0-9a-fA-F]{4,}\b | \b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b # addresses and UUIDs
    | \b(?:\d{1,3}(?:\.\d{1,3}){3}|localhost):\d+                             # ports
    | \b\d{4}-\d\d-\d\d[T\ ]? | (?<!\d)\d\d?:\d\d:\d\d(?:[.,]\d+)?            # dates and clocks
    | \b\d+(?:\.\d+)?\ ?(?:[nµum]?s|secs?|seconds?|m\d+(?:\.\d+)?s|minutes?)\b # timings
    | (?i:\b(?:duration|elapsed|time|took|pid|seed)\w*[\s:=]+\d+(?:\.\d+)?)
    | [=\-\ ]{3,}                                                             # padding, which timings shift
"""


def fingerprint(output: str) -> str:
    return hashlib.sha256(re.sub(_NOISE, "", output).encode(errors="replace")).hexdigest()


def is_stuck(fingerprints: Sequence[str]) -> bool:
    recent = fingerprints[-ALIKE_IN_A_ROW:]
    return len(recent) == ALIKE_IN_A_ROW and len(set(recent)) == 1
