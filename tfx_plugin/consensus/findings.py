"""What a reviewer reports, read as people and models write it, and the findings that are made of it."""

import re
import typing
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Severity = Literal["critical", "high", "medium", "low"]
Standing = Literal["unanimous", "agreed", "disputed", "unfounded", "dismissed"]
Verdict = Literal["approve", "changes", "incomplete"]

SEVERITIES: tuple[Severity, ...] = typing.get_args(Severity)
"""The gravest first."""

_LINES = re.compile(r"(?:~|\[|L|lines? *)?(\d{1,9})(?:\.0|:\d+|(?: *(?:[-\u2013,]|to) *L?\d+)+)?\]?", re.IGNORECASE)
_ALSO_CALLED: dict[Severity, tuple[str, ...]] = {
    "critical": ("blocker", "p0"),
    "high": ("major", "severe", "error", "important", "p1"),
    "medium": ("moderate", "warning", "p2"),
    "low": ("minor", "trivial", "nit", "nitpick", "info", "informational", "note", "suggestion", "p3"),
}


@dataclass(frozen=True)
class Claim:
    """One finding, as one reviewer gave it."""

    title: str
    body: str = ""
    severity: Severity = "medium"
    file: str | None = None
    line: int | None = None
    quote: str | None = None


@dataclass(frozen=True)
class Review:
    reviewer: str
    vendor: str
    """Reviewers of one vendor share a vote."""
    claims: list[Claim]
    summary: str = ""


@dataclass(frozen=True)
class Source:
    reviewer: str
    index: int


@dataclass(frozen=True, kw_only=True)
class Finding(Claim):
    """The claims that describe one fault, in the words of the best of them."""

    id: str
    votes: int
    standing: Standing
    sources: list[Source]
    notes: list[str] = field(default_factory=list)
    """What triflux found out about it: why it is unfounded, or how a dispute was settled."""
    history: Literal["new", "open", "fixed"] = "new"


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
