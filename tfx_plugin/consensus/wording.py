"""How alike two texts are: the cosine of their TF-IDF vectors."""

import functools
import math
import re
from collections import Counter
from collections.abc import Sequence

Vector = dict[str, float]

_WORD = re.compile(r"[가-힣]+|[^\W가-힣]+")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_ENDING = re.compile(r"(?<=...)(?:ation|ing|ion|ed|es|ly|(?<!s)s|e)$")
_FILLER = frozenset(
    """a an the and or but if then so as of to in on at by for from with into is are was were be been it its this that
    these those which when where while will would can could may might should must has have had do does also there
    instead rather than because since""".split()  # noqa: SIM905
)


def vectors(texts: Sequence[str]) -> list[Vector]:
    counts = [Counter(term for word in _WORD.findall(text) for term in _terms(word)) for text in texts]
    spread = Counter(term for count in counts for term in count)
    rarity = {term: 1 + math.log((1 + len(texts)) / (1 + n)) for term, n in spread.items()}
    return [_unit({term: (1 + math.log(n)) * rarity[term] for term, n in count.items()}) for count in counts]


def cosine(one: Vector, other: Vector) -> float:
    return math.fsum(one[term] * other[term] for term in one.keys() & other.keys())


@functools.cache
def _terms(word: str) -> list[str]:
    if "가" <= word[0] <= "힣":
        return [word[:2]]
    parts = [part.lower() for part in _PART.findall(word)] if word.isascii() else [word.lower()]
    return [_ENDING.sub("", part) for part in parts if part not in _FILLER]


def _unit(vector: Vector) -> Vector:
    length = math.hypot(*vector.values())
    return {term: weight / length for term, weight in vector.items()}
