"""What a reviewer is asked to send, and the reading of what it does send."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from tfx_plugin.consensus.findings import SEVERITIES, Claim, read_claims
from tfx_plugin.git.secrets import masked

MAX_CLAIMS = 100
_TEXT = {"type": "string"}
_FINDING = {
    "title": _TEXT | {"description": "the fault, in one line"},
    "body": _TEXT | {"description": "when it happens, what follows, and how to mend it"},
    "severity": _TEXT | {"description": " | ".join(SEVERITIES)},
    "file": _TEXT | {"description": "its path from the repository's top; null if it has no place"},
    "line": {"type": "integer"},
    "quote": _TEXT | {"description": "one to three lines, copied exactly from that file"},
}


def _review_of(finding: Mapping[str, Any]) -> dict[str, Any]:
    findings = {"type": "array", "items": finding}
    return {"type": "object", "required": ["findings"], "properties": {"summary": _TEXT, "findings": findings}}


ASKED = _review_of({"type": "object", "required": ["title"], "properties": _FINDING})
ACCEPTED = _review_of({})


def read(answer: Mapping[str, Any]) -> tuple[list[Claim], str]:
    """The claims and the summary. A reviewer may have opened a file with a secret, and its words go to others."""
    if len(answer["findings"]) > MAX_CLAIMS:
        raise ValueError(f"it has over {MAX_CLAIMS} findings; keep the gravest")
    claims = [
        dataclasses.replace(c, title=masked(c.title), body=masked(c.body), quote=c.quote and masked(c.quote))
        for c in read_claims(answer["findings"])
    ]
    return claims, masked(answer.get("summary", ""))
