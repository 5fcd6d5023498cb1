"""The one round in which grave disputes are put to those who did not raise them."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from tfx_plugin.consensus.findings import Finding
from tfx_plugin.consensus.voting import agreement

ENOUGH_AGREEMENT = 0.7
MAX_DISPUTES = 12


@dataclass(frozen=True)
class Ruling:
    """Only one whose quoted evidence is in the code gets this far."""

    lane: str
    vendor: str
    confirms: bool
    evidence: str


def disputes(findings: Sequence[Finding]) -> list[Finding]:
    if agreement(findings) >= ENOUGH_AGREEMENT:
        return []
    grave = [f for f in findings if f.standing == "disputed" and f.severity in ("critical", "high")]
    return grave[:MAX_DISPUTES]


def settle(finding: Finding, rulings: Sequence[Ruling]) -> Finding:
    """A second vendor makes it agreed, and two against make it dismissed. Anything less leaves it to the user."""
    for_it = {ruling.vendor for ruling in rulings if ruling.confirms}
    against = {ruling.vendor for ruling in rulings} - for_it
    notes = [f"{'confirmed' if r.confirms else 'refuted'} by {r.lane}: {r.evidence}" for r in rulings]
    if for_it:
        finding = dataclasses.replace(finding, standing="agreed", votes=finding.votes + len(for_it))
    elif len(against) >= 2:
        finding = dataclasses.replace(finding, standing="dismissed")
    else:
        notes.append("the resolution round did not settle it, so it is yours to decide")
    return dataclasses.replace(finding, notes=[*finding.notes, *notes])
