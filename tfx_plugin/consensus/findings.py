"""What a reviewer reports, and what becomes of it."""

import typing
from dataclasses import dataclass, field
from typing import Literal

Severity = Literal["critical", "high", "medium", "low"]
Standing = Literal["unanimous", "agreed", "disputed", "unfounded", "dismissed"]
Verdict = Literal["approve", "changes", "incomplete"]

SEVERITIES: tuple[Severity, ...] = typing.get_args(Severity)
"""The gravest first."""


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
