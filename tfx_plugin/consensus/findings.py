"""Claims, reviews and findings, and reading them leniently from the JSON that people and models write."""

import json
import re
import typing
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from tfx_plugin.config.files import read_text
from tfx_plugin.state.errors import Misuse

Severity = Literal["critical", "high", "medium", "low"]
Standing = Literal["unanimous", "agreed", "disputed", "unfounded", "dismissed"]
Verdict = Literal["approve", "changes", "incomplete"]

SEVERITIES: tuple[Severity, ...] = typing.get_args(Severity)
"""From the most severe to the least."""

_LINES = re.compile(r"(?:~|\[|L|lines? *)?(\d{1,9})(?:\.0|:\d+|(?: *(?:[-\u2013,]|to) *L?\d+)+)?\]?", re.IGNORECASE)
_SEVERITY_SYNONYMS: dict[Severity, tuple[str, ...]] = {
    "critical": ("blocker", "p0"),
    "high": ("major", "severe", "error", "important", "p1"),
    "medium": ("moderate", "warning", "p2"),
    "low": ("minor", "trivial", "nit", "nitpick", "info", "informational", "note", "suggestion", "p3"),
}


MAX_FINDINGS = 2000
DISMISSED_BY_USER = "you dismissed it"
"""How the note begins that tells the user's dismissal from a refutation by other vendors."""

_FENCED = re.compile(r"^ *```(\w*)\s*?\n(.*?)(?:^ *```|\Z)", re.MULTILINE | re.DOTALL)
_FORMAT_HINT = (
    'write it as {"reviewer": "codex", "findings": [{"title": "…", "severity": "high", "file": "a.py", "line": 2}]}'
)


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
    title: str = ""
    body: str = ""
    """The reviewer's own wording. A finding that 0.1.0 stored has none."""


@dataclass(frozen=True, kw_only=True)
class Reproduction:
    """The outcome of an attempt to show a finding with a test. One that did not succeed has only its reason."""

    reproduced: bool
    reason: str = ""
    lane: str | None = None
    files: dict[str, str] = field(default_factory=dict)
    """The text of each new test file, by its path."""
    tests: list[str] = field(default_factory=list)
    output: str = ""
    fails_on_base: bool | None = None
    """True for a bug that is older than the change. None if the test cannot run on the base."""
    check: str | None = None
    """The command that ran the test, if the user named one."""
    folder: str = "."
    """Where the check ran, from the repository's top."""

    @property
    def origin(self) -> str:
        """Whether the bug is older than the change, in words."""
        if self.fails_on_base is None:
            return "The test could not run on the base, so the bug's age is not known."
        if self.fails_on_base:
            return "The test also fails on the base, so this is an older bug."
        return "The test passes on the base, so this change brought the bug in."


@dataclass(frozen=True, kw_only=True)
class Finding(Claim):
    """The claims that describe one problem, with the wording of the most typical claim."""

    id: str
    votes: int
    standing: Standing
    sources: list[Source]
    notes: list[str] = field(default_factory=list)
    """What triflux found out about it: why it is unfounded, or how a dispute was settled."""
    history: Literal["new", "open", "fixed"] = "new"
    reproduction: Reproduction | None = None
    """None unless `--prove` has tried it."""
    vendors: list[str] = field(default_factory=list)
    """Those that raised or confirmed it. A finding that 0.1.0 stored has none."""
    one_reviewer: bool = False
    """Only one vendor has reviewed its code, so nobody could have agreed."""

    @property
    def other_wordings(self) -> list[Source]:
        """The sources that put it differently from its own title and body, each wording once."""
        wordings = {(source.title, source.body): source for source in self.sources if source.title}
        return [source for wording, source in wordings.items() if wording != (self.title, self.body)]

    @property
    def is_reproduced(self) -> bool:
        """Whether a failing test shows it. That outweighs any vote, but not the user's dismissal."""
        is_waived = any(note.startswith(DISMISSED_BY_USER) for note in self.notes)
        return bool(self.reproduction and self.reproduction.reproduced) and not is_waived


