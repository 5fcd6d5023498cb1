"""Findings in SARIF, the format of code scanning."""

import os
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from tfx_plugin import __version__
from tfx_plugin.consensus.findings import SEVERITIES, Finding
from tfx_plugin.consensus.voting import is_open
from tfx_plugin.git.secrets import masked

_SARIF_LEVELS = {"critical": "error", "high": "error", "medium": "warning", "low": "note"}
_TEST_CHARS = 6000
# In a SARIF message, braces are placeholders and brackets are links.
_ESCAPES = str.maketrans({"[": r"\[", "]": r"\]", "{": "{{", "}": "}}"})


def sarif(findings: Sequence[Finding], first_file: str, *, complete: bool) -> dict[str, Any]:
    """The open findings as SARIF 2.1.0. Code scanning closes an alert once its result is gone.

    GitHub rejects the whole log for one result without a location, so a finding with no file is put on `first_file`.
    """
    rules = [
        {
            "id": severity,
            "shortDescription": {"text": f"A finding of {severity} severity"},
            "defaultConfiguration": {"level": _SARIF_LEVELS[severity]},
        }
        for severity in SEVERITIES
    ]
    run = {
        "tool": {"driver": {"name": "triflux", "version": __version__, "rules": rules}},
        "invocations": [{"executionSuccessful": complete}],
        "results": [_sarif_result(finding, first_file) for finding in findings if is_open(finding)],
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _sarif_result(finding: Finding, first_file: str) -> dict[str, Any]:
    place = {
        "artifactLocation": {"uri": quote(os.fsencode(finding.file or first_file))},
        "region": {"startLine": (finding.file and finding.line) or 1},
    }
    reproduced = {"reproduced": finding.reproduction.reproduced} if finding.reproduction else {}
    return {
        "ruleId": finding.severity,
        "level": _SARIF_LEVELS[finding.severity],
        "message": {"text": masked(_message(finding)).translate(_ESCAPES)},
        "locations": [{"physicalLocation": place}],
        "partialFingerprints": {"triflux/v1": finding.id},
        "properties": {"standing": finding.standing, "votes": finding.votes, **reproduced},
    }


def _message(finding: Finding) -> str:
    others = finding.other_wordings
    parts = [finding.title, finding.body, *(f"{s.reviewer}: {s.title}\n{s.body}".strip() for s in others)]
    if not finding.file:
        parts.append("This is about the whole change, not about this line.")
    if (tried := finding.reproduction) and tried.reproduced:
        parts.append(f"Reproduced. {tried.origin}")
        parts += [f"{name}:\n{text[:_TEST_CHARS]}" for name, text in tried.files.items()]
        parts.append(tried.output[-_TEST_CHARS:])
    elif tried:
        parts.append(f"Not reproduced: {tried.reason}")
    return "\n\n".join(filter(None, parts))
