"""Comparing findings with earlier reviews (new, still open, fixed or dismissed), and how often each lane was right."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from tfx_plugin.consensus import matching, voting
from tfx_plugin.consensus.findings import DISMISSED_BY_USER, SEVERITIES, Claim, Finding, Source

State = Literal["open", "accepted", "dismissed", "fixed"]

PULL_REQUEST = "pull request "
"""With the number, the `branch` of a pull request's findings. No real branch has a space in its name."""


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
    asked: list[str] = field(default_factory=list)
    """The vendors that have reviewed that code."""
    commit: str | None = None
    """The one that was reviewed last, unless that was the working tree."""
    fixed_by: str | None = None
    """The run that made its test pass."""


@dataclass(frozen=True)
class Known:
    """A stored finding that is not fixed, and what has become of its code."""

    entry: Entry
    is_unchanged: bool
    """Its file is as it was reviewed."""
    has_quote: bool

    @property
    def stands(self) -> bool:
        """Whether its code is still there, so that what was said of it still counts."""
        return self.is_unchanged or (self.entry.had_quote and self.has_quote)

    @property
    def can_be_reworded(self) -> bool:
        """Whether a wrong match with it would hide nothing: it is open, and its own wording would still be shown."""
        finding = self.entry.finding
        is_open = self.entry.state != "dismissed" and voting.is_open(finding)
        return self.stands and is_open and all(source.title for source in finding.sources)


def match_known(
    findings: Sequence[Finding], unfixed: Sequence[Known], asked: Collection[str], branch: str = ""
) -> list[Finding]:
    """Findings that were raised before keep their id, and stay dismissed if they were. `asked` are today's vendors.

    A pull request shares only dismissals with the user's branches and with other pull requests.
    """
    known = [each for each in unfixed if each.entry.state == "dismissed" or _pull(each.entry.branch) == _pull(branch)]
    repeats = _repeats(findings, known)
    pairs = repeats | _reworded(findings, known, repeats)
    taken = {each.entry.finding.id for each in unfixed}
    return [
        _as_repeat(finding, known[pairs[place]], asked, is_sure=place in repeats)
        if place in pairs
        else _with_free_id(finding, taken)
        for place, finding in enumerate(findings)
    ]


def follow_up(entry: Entry, *, quote_flipped: bool, code_changed: bool, was_reviewed: bool) -> Finding | None:
    """What has become of an open finding that no reviewer raised this time. None if nothing can be said."""
    if quote_flipped and (was_reviewed or not entry.finding.is_reproduced):
        note = "the quoted code is gone" if entry.had_quote else "the removed code is back"
        return dataclasses.replace(entry.finding, history="fixed", notes=[note])
    if not was_reviewed:
        return None
    if code_changed and entry.finding.is_reproduced and entry.finding.quote:
        note = "nobody raised it this time, but its quoted code is unchanged; --prove runs its test again"
        return dataclasses.replace(entry.finding, history="open", notes=[note])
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


def _pull(branch: str) -> str | None:
    return branch if branch.startswith(PULL_REQUEST) else None


def _repeats(findings: Sequence[Finding], known: Sequence[Known]) -> dict[int, int]:
    """For each finding that is in nearly the words of one of a known finding's reviewers, that one's position."""
    owners, wordings = _wordings(known, range(len(known)))
    found: dict[int, int] = {}
    for place, wording in matching.match_earlier(findings, wordings).items():
        found.setdefault(owners[wording], place)
    return {place: owner for owner, place in found.items()}


def _reworded(findings: Sequence[Finding], known: Sequence[Known], repeats: dict[int, int]) -> dict[int, int]:
    """The same for the rest, matched as two reviewers of one change are."""
    places = [place for place, finding in enumerate(findings) if finding.file and place not in repeats]
    owners, wordings = _wordings(known, (n for n, each in enumerate(known) if each.can_be_reworded))
    claims = [*(findings[place] for place in places), *wordings]
    found = {owner: place for place, owner in repeats.items()}
    for group in matching.groups(claims, ["new"] * len(places) + ["old"] * len(wordings)):
        new, old = min(group), max(group)
        if new != old and claims[new].file == claims[old].file:
            found.setdefault(owners[old - len(places)], places[new])
    return {place: owner for owner, place in found.items() if place not in repeats}


def _wordings(known: Sequence[Known], chosen: Iterable[int]) -> tuple[list[int], list[Claim]]:
    """Every wording of the chosen findings as a claim, and the position of the finding that each belongs to."""
    owners, wordings = [], []
    for n in chosen:
        finding = known[n].entry.finding
        for title, body in [(finding.title, finding.body), *((s.title, s.body) for s in finding.other_wordings)]:
            owners.append(n)
            wordings.append(Claim(title, body, finding.severity, finding.file, finding.line, finding.quote))
    return owners, wordings


def _as_repeat(finding: Finding, known: Known, asked: Collection[str], *, is_sure: bool) -> Finding:
    entry, earlier = known.entry, known.entry.finding
    finding = dataclasses.replace(finding, id=earlier.id, history="open")
    if known.stands:
        finding = voting.add_votes(finding, earlier, {*asked, *entry.asked, *earlier.vendors})
        finding = dataclasses.replace(finding, sources=_all_sources(finding, earlier))
    if known.is_unchanged and not is_sure:
        # If they are two problems after all, the lesser must not lift the other's block on approval.
        severity = min(finding.severity, earlier.severity, key=SEVERITIES.index)
        finding = dataclasses.replace(finding, severity=severity)
    if known.stands and earlier.reproduction and earlier.reproduction.reproduced:
        # The test shows what was claimed then.
        finding = dataclasses.replace(
            finding, title=earlier.title, body=earlier.body, reproduction=earlier.reproduction
        )
    if entry.state == "dismissed":
        return dataclasses.replace(finding, standing="dismissed", notes=[f"{DISMISSED_BY_USER} earlier"])
    if earlier.standing == "dismissed" and known.is_unchanged and set(asked) <= set(earlier.vendors):
        # Its author repeats it, and the vendors that refuted it are not here to do so again.
        return dataclasses.replace(finding, standing="dismissed", notes=earlier.notes)
    return finding


def _all_sources(finding: Finding, earlier: Finding) -> list[Source]:
    """Those of both, less the earlier ones whose reviewer has now said nearly the same."""

    def claim(source: Source) -> Claim:
        return Claim(source.title, source.body, quote=finding.quote)

    def is_repeated(old: Source) -> bool:
        now = [claim(new) for new in finding.sources if new.reviewer == old.reviewer]
        return bool(now and (not old.title or matching.match_earlier(now, [claim(old)])))

    kept = [source for source in earlier.sources if not is_repeated(source)]
    return sorted([*finding.sources, *kept], key=lambda source: source.reviewer)


def _with_free_id(finding: Finding, taken: set[str]) -> Finding:
    while finding.id in taken:
        finding = dataclasses.replace(finding, id=f"{finding.id}x")
    return finding
