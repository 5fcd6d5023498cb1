"""Posting findings on a pull request as one review, without repeating those that are there already.

Each posted finding carries a record of itself in an HTML comment, so a fresh machine knows what was said before.
"""

import base64
import contextlib
import dataclasses
import hashlib
import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tfx_plugin.consensus import voting
from tfx_plugin.consensus.evidence import Code, find_quote
from tfx_plugin.consensus.findings import Claim, Finding, Review, read_claims
from tfx_plugin.consensus.matching import match_earlier
from tfx_plugin.git.secrets import masked
from tfx_plugin.state.text import counted, cut, one_line, printable
from tfx_plugin.steps.github import GitHub, LineComment, LinesRefused
from tfx_plugin.steps.pulls import fenced

MAX_LINE_COMMENTS = 50
MAX_BODY_CHARS = 60_000
"""GitHub takes 65,536."""

_CONTEXT_LINES = 3
_WORDING_CHARS, _TEST_CHARS, _RECORDED_CHARS, _MAX_TEST_FILES = 2000, 6000, 400, 3
_SIGNATURE = "<!-- triflux review -->"
_RECORD = re.compile(r"(?m)^<!-- triflux finding ([A-Za-z0-9+/=]+) -->\r?$")
_HUNK = re.compile(r"@@ -\d+(?:,\d+)? \+(\d+)")


@dataclass(frozen=True)
class Placed:
    claim: Claim
    anchors: frozenset[str]
    """A digest of each line that it cites, which stays the same when the line moves."""


@dataclass(frozen=True)
class Posted:
    findings: int
    url: str | None
    """None if there was nothing new to say."""


def post(
    github: GitHub, number: int, commit: str, findings: Sequence[Finding], code: Callable[[str], Code], summary: str
) -> Posted:
    texts = github.review_texts(number)
    placed = [place(f, code(f.file).text if f.file else None) for f in findings if voting.is_open(f)]
    new = unsaid(placed, list(recorded(texts)))
    if not new and any(_SIGNATURE in text for text in texts):
        return Posted(0, None)
    heading = f"**triflux review** of {commit}: {counted(len(new), 'new finding')}"
    heading += f", and {len(placed) - len(new)} posted before" if len(placed) > len(new) else ""
    heading += f". {summary}"
    on_lines = [each for each in new if _is_on_diff(each.claim, code)][:MAX_LINE_COMMENTS]

    def send(inline: Sequence[Placed]) -> Posted:
        comments = [LineComment(str(each.claim.file), each.claim.line or 0, markdown(each)) for each in inline]
        body, count = review_body(heading, [each for each in new if each not in inline])
        return Posted(len(comments) + count, github.post_review(number, commit, body, comments))

    if on_lines:
        # GitHub refuses the whole review for one line that its own diff lacks, as in a file that it finds too large.
        with contextlib.suppress(LinesRefused):
            return send(on_lines)
    return send([])


def review_body(heading: str, others: Sequence[Placed]) -> tuple[str, int]:
    """The text, and how many of the findings fit in it."""
    sections = [markdown(each) for each in others]
    count = sum(total <= MAX_BODY_CHARS for total in itertools.accumulate(len(section) + 8 for section in sections))
    rest = [f"{len(others) - count} more did not fit; the next review posts them."] * (count < len(others))
    return "\n\n---\n\n".join([f"{_SIGNATURE}\n\n{heading}", *sections[:count], *rest]), count


