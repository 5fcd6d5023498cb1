"""Reading findings as people and models write them."""

import re
from collections.abc import Sequence
from typing import Any

from tfx_plugin.consensus.findings import SEVERITIES, Claim, Severity

_LINES = re.compile(r"(?:~|\[|L|lines? *)?(\d{1,9})(?:\.0|:\d+|(?: *(?:[-\u2013,]|to) *L?\d+)+)?\]?", re.IGNORECASE)
_ALSO_CALLED: dict[Severity, tuple[str, ...]] = {
    "critical": ("blocker", "p0"),
    "high": ("major", "severe", "error", "important", "p1"),
    "medium": ("moderate", "warning", "p2"),
    "low": ("minor", "trivial", "nit", "nitpick", "info", "informational", "note", "suggestion", "p3"),
}


def read_claims(findings: Sequence[Any]) -> list[Claim]:
    """Raises ValueError, which names the finding at fault."""
    claims = []
    for index, fields in enumerate(findings):
        try:
            claims.append(_claim(fields))
        except ValueError as fault:
            raise ValueError(f"in findings[{index}], {fault}") from None
    return claims


def text_at(fields: dict[str, Any], key: str) -> str:
    value = fields.get(key)
    if not isinstance(value, str | None):
        raise ValueError(f'"{key}" is not text')
    return (value or "").strip()


def _claim(fields: Any) -> Claim:
    if not isinstance(fields, dict) or not text_at(fields, "title"):
        raise ValueError('there is no "title"')
    return Claim(
        title=text_at(fields, "title"),
        body=text_at(fields, "body") or text_at(fields, "description"),
        severity=_severity(text_at(fields, "severity")),
        file=text_at(fields, "file") or text_at(fields, "path") or None,
        line=_line(fields.get("line")),
        quote=fields["quote"] if text_at(fields, "quote") else None,
    )


def _severity(word: str) -> Severity:
    for severity in SEVERITIES:
        if (word.lower() or Claim.severity) in (severity, *_ALSO_CALLED[severity]):
            return severity
    raise ValueError(f"the severity {word[:40]!r} is none of {', '.join(SEVERITIES)}")


def _line(value: object) -> int | None:
    """The first line of several; 0 and -1 are how some say that there is none."""
    if value in (None, "", -1, "N/A"):
        return None
    if found := _LINES.fullmatch(str(value).strip()):
        return int(found[1]) or None
    raise ValueError(f"the line {str(value)[:40]!r} is not a line number")