def read_claims(findings: Sequence[Any]) -> list[Claim]:
    """Raises ValueError, which names the invalid finding."""
    claims = []
    for index, fields in enumerate(findings):
        try:
            claims.append(_claim(fields))
        except ValueError as error:
            raise ValueError(f"in findings[{index}], {error}") from None
    return claims


def _text_field(fields: dict[str, Any], key: str) -> str:
    value = fields.get(key)
    if not isinstance(value, str | None):
        raise ValueError(f'"{key}" is not text')
    return (value or "").strip()


def _claim(fields: Any) -> Claim:
    if not isinstance(fields, dict) or not _text_field(fields, "title"):
        raise ValueError('there is no "title"')
    return Claim(
        title=_text_field(fields, "title"),
        body=_text_field(fields, "body") or _text_field(fields, "description"),
        severity=_severity(_text_field(fields, "severity")),
        file=_text_field(fields, "file") or _text_field(fields, "path") or None,
        line=_line(fields.get("line")),
        quote=fields["quote"] if _text_field(fields, "quote") else None,
    )


def _severity(word: str) -> Severity:
    for severity in SEVERITIES:
        if (word.lower() or Claim.severity) in (severity, *_SEVERITY_SYNONYMS[severity]):
            return severity
    raise ValueError(f"the severity {word[:40]!r} is none of {', '.join(SEVERITIES)}")


def _line(value: object) -> int | None:
    """The first line of a range or list. Some reviewers write 0 or -1 for no line."""
    if value in (None, "", -1, "N/A"):
        return None
    if found := _LINES.fullmatch(str(value).strip()):
        return int(found[1]) or None
    raise ValueError(f"the line {str(value)[:40]!r} is not a line number")


# Saved reviews, for `tfx consensus merge`


def read_review_files(paths: Sequence[Path]) -> list[Review]:
    """Read one JSON file for each reviewer. Each reviewer counts as a separate vendor."""
    reviews = [_read_review_file(path) for path in paths]
    seen: dict[str, Path] = {}
    for path, review in zip(paths, reviews, strict=True):
        if earlier := seen.get(review.reviewer.casefold()):
            fix = 'give each file once, and each its own "reviewer"'
            raise Misuse(f"{earlier} and {path} are both by {review.reviewer}, who has one vote", fix=fix)
        seen[review.reviewer.casefold()] = path
    if sum(len(review.claims) for review in reviews) > MAX_FINDINGS:
        raise Misuse(
            f"these reviews have over {MAX_FINDINGS:,} findings", fix="merge them one folder of code at a time"
        )
    return reviews


def _read_review_file(path: Path) -> Review:
    text = read_text(path)
    if text is None:
        raise Misuse(f"there is no file {path}", fix="give the path of each reviewer's JSON")
    try:
        document = _parse_json(text)
        fields = {"findings": document} if isinstance(document, list) else document
        if not isinstance(fields, dict) or not isinstance(fields.get("findings"), list):
            raise ValueError('it has no list of "findings"')
        reviewer = _text_field(fields, "reviewer") or path.stem
        return Review(reviewer, reviewer, read_claims(fields["findings"]), _text_field(fields, "summary"))
    except (ValueError, RecursionError) as error:
        raise Misuse(f"{path} is not a review: {error}", fix=_FORMAT_HINT) from None


def _parse_json(text: str) -> Any:
    if not text.strip():
        raise ValueError("it is empty")
    fenced = [block for block in _FENCED.finditer(text) if block[1].lower() in ("", "json")]
    if fenced and not re.match(r'\s*(\{|\[\s*[{"\]])', text):
        if len(fenced) > 1:
            raise ValueError(f"it has {len(fenced)} fenced blocks, of which any might be meant")
        # Blank lines keep the line numbers in an error message correct.
        text = "\n" * text.count("\n", 0, fenced[0].start(2)) + fenced[0][2]
    try:
        return json.loads(text, object_pairs_hook=_unique_fields, strict=False)
    except json.JSONDecodeError as error:
        raise ValueError(f"its JSON breaks at line {error.lineno}, column {error.colno} ({error.msg})") from None


def _unique_fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key.strip().lower(), value) is not value:
            raise ValueError(f'"{key}" is given twice')
    return fields
