"""Reviews that people have saved: one file of JSON per reviewer."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfx_plugin.config.files import read_text
from tfx_plugin.consensus.findings import Review, read_claims, text_at
from tfx_plugin.state.errors import Misuse

MAX_FINDINGS = 2000

_FENCED = re.compile(r"^ *```(\w*)\s*?\n(.*?)(?:^ *```|\Z)", re.MULTILINE | re.DOTALL)
_FORMAT = (
    'write it as {"reviewer": "codex", "findings": [{"title": "…", "severity": "high", "file": "a.py", "line": 2}]}'
)


def read(paths: Sequence[Path]) -> list[Review]:
    """Each reviewer is taken for a vendor of its own."""
    reviews = [_review(path) for path in paths]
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


def _review(path: Path) -> Review:
    text = read_text(path)
    if text is None:
        raise Misuse(f"there is no file {path}", fix="give the path of each reviewer's JSON")
    try:
        document = _document(text)
        fields = {"findings": document} if isinstance(document, list) else document
        if not isinstance(fields, dict) or not isinstance(fields.get("findings"), list):
            raise ValueError('it has no list of "findings"')
        reviewer = text_at(fields, "reviewer") or path.stem
        return Review(reviewer, reviewer, read_claims(fields["findings"]), text_at(fields, "summary"))
    except (ValueError, RecursionError) as fault:
        raise Misuse(f"{path} is not a review: {fault}", fix=_FORMAT) from None


def _document(text: str) -> Any:
    if not text.strip():
        raise ValueError("it is empty")
    fenced = [block for block in _FENCED.finditer(text) if block[1].lower() in ("", "json")]
    if fenced and not re.match(r'\s*(\{|\[\s*[{"\]])', text):
        if len(fenced) > 1:
            raise ValueError(f"it has {len(fenced)} fenced blocks, of which any might be meant")
        # Blank lines keep the line numbers in an error true.
        text = "\n" * text.count("\n", 0, fenced[0].start(2)) + fenced[0][2]
    try:
        return json.loads(text, object_pairs_hook=_fields, strict=False)
    except json.JSONDecodeError as error:
        raise ValueError(f"its JSON breaks at line {error.lineno}, column {error.colno} ({error.msg})") from None


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key.strip().lower(), value) is not value:
            raise ValueError(f'"{key}" is given twice')
    return fields
