"""Deciding which claims describe the same problem, from their wording and their place in the code.

A missed match shows one problem twice, but a wrong one gives a vote that nobody cast. So doubt keeps claims apart.
"""

import functools
import itertools
import math
import posixpath
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

from tfx_plugin.consensus.findings import Claim
from tfx_plugin.consensus.wording import Vocabulary, bug_kinds, cosine, identifiers, is_praise

THRESHOLD = 0.24
_USUAL_TERMS = 24
_MAX_BREVITY_FACTOR = 1.4
_CODE_FACTOR = 0.3
_OTHER_KIND_FACTOR = 0.4
_OTHER_NAMES_FACTOR = 0.5
_SAME_PLACE_LINES = 2
_HALVING_LINES = 5

_REPEAT_ON_SAME_CODE = 0.5
_REPEAT_WITHOUT_CODE = 0.85

_CLAIMS_PER_TERM = 24
_MAX_CANDIDATES = 12


class _Comparison:
    """Compares claims with each other. A claim is identified by its index in the list."""

    def __init__(self, claims: Sequence[Claim], authors: Sequence[str]) -> None:
        self.claims, self._authors = claims, authors
        # Beside a body, a title counts twice.
        self.texts = ["\n".join([c.title, c.title, c.body]) if c.body else c.title for c in claims]
        vocabulary = Vocabulary(self.texts)
        self._vectors = vocabulary.vectors
        self._prose = functools.cache(lambda i: vocabulary.prose(i, claims[i].quote or ""))
        self._is_praise = [is_praise(claim.title) for claim in claims]

    def are_apart(self, i: int, j: int) -> bool:
        # Two claims by one reviewer are always two problems.
        return (
            self._authors[i] == self._authors[j]
            or self._is_praise[i] != self._is_praise[j]
            or _are_other_files(self.claims[i].file, self.claims[j].file)
        )

    def candidates(self, least: float) -> Iterator[tuple[int, int]]:
        """The pairs that are worth comparing, whose shared terms give a cosine of `least` or more.

        Each term remembers only the last few claims that had it, so that time grows with the number of claims and
        not with its square. The claims go by in the order of their places, so those few are the nearest.
        """
        claims = self.claims
        recent: dict[str, deque[tuple[int, float]]] = defaultdict(lambda: deque(maxlen=_CLAIMS_PER_TERM))
        for j in sorted(range(len(claims)), key=lambda i: (_path(claims[i].file), claims[i].line or 0, self.texts[i])):
            shared: dict[int, float] = defaultdict(float)
            for term, weight in self._vectors[j].items():
                for i, other_weight in (earlier := recent[term]):
                    shared[i] += weight * other_weight
                earlier.append((j, weight))
            similar = [i for i, score in shared.items() if score >= least and not self.are_apart(i, j)]
            for i in sorted(similar, key=lambda i: -shared[i])[:_MAX_CANDIDATES]:
                yield min(i, j), max(i, j)

    def similarity(self, i: int, j: int) -> float:
        one, other = self.claims[i], self.claims[j]
        score = cosine(self._vectors[i], self._vectors[j])
        if (one.line and other.line) or _share_code(one, other):
            # Claims about nearby lines name the same code whatever their point, so it is their prose that counts.
            prose = cosine(self._prose(i), self._prose(j)) * self._length_factor(i, j)
            score = max(prose, _CODE_FACTOR * score) * _nearness(one, other)
        if self._name_other_code(i, j):
            score *= _OTHER_NAMES_FACTOR
        return score * (_OTHER_KIND_FACTOR if self._name_other_kinds(i, j) else 1)

    def repetition(self, i: int, j: int) -> float:
        """How certain it is that one claim repeats the other, or 0 if there is any doubt."""
        one, other = self.claims[i], self.claims[j]
        same_place = _share_code(one, other) or not (one.quote or other.quote)
        names, other_names = identifiers(one.title), identifiers(other.title)
        if not same_place or self._name_other_kinds(i, j) or (names - other_names and other_names - names):
            return 0
        if self.texts[i] == self.texts[j]:
            return 2 + (one.quote == other.quote)
        score = min(cosine(self._vectors[i], self._vectors[j]), cosine(self._prose(i), self._prose(j)))
        return score if score >= (_REPEAT_ON_SAME_CODE if one.quote else _REPEAT_WITHOUT_CODE) else 0

    def _length_factor(self, i: int, j: int) -> float:
        """Long claims share many words merely by describing the same code, and short ones have few to share.

        Short ones get the benefit only if a quote tells which of their words are the code's.
        """
        terms = math.sqrt(len(self._vectors[i]) * len(self._vectors[j])) or 1
        most = _MAX_BREVITY_FACTOR if _share_code(self.claims[i], self.claims[j]) else 1
        return min(most, math.sqrt(_USUAL_TERMS / terms))

    def _name_other_kinds(self, i: int, j: int) -> bool:
        ones, others = bug_kinds(self.claims[i].title), bug_kinds(self.claims[j].title)
        return bool(ones and others) and ones.isdisjoint(others)

    def _name_other_code(self, i: int, j: int) -> bool:
        """Whether each title is about one identifier, which the other claim never mentions."""
        ones, others = identifiers(self.claims[i].title), identifiers(self.claims[j].title)
        return (
            len(ones) == len(others) == 1 and ones.isdisjoint(self._vectors[j]) and others.isdisjoint(self._vectors[i])
        )


