"""Which claims describe the same fault."""

import functools
import itertools
import posixpath
from collections.abc import Iterator, Sequence

from tfx_plugin.consensus import similarity
from tfx_plugin.consensus.findings import Claim

THRESHOLD = 0.24
_SHORTLIST = 50
_PROSE_ON_THE_SPOT = 2.5
_CODE_ON_THE_SPOT = 0.4
_OTHER_KIND = 0.4
_OTHER_NAMES = 0.5
_REPEAT_ON_SAME_CODE = 0.5
_REPEAT_WITHOUT_CODE = 0.85

_SPOT_LINES = 2
_HALVING_LINES = 30


class _Comparison:
    """Claims, known by their positions, each to be held against the others."""

    def __init__(self, claims: Sequence[Claim]) -> None:
        self.claims = claims
        # Beside a body, a title counts twice.
        self.texts = ["\n".join([c.title, c.title, c.body]) if c.body else c.title for c in claims]
        self.vectors = similarity.vectors(self.texts)
        self._prose = functools.cache(lambda i: similarity.prose(self.vectors[i], self.texts[i], claims[i].quote or ""))

    def likeness(self, i: int, j: int, cosine: float | None = None) -> float:
        one, other = self.claims[i], self.claims[j]
        score = similarity.cosine(self.vectors[i], self.vectors[j]) if cosine is None else cosine
        if share_spot(one, other):
            # Any two faults on one line name the same code, so what counts is what else they say, and less will do.
            boost = _PROSE_ON_THE_SPOT if self.echoes(i, j) and self.echoes(j, i) else 1
            score = max(boost * self.prose_cosine(i, j), _CODE_ON_THE_SPOT * score)
        else:
            score *= nearness(one, other) * (_OTHER_NAMES if self.name_other_code(i, j) else 1)
        return score * (_OTHER_KIND if self.name_other_kinds(i, j) else 1)

    def repetition(self, i: int, j: int) -> float:
        """How surely one repeats the other; 0 in any doubt."""
        one, other = self.claims[i], self.claims[j]
        same_place = share_code(one, other) if one.quote or other.quote else True
        names, other_names = similarity.names(one.title), similarity.names(other.title)
        if not same_place or self.name_other_kinds(i, j) or (names - other_names and other_names - names):
            return 0
        if self.texts[i] == self.texts[j]:
            return 2 + (one.quote == other.quote)
        score = min(similarity.cosine(self.vectors[i], self.vectors[j]), self.prose_cosine(i, j))
        return score if score >= (_REPEAT_ON_SAME_CODE if one.quote else _REPEAT_WITHOUT_CODE) else 0

    def prose_cosine(self, i: int, j: int) -> float:
        return similarity.cosine(self._prose(i), self._prose(j))

    def echoes(self, i: int, j: int) -> bool:
        """Whether the one mentions the kind of fault that the other's title names, if it names any."""
        kinds = similarity.kinds(self.claims[j].title)
        return not kinds or not kinds.isdisjoint(self.vectors[i])

    def name_other_kinds(self, i: int, j: int) -> bool:
        ones, others = similarity.kinds(self.claims[i].title), similarity.kinds(self.claims[j].title)
        return bool(ones and others) and ones.isdisjoint(others)

    def name_other_code(self, i: int, j: int) -> bool:
        """Whether each title is about one identifier, which the other claim never mentions."""
        ones, others = similarity.names(self.claims[i].title), similarity.names(self.claims[j].title)
        return len(ones) == len(others) == 1 and ones.isdisjoint(self.vectors[j]) and others.isdisjoint(self.vectors[i])