def markdown(placed: Placed) -> str:
    """Whatever a model or the pull request wrote is in a code block, where it mentions nobody and loads nothing."""
    finding = placed.claim
    assert isinstance(finding, Finding)
    reviewers = ", ".join(dict.fromkeys(source.reviewer for source in finding.sources))
    where = f"{finding.file}{f':{finding.line}' if finding.line else ''}\n" if finding.file else ""
    said = [f"{source.reviewer}: {source.title}\n{source.body}" for source in finding.sources if source.title]
    wordings = [_cut(text, _WORDING_CHARS) for text in said or [f"{finding.title}\n{finding.body}"]]
    parts = [
        f"**{finding.severity.capitalize()}**, from {one_line(reviewers, 200)} (`{finding.id}`)",
        _block(where + "\n\n".join(wordings), MAX_BODY_CHARS // 3),
    ]
    if (tried := finding.reproduction) and tried.reproduced:
        parts.append(f"**Reproduced.** {tried.origin}")
        tests = [f"{name}\n\n{text}" for name, text in tried.files.items()][:_MAX_TEST_FILES]
        parts += [_block(text, _TEST_CHARS) for text in (*tests, tried.output[-_TEST_CHARS:]) if text.strip()]
    elif tried:
        parts += ["Not reproduced:", _block(tried.reason, _WORDING_CHARS)]
    return "\n\n".join([*parts, _record(placed)])


def _block(text: str, limit: int) -> str:
    """The text can pass for no record of ours, and needs no long fence."""
    return fenced(re.sub("`{9,}", "`" * 8, _cut(text, limit)).replace("<!-- triflux", "<!- triflux"))


def _cut(text: str, limit: int) -> str:
    return cut(printable(masked(text)).strip(), limit)


# The diff's lines


def commentable_lines(patch: str) -> set[int]:
    """The lines of the new file that GitHub's diff shows: the added ones, and three around each change."""
    shown, near, line = set[int](), set[int](), None
    for row in patch.split("\n"):
        if hunk := _HUNK.match(row):
            line = int(hunk[1])
        elif line is not None and row[:1] in ("+", "-", " "):
            if row[0] != " ":
                near.update(range(line - _CONTEXT_LINES, line + _CONTEXT_LINES + (row[0] == "+")))
            if row[0] != "-":
                shown.add(line)
                line += 1
    return shown & near


def _is_on_diff(claim: Claim, code: Callable[[str], Code]) -> bool:
    if not claim.file:
        return False
    found = code(claim.file)
    return _has_line(claim, found.text) and claim.line in commentable_lines(found.patch)


def _has_line(claim: Claim, text: str | None) -> bool:
    """A claim that quotes removed code has no line in the new file."""
    return bool(claim.line and text and (not claim.quote or find_quote(claim.quote, text)))


# What has been said before


def place(claim: Claim, text: str | None) -> Placed:
    if not (text and claim.line and _has_line(claim, text)):
        return Placed(claim, frozenset())
    last = claim.line + min((claim.quote or "").strip().count("\n"), _CONTEXT_LINES)
    anchors, seen = set(), Counter[str]()
    for number, row in enumerate(text.split("\n")[:last], start=1):
        seen[line := "".join(row.split())] += 1
        if number >= claim.line and line:
            anchors.add(hashlib.sha256(f"{seen[line]} {line}".encode()).hexdigest()[:12])
    return Placed(claim, frozenset(anchors))


def unsaid(new: Sequence[Placed], old: Sequence[Placed]) -> list[Placed]:
    """A finding repeats an earlier one with like wording, or else one on the same line. Each accounts for only one."""
    waiting, free = dict(enumerate(new)), dict(enumerate(old))
    for pair_up in (_same_wording, _same_point, _same_line):
        for one, other in list(pair_up(waiting, free)):
            if one in waiting and other in free:
                del waiting[one], free[other]
    return list(waiting.values())


def _same_wording(new: Mapping[int, Placed], old: Mapping[int, Placed]) -> Iterator[tuple[int, int]]:
    pairs = match_earlier(_shortened(new.values()), _shortened(old.values()))
    return ((list(new)[one], list(old)[other]) for one, other in pairs.items())


def _same_point(new: Mapping[int, Placed], old: Mapping[int, Placed]) -> Iterator[tuple[int, int]]:
    """As two reviewers' findings would be merged."""
    sides = {"new": new, "old": old}
    for merged in voting.tally([Review(name, name, _shortened(side.values())) for name, side in sides.items()]):
        members = {source.reviewer: list(sides[source.reviewer])[source.index] for source in merged.sources}
        if len(members) == len(sides):
            yield members["new"], members["old"]


def _same_line(new: Mapping[int, Placed], old: Mapping[int, Placed]) -> Iterator[tuple[int, int]]:
    for (one, ours), (other, theirs) in itertools.product(new.items(), old.items()):
        if ours.claim.file == theirs.claim.file and ours.anchors & theirs.anchors:
            yield one, other


def _shortened(placed: Collection[Placed]) -> list[Claim]:
    def short(text: str) -> str:
        return masked(text)[:_RECORDED_CHARS]

    claims = (each.claim for each in placed)
    return [
        Claim(short(c.title), short(c.body), c.severity, c.file, c.line, c.quote and short(c.quote)) for c in claims
    ]


def _record(placed: Placed) -> str:
    fields = dataclasses.asdict(_shortened([placed])[0]) | {"anchors": sorted(placed.anchors)}
    return f"<!-- triflux finding {base64.b64encode(json.dumps(fields).encode()).decode()} -->"


def recorded(texts: Iterable[str]) -> Iterator[Placed]:
    for text in texts:
        for encoded in _RECORD.findall(text):
            # Someone may have edited the comment.
            with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
                fields = json.loads(base64.b64decode(encoded))
                yield Placed(read_claims([fields])[0], frozenset(fields["anchors"]))
