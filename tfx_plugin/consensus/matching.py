"""Which claims describe the same fault."""

import functools
import itertools
from collections.abc import Iterator, Sequence

from tfx_plugin.consensus import places, wording
from tfx_plugin.consensus.findings import Claim

THRESHOLD = 0.24
_SHORTLIST = 50
_PROSE_ON_THE_SPOT = 2.5
_CODE_ON_THE_SPOT = 0.4
_OTHER_KIND = 0.4
_OTHER_NAMES = 0.5
_REPEAT_ON_SAME_CODE = 0.5
_REPEAT_WITHOUT_CODE = 0.85


class _Comparison:
    """Claims, known by their positions, each to be held against the others."""

    def __init__(self, claims: Sequence[Claim]) -> None:
        self.claims = claims
        # Beside a body, a title counts twice.
        self.texts = ["\n".join([c.title, c.title, c.body]) if c.body else c.title for c in claims]
        self.vectors = wording.vectors(self.texts)
        self._prose = functools.cache(lambda i: wording.prose(self.vectors[i], self.texts[i], claims[i].quote or ""))

    def likeness(self, i: int, j: int, cosine: float | None = None) -> float:
        one, other = self.claims[i], self.claims[j]
        score = wording.cosine(self.vectors[i], self.vectors[j]) if cosine is None else cosine
        if places.share_spot(one, other):
            # Any two faults on one line name the same code, so what counts is what else they say, and less will do.
            boost = _PROSE_ON_THE_SPOT if self.echoes(i, j) and self.echoes(j, i) else 1
            score = max(boost * self.prose_cosine(i, j), _CODE_ON_THE_SPOT * score)
        else:
            score *= places.nearness(one, other) * (_OTHER_NAMES if self.name_other_code(i, j) else 1)
        return score * (_OTHER_KIND if self.name_other_kinds(i, j) else 1)

    def repetition(self, i: int, j: int) -> float:
        """How surely one repeats the other; 0 in any doubt."""
        one, other = self.claims[i], self.claims[j]
        same_place = places.share_code(one, other) if one.quote or other.quote else True
        names, other_names = wording.names(one.title), wording.names(other.title)
        if not same_place or self.name_other_kinds(i, j) or (names - other_names and other_names - names):
            return 0
        if self.texts[i] == self.texts[j]:
            return 2 + (one.quote == other.quote)
        score = min(wording.cosine(self.vectors[i], self.vectors[j]), self.prose_cosine(i, j))
        return score if score >= (_REPEAT_ON_SAME_CODE if one.quote else _REPEAT_WITHOUT_CODE) else 0

    def prose_cosine(self, i: int, j: int) -> float:
        return wording.cosine(self._prose(i), self._prose(j))

    def echoes(self, i: int, j: int) -> bool:
        """Whether the one mentions the kind of fault that the other's title names, if it names any."""
        kinds = wording.kinds(self.claims[j].title)
        return not kinds or not kinds.isdisjoint(self.vectors[i])

    def name_other_kinds(self, i: int, j: int) -> bool:
        ones, others = wording.kinds(self.claims[i].title), wording.kinds(self.claims[j].title)
        return bool(ones and others) and ones.isdisjoint(others)

    def name_other_code(self, i: int, j: int) -> bool:
        """Whether each title is about one identifier, which the other claim never mentions."""
        ones, others = wording.names(self.claims[i].title), wording.names(self.claims[j].title)
        return len(ones) == len(others) == 1 and ones.isdisjoint(self.vectors[j]) and others.isdisjoint(self.vectors[i])


def groups(claims: Sequence[Claim], authors: Sequence[str], threshold: float = THRESHOLD) -> list[list[int]]:
    """The claims' positions by fault, the most typical wording first.

    The likest pairs join first, and groups join only if they are alike on average, so no chain of near misses forms.
    """
    compared = _Comparison(claims)

    def are_apart(i: int, j: int) -> bool:
        # What one reviewer lists as two faults is two faults.
        return authors[i] == authors[j] or places.are_other_files(claims[i].file, claims[j].file)

    # On one spot, far less likeness of wording can do.
    least = threshold / 3 if any(claim.line or claim.quote for claim in claims) else threshold
    scores = {
        (min(i, j), max(i, j)): compared.likeness(i, j, cosine)
        for j, earlier in _neighbours(compared, authors, least)
        for cosine, i in itertools.islice((pair for pair in earlier if not are_apart(pair[1], j)), _SHORTLIST)
        if cosine >= threshold or places.share_spot(claims[i], claims[j])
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
    shelves: dict[str, dict[str | None, dict[int, wording.Vector]]] = {}
    for i, (claim, author) in enumerate(zip(compared.claims, authors, strict=True)):
        shelves.setdefault(author, {}).setdefault(places.file_name(claim), {})[i] = compared.vectors[i]
    index = functools.cache(lambda author, name: wording.Index(shelves[author][name]))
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