def groups(claims: Sequence[Claim], authors: Sequence[str], threshold: float = THRESHOLD) -> list[list[int]]:
    """The claims' positions by fault, the most typical wording first.

    The likest pairs join first, and groups join only if they are alike on average, so no chain of near misses forms.
    """
    compared = _Comparison(claims)

    def are_apart(i: int, j: int) -> bool:
        # What one reviewer lists as two faults is two faults.
        return authors[i] == authors[j] or are_other_files(claims[i].file, claims[j].file)

    # On one spot, far less likeness of wording can do.
    least = threshold / 3 if any(claim.line or claim.quote for claim in claims) else threshold
    scores = {
        (min(i, j), max(i, j)): compared.likeness(i, j, cosine)
        for j, earlier in _neighbours(compared, authors, least)
        for cosine, i in itertools.islice((pair for pair in earlier if not are_apart(pair[1], j)), _SHORTLIST)
        if cosine >= threshold or share_spot(claims[i], claims[j])
    }

    def total_likeness(ones: list[int], others: list[int]) -> float:
        pairs = ((min(i, j), max(i, j)) for i in ones for j in others if i != j)
        return sum(scores.get(pair) or compared.likeness(*pair) for pair in pairs)

    def typical_first(group: list[int]) -> list[int]:
        return sorted(group, key=lambda i: (not claims[i].body, -total_likeness([i], group), -len(compared.texts[i])))

    group_of = [[i] for i in range(len(claims))]
    for _, (i, j) in sorted((-score, pair) for pair, score in scores.items() if score >= threshold):
        ones, others = group_of[i], group_of[j]
        if ones is others or any(are_apart(one, other) for one in ones for other in others):
            continue
        if total_likeness(ones, others) >= threshold * len(ones) * len(others):
            joined = sorted(ones + others)
            for member in joined:
                group_of[member] = joined
    return [typical_first(group) for i, group in enumerate(group_of) if group[0] == i]


def _neighbours(
    compared: _Comparison, authors: Sequence[str], least: float
) -> Iterator[tuple[int, list[tuple[float, int]]]]:
    """Each claim, with the like claims of earlier authors that may be about its file, the likest first."""
    shelves: dict[str, dict[str | None, dict[int, similarity.Vector]]] = {}
    for i, (claim, author) in enumerate(zip(compared.claims, authors, strict=True)):
        shelves.setdefault(author, {}).setdefault(file_name(claim), {})[i] = compared.vectors[i]
    index = functools.cache(lambda author, name: similarity.Index(shelves[author][name]))
    for count, by_file in enumerate(shelves.values()):
        for name, shelf in by_file.items():
            earlier = [
                index(author, other)
                for author in itertools.islice(shelves, count)
                for other in (shelves[author].keys() & {name, None} if name else shelves[author])
            ]
            for j, vector in shelf.items():
                yield j, sorted((pair for each in earlier for pair in each.like(vector, least)), reverse=True)


def counterparts(new: Sequence[Claim], old: Sequence[Claim]) -> dict[int, int]:
    """For each new claim that repeats an old one, that one's position. Strict, since a wrong match can hide a bug."""
    compared = _Comparison([*new, *old])
    pairs = [
        (-score, abs((new[i].line or 0) - (old[j].line or 0)), i, j)
        for i, j in itertools.product(range(len(new)), range(len(old)))
        if new[i].file == old[j].file and (score := compared.repetition(i, len(new) + j))
    ]
    found: dict[int, int] = {}
    for _, _, i, j in sorted(pairs):
        if i not in found and j not in found.values():
            found[i] = j
    return found


@functools.lru_cache(maxsize=2**16)
def are_other_files(one: str | None, other: str | None) -> bool:
    """Reviewers start a path at different folders, so one need only be the end of the other."""
    if not one or not other:
        return False
    return any(a != b for a, b in zip(_from_the_end(one), _from_the_end(other), strict=False))


def file_name(claim: Claim) -> str | None:
    return _from_the_end(claim.file)[0] if claim.file else None


def share_code(one: Claim, other: Claim) -> bool:
    """Whether one's quote is part of the other's, white space aside."""
    if not one.quote or not other.quote:
        return False
    shorter, longer = sorted(("".join(quote.split()) for quote in (one.quote, other.quote)), key=len)
    return bool(shorter) and shorter in longer


def share_spot(one: Claim, other: Claim) -> bool:
    return abs(one.line - other.line) <= _SPOT_LINES if one.line and other.line else share_code(one, other)


def nearness(one: Claim, other: Claim) -> float:
    """From 1, where nothing sets them apart, towards 0."""
    # The same code at another line is as likely a miscount as a second copy.
    if not one.line or not other.line or share_code(one, other):
        return 1
    return 1 / (1 + ((one.line - other.line) / _HALVING_LINES) ** 2)


def _from_the_end(path: str) -> list[str]:
    return posixpath.normpath(path.replace("\\", "/")).split("/")[::-1]
