"""Findings in SARIF, the format of code scanning."""

import os
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from tfx_plugin import __version__
from tfx_plugin.consensus.findings import SEVERITIES, Finding
from tfx_plugin.consensus.voting import is_open

_SARIF_LEVELS = {"critical": "error", "high": "error", "medium": "warning", "low": "note"}


def sarif(findings: Sequence[Finding], *, complete: bool) -> dict[str, Any]:
    """The open findings as SARIF 2.1.0. Code scanning closes an alert once its result is gone."""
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
        "results": [_sarif_result(finding) for finding in findings if is_open(finding)],
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _sarif_result(finding: Finding) -> dict[str, Any]:
    # In a SARIF message, braces are placeholders and brackets are links.
    text = f"{finding.title}\n\n{finding.body}".strip().translate(str.maketrans({"[": r"\[", "]": r"\]"}))
    result: dict[str, Any] = {
        "ruleId": finding.severity,
        "level": _SARIF_LEVELS[finding.severity],
        "message": {"text": text.replace("{", "{{").replace("}", "}}")},
        "partialFingerprints": {"triflux/v1": finding.id},
        "properties": {"standing": finding.standing, "votes": finding.votes},
    }
    if finding.file:
        place: dict[str, Any] = {"artifactLocation": {"uri": quote(os.fsencode(finding.file))}}
        if finding.line:
            place["region"] = {"startLine": finding.line}
        result["locations"] = [{"physicalLocation": place}]
    return result
