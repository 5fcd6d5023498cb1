"""From several reviews to ranked findings and a verdict, with one round of rulings on disputed findings."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from tfx_plugin.consensus import matching
from tfx_plugin.consensus.findings import SEVERITIES, Claim, Finding, Review, Severity, Source, Standing, Verdict

AGREED: tuple[Standing, ...] = ("unanimous", "agreed")
OPEN: tuple[Standing, ...] = (*AGREED, "disputed")
_ORDER: tuple[Standing, ...] = (*OPEN, "unfounded", "dismissed")
_ID_LENGTH = 6

ENOUGH_AGREEMENT = 0.7
MAX_DISPUTES = 12


def tally(reviews: Sequence[Review], *, weights: Mapping[str, float] = {}) -> list[Finding]:
    """One finding for each problem, ranked. `reviews` has every reviewer that answered, each with a unique name."""
    vendor_of = {review.reviewer: review.vendor for review in reviews}
    asked = set(vendor_of.values())
    sources: dict[tuple[str, Claim], list[Source]] = {}
    for review in sorted(reviews, key=lambda review: review.reviewer):
        for index, claim in enumerate(review.claims):
            source = Source(review.reviewer, index, claim.title, claim.body)
            sources.setdefault((review.reviewer, claim), []).append(source)
    said = list(sources)
    findings: dict[str, Finding] = {}
    for group in matching.groups([claim for _, claim in said], [reviewer for reviewer, _ in said]):
        members = [said[position] for position in group]
        claims = [claim for _, claim in members]
        ballots = [(vendor_of[reviewer], claim.severity) for reviewer, claim in members]
        vendors = sorted(dict(ballots))
        placed = max(claims, key=lambda claim: (bool(claim.file), bool(claim.quote), bool(claim.line)))
        finding = Finding(
            title=claims[0].title,
            body=claims[0].body,
            severity=_severity(ballots),
            file=placed.file,
            line=placed.line,
            quote=placed.quote,
            id=_free_id(claims[0], findings),
            votes=len(vendors),
            vendors=vendors,
            standing=_standing(len(vendors), len(asked)),
            one_reviewer=len(asked) == 1,
            sources=[source for position in sorted(group) for source in sources[said[position]]],
        )
        findings[finding.id] = finding
    return rank(list(findings.values()), weights)


def add_votes(finding: Finding, earlier: Finding, asked: Collection[str]) -> Finding:
    """The finding with the votes that an earlier review of the same code gave it. `asked` are the vendors of both."""
    absent = sorted(set(earlier.vendors) - set(finding.vendors))
    vendors = sorted([*finding.vendors, *absent])
    votes = max(len(vendors), earlier.votes)
    ballots = [(vendor, earlier.severity if vendor in absent else finding.severity) for vendor in vendors]
    # A vote that was a confirmation does not make it unanimous, and its note says where the vote came from.
    rests_on_earlier = earlier.standing == "agreed" and finding.votes < votes == earlier.votes
    return dataclasses.replace(
        finding,
        severity=_severity(ballots),
        votes=votes,
        vendors=vendors,
        standing="agreed" if rests_on_earlier else _standing(votes, len(asked)),
        notes=earlier.notes if rests_on_earlier else finding.notes,
        one_reviewer=votes == len(asked) == 1,
    )


def rank(findings: Sequence[Finding], weights: Mapping[str, float] = {}) -> list[Finding]:
    """The reproduced first; then by standing, severity, votes and the reviewers' weights, which are 1 unless given."""
    return sorted(
        findings,
        key=lambda finding: (
            _tier(finding),
            SEVERITIES.index(finding.severity),
            -finding.votes,
            _ORDER.index(finding.standing),
            -math.fsum(weights.get(name, 1) for name in {source.reviewer for source in finding.sources}),
            (finding.file or "", finding.line or 0),
            min((source.index for source in finding.sources), default=0),
            finding.id,
        ),
    )


