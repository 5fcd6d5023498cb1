"""Comparing findings with earlier reviews (new, still open, fixed or dismissed), and how often each lane was right."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from tfx_plugin.consensus.findings import Finding
from tfx_plugin.consensus.matching import match_earlier

State = Literal["open", "accepted", "dismissed", "fixed"]


@dataclass(frozen=True)
class Entry:
    finding: Finding
    run: str
    branch: str
    content: str
    """A digest of the finding's file, as it was reviewed."""
    state: State = "open"
    was_real: bool | None = None
    """As the user ruled, or else as the resolution round did."""
    had_quote: bool = True
    """Whether its quote was in that file, and not among the lines that the change removed."""


def match_known(findings: Sequence[Finding], entries: Sequence[Entry]) -> list[Finding]:
    """Findings that were raised before keep their id, and stay dismissed if they were."""
    known = [entry for entry in entries if entry.state != "fixed"]
    pairs = match_earlier(findings, [entry.finding for entry in known])
    taken = {entry.finding.id for entry in known}
    return [
        _as_repeat(finding, known[pairs[place]]) if place in pairs else _with_free_id(finding, taken)
        for place, finding in enumerate(findings)
    ]


def follow_up(entry: Entry, *, quote_flipped: bool, code_changed: bool, was_reviewed: bool) -> Finding | None:
    """What has become of an open finding that no reviewer raised this time. None if nothing can be said."""
    if quote_flipped:
        note = "the quoted code is gone" if entry.had_quote else "the removed code is back"
        return dataclasses.replace(entry.finding, history="fixed", notes=[note])
    if not was_reviewed:
        return None
    if code_changed:
        return dataclasses.replace(entry.finding, history="fixed", notes=["its file changed, and nobody raises it now"])
    note = f"nobody raised it this time, but its code is unchanged; `tfx findings close {entry.finding.id}` closes it"
    return dataclasses.replace(entry.finding, history="open", notes=[note])


def weights(entries: Iterable[Entry]) -> dict[str, float]:
    """Each lane's weight, from 0 to 2. Every lane starts at 1, as if it had been right once and wrong once."""
    right: Counter[str] = Counter()
    ruled: Counter[str] = Counter()
    for entry in entries:
        if entry.was_real is not None:
            lanes = {source.reviewer for source in entry.finding.sources}
            ruled.update(lanes)
            right.update(lanes if entry.was_real else ())
    return {lane: 2 * (right[lane] + 1) / (count + 2) for lane, count in sorted(ruled.items())}


def _as_repeat(finding: Finding, entry: Entry) -> Finding:
    finding = dataclasses.replace(finding, id=entry.finding.id, history="open")
    if entry.state == "dismissed":
        return dataclasses.replace(finding, standing="dismissed", notes=["you dismissed it earlier"])
    return finding


def _with_free_id(finding: Finding, taken: set[str]) -> Finding:
    while finding.id in taken:
        finding = dataclasses.replace(finding, id=f"{finding.id}x")
    return finding