def groups(claims: Sequence[Claim], authors: Sequence[str], threshold: float = THRESHOLD) -> list[list[int]]:
    """The claims' indexes, grouped by the problem that they describe, with the most typical wording first.

    The most similar pairs join first. Groups join only if they are similar on average, so near misses cannot chain.
    """
    compared = _Comparison(claims, authors)
    similarity = functools.cache(compared.similarity)

    def total_similarity(ones: list[int], others: list[int]) -> float:
        return sum(similarity(min(i, j), max(i, j)) for i in ones for j in others if i != j)

    def typical_first(group: list[int]) -> list[int]:
        return sorted(group, key=lambda i: (not claims[i].body, -total_similarity([i], group), -len(compared.texts[i])))

    group_of = [[i] for i in range(len(claims))]
    pairs = [pair for pair in compared.candidates(threshold / 2) if similarity(*pair) >= threshold]
    for i, j in sorted(pairs, key=lambda pair: (-similarity(*pair), pair)):
        ones, others = group_of[i], group_of[j]
        if ones is others or any(itertools.starmap(compared.are_apart, itertools.product(ones, others))):
            continue
        if total_similarity(ones, others) >= threshold * len(ones) * len(others):
            joined = sorted(ones + others)
            for member in joined:
                group_of[member] = joined
    return [typical_first(group) for i, group in enumerate(group_of) if group[0] == i]


def match_earlier(new: Sequence[Claim], old: Sequence[Claim]) -> dict[int, int]:
    """For each new claim that repeats an old one, that one's position. Strict, since a wrong match can hide a bug."""
    compared = _Comparison([*new, *old], ["new"] * len(new) + ["old"] * len(old))
    in_file = defaultdict(list)
    for j, claim in enumerate(old):
        in_file[claim.file].append(j)
    pairs = [
        (-score, abs((claim.line or 0) - (old[j].line or 0)), i, j)
        for i, claim in enumerate(new)
        for j in in_file[claim.file]
        if (score := compared.repetition(i, len(new) + j))
    ]
    found: dict[int, int] = {}
    for _, _, i, j in sorted(pairs):
        if i not in found and j not in found.values():
            found[i] = j
    return found


def _nearness(one: Claim, other: Claim) -> float:
    """1 if the claims are at the same place, falling towards 0 with the distance between them."""
    distance = abs((one.line or 0) - (other.line or 0))
    # The same code at another line is as likely a miscount as a second copy.
    if distance <= _SAME_PLACE_LINES or _share_code(one, other):
        return 1
    return 1 / (1 + (distance / _HALVING_LINES) ** 2)


def _share_code(one: Claim, other: Claim) -> bool:
    """Whether one's quote is part of the other's, white space aside."""
    if not one.quote or not other.quote:
        return False
    shorter, longer = sorted(("".join(quote.split()) for quote in (one.quote, other.quote)), key=len)
    return bool(shorter) and shorter in longer


@functools.lru_cache(maxsize=2**16)
def _are_other_files(one: str | None, other: str | None) -> bool:
    """Reviewers start a path at different folders, so one need only be the end of the other."""
    return any(a != b for a, b in zip(_path(one), _path(other), strict=False))


@functools.lru_cache(maxsize=4096)
def _path(file: str | None) -> list[str]:
    """The parts of a path, from its end."""
    return posixpath.normpath(file.replace("\\", "/")).split("/")[::-1] if file else []