def _tier(finding: Finding) -> int:
    if finding.is_reproduced and is_open(finding):
        return -1
    # A critical bug that two vendors saw comes before a nit that all three saw.
    return 0 if finding.standing in AGREED else _ORDER.index(finding.standing)


def is_open(finding: Finding) -> bool:
    return (finding.is_reproduced or finding.standing in OPEN) and finding.history != "fixed"


def group_of(finding: Finding) -> str:
    """What it is listed under: its standing, unless something says more about it."""
    if finding.history == "fixed":
        return "fixed"
    if finding.is_reproduced:
        return "reproduced"
    return "one_reviewer" if finding.one_reviewer and finding.standing == "disputed" else finding.standing


def agreement(findings: Sequence[Finding]) -> float:
    """The share of the open findings that are agreed; 1 if there are none."""
    agreed = [finding.standing in AGREED for finding in findings if is_open(finding)]
    return sum(agreed) / len(agreed) if agreed else 1.0


def verdict(findings: Sequence[Finding], *, complete: bool, alone: bool = False) -> Verdict:
    """`alone` is for a single vendor's review, in which nobody could have agreed."""
    if any(blocks(finding, alone) for finding in findings):
        return "changes"
    return "approve" if complete else "incomplete"


def blocks(finding: Finding, alone: bool) -> bool:
    is_doubted = not (alone or finding.one_reviewer or finding.is_reproduced or finding.standing in AGREED)
    least_severe: Severity = "high" if is_doubted else "medium"
    return is_open(finding) and SEVERITIES.index(finding.severity) <= SEVERITIES.index(least_severe)


def _standing(votes: int, asked: int) -> Standing:
    return "disputed" if votes < 2 else "unanimous" if votes >= asked else "agreed"


def _severity(ballots: Sequence[tuple[str, Severity]]) -> Severity:
    """The highest severity that at least half of the vendors give or exceed."""
    most_severe_first = sorted(ballots, key=lambda ballot: SEVERITIES.index(ballot[1]))
    by_vendor = sorted(dict(reversed(most_severe_first)).values(), key=SEVERITIES.index)
    return by_vendor[(len(by_vendor) - 1) // 2]


def _free_id(claim: Claim, taken: Mapping[str, Finding]) -> str:
    digest = json.dumps([claim.file, claim.line, claim.title, claim.body])
    while (digest := hashlib.sha256(digest.encode()).hexdigest())[:_ID_LENGTH] in taken:
        pass
    return digest[:_ID_LENGTH]


@dataclass(frozen=True)
class Ruling:
    """One lane's answer on a disputed finding. It counts only if the code that it quotes exists."""

    lane: str
    vendor: str
    confirms: bool
    evidence: str


def disputes(findings: Sequence[Finding]) -> list[Finding]:
    if agreement(findings) >= ENOUGH_AGREEMENT:
        return []
    severe = [f for f in findings if f.standing == "disputed" and f.severity in ("critical", "high")]
    return [finding for finding in severe if not finding.is_reproduced][:MAX_DISPUTES]


def settle(finding: Finding, rulings: Sequence[Ruling]) -> Finding:
    """A second vendor makes it agreed, and two against make it dismissed. Anything less leaves it to the user."""
    for_it = {ruling.vendor for ruling in rulings if ruling.confirms}
    against = {ruling.vendor for ruling in rulings} - for_it
    notes = [f"{'confirmed' if r.confirms else 'refuted'} by {r.lane}: {r.evidence}" for r in rulings]
    if for_it:
        vendors = sorted({*finding.vendors, *for_it})
        finding = dataclasses.replace(finding, standing="agreed", votes=finding.votes + len(for_it), vendors=vendors)
    elif len(against) >= 2:
        finding = dataclasses.replace(finding, standing="dismissed")
    else:
        notes.append("the resolution round did not settle it, so you need to decide")
    return dataclasses.replace(finding, notes=[*finding.notes, *notes])
