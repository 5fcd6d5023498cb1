"""Deciding which claims describe the same problem, from their wording and their place in the code."""

import functools
import itertools
import math
import posixpath
import re
import struct
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from tfx_plugin.consensus.findings import Claim

THRESHOLD = 0.24
_MAX_CANDIDATES = 50
_SAME_LOCATION_PROSE_FACTOR = 2.5
_SAME_LOCATION_CODE_FACTOR = 0.4
_OTHER_KIND_FACTOR = 0.4
_OTHER_NAMES_FACTOR = 0.5
_REPEAT_ON_SAME_CODE = 0.5
_REPEAT_WITHOUT_CODE = 0.85

_SAME_LOCATION_LINES = 2
_HALVING_LINES = 30


STOP_WORDS = """
a an the and or but if then so as of to in on at by for from with into is are was were be been it its this that these
those which when where while will would can could may might should must has have had do does doesn don isn also there
instead rather than because since s t
가 이 은 는 을 를 에 의 로 와 과 도 에서 으로 수 것 그 및 때 경우 대신 대한 대해
있습 있다 있음 있어 있 합니 한다 해야 하 할 됩니 된다 되 될 입니 않습 않 않아 않고 않음
"""

COMMON_WORDS = """
not no never without only any all every new missing lack wrong incorrect invalid bad bug issue problem error fail
failure cause lead make use call return check handle fix potential possible possibly likely consider need ensure
allow function method variable value code line file result
누락 없습 없음 없 없어 없이 잘못 오류 버그 문제 실패 발생 사용 호출 반환 확인 검사 처리 가능 필요 함수 코드 값
"""
"""Words that could appear in any finding. They are listed because a review is too small to learn them from."""

BUG_KINDS = {
    "injection": r"inject|parameteri[sz]|(?:un)?saniti[sz]|unescaped|xss|sqli\b|인젝션|주입",
    "null": r"null|nil\b|none\b|nonetype|npe\b|널\b|널 ?포인터",
    "bounds": r"off.by.one|out.of.(?:bounds|range)|index ?error|past the end|범위를 (?:벗어|넘|초과)",
    "zero": r"(?:divi\w+|modulo) by (?:zero|0)|zero.?division|0으로 나",
    "operator": r"(?:wrong|incorrect) (?:operator|sign)|subtract|minus\b|inverted|flipped|연산자|뺄셈|빼[고는기]|뺍",
    "rounding": r"round(?:s|ed|ing)|precision|ceil|floor|integer division|반올림",
    "twice": r"twice|duplicat|(?:non.?)?idempot|두 번|중복",
    "race": r"races?\b|concurren|thread.?safe|toctou|(?:non.?)?atomic|경쟁|동시성",
    "leak": r"leak|unclosed|context manager|(?:not|never) (?:closed|released|freed)|누수|닫[지히]",
    "access": r"(?:un)?authori[sz]|permission|privilege|access control|권한",
    "secret": r"secret|hard.?coded (?:password|credential|api.key|token)|비밀",
    "speed": r"slow|performance|inefficien|quadratic|n\+1|성능|느[리립려]",
    "await": r"(?:un)?await|fire.and.forget",
    "unused": r"unused|dead code|unreachable|never used|미사용|사용되지 않",
    "typo": r"typo|misspel|spelling|오타",
}
"""Well-known kinds of bug, each with a pattern for the start of the words that name it."""


Vector = dict[str, float]

_WORD = re.compile(r"[가-힣]+|[^\W가-힣]+")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_IDENTIFIER = re.compile(r"\b(?=\w*?(?:[a-z]_[a-z]|[a-z][A-Z]))\w+", re.ASCII)
_ENDING = re.compile(r"(?<=...)(?:ations?|ing|ions?|i?e[ds]|l?y|(?<!s)s|e)$")
_PARTICLE = re.compile(r"(?<=.)(?:으로|에서|[을를은는이])$")
_KIND = re.compile(r"\b(?=\w)(?:" + "|".join(f"(?P<{kind}>{names})" for kind, names in BUG_KINDS.items()) + ")")
_STOP_WORDS = frozenset(STOP_WORDS.split())
_COMMON_WORD_WEIGHT = 0.4
_USUAL_REVIEWERS = 3
_STEM_LETTERS = 7
_SCALE = 2**15


class _Comparison:
    """Compares claims with each other. A claim is identified by its index in the list."""

    def __init__(self, claims: Sequence[Claim]) -> None:
        self.claims = claims
        # Beside a body, a title counts twice.
        self.texts = ["\n".join([c.title, c.title, c.body]) if c.body else c.title for c in claims]
        self.vectors = term_vectors(self.texts)
        self._prose = functools.cache(lambda i: prose_vector(self.vectors[i], self.texts[i], claims[i].quote or ""))

    def similarity(self, i: int, j: int, cosine: float | None = None) -> float:
        one, other = self.claims[i], self.claims[j]
        score = cosine_similarity(self.vectors[i], self.vectors[j]) if cosine is None else cosine
        if share_location(one, other):
            # Any two claims about one line name the same code, so only their other words count, at a lower bar.
            boost = _SAME_LOCATION_PROSE_FACTOR if self.mentions_kind(i, j) and self.mentions_kind(j, i) else 1
            score = max(boost * self.prose_cosine(i, j), _SAME_LOCATION_CODE_FACTOR * score)
        else:
            score *= nearness(one, other) * (_OTHER_NAMES_FACTOR if self.name_other_code(i, j) else 1)
        return score * (_OTHER_KIND_FACTOR if self.name_other_kinds(i, j) else 1)

    def repetition(self, i: int, j: int) -> float:
        """How certain it is that one claim repeats the other, or 0 if there is any doubt."""
        one, other = self.claims[i], self.claims[j]
        same_place = share_code(one, other) if one.quote or other.quote else True
        names, other_names = identifiers(one.title), identifiers(other.title)
        if not same_place or self.name_other_kinds(i, j) or (names - other_names and other_names - names):
            return 0
        if self.texts[i] == self.texts[j]:
            return 2 + (one.quote == other.quote)
        score = min(cosine_similarity(self.vectors[i], self.vectors[j]), self.prose_cosine(i, j))
        return score if score >= (_REPEAT_ON_SAME_CODE if one.quote else _REPEAT_WITHOUT_CODE) else 0

    def prose_cosine(self, i: int, j: int) -> float:
        return cosine_similarity(self._prose(i), self._prose(j))

    def mentions_kind(self, i: int, j: int) -> bool:
        """Whether claim `i` mentions the kind of bug that the title of claim `j` names, if it names any."""
        kinds = bug_kinds(self.claims[j].title)
        return not kinds or not kinds.isdisjoint(self.vectors[i])

    def name_other_kinds(self, i: int, j: int) -> bool:
        ones, others = bug_kinds(self.claims[i].title), bug_kinds(self.claims[j].title)
        return bool(ones and others) and ones.isdisjoint(others)

    def name_other_code(self, i: int, j: int) -> bool:
        """Whether each title is about one identifier, which the other claim never mentions."""
        ones, others = identifiers(self.claims[i].title), identifiers(self.claims[j].title)
        return len(ones) == len(others) == 1 and ones.isdisjoint(self.vectors[j]) and others.isdisjoint(self.vectors[i])


def groups(claims: Sequence[Claim], authors: Sequence[str], threshold: float = THRESHOLD) -> list[list[int]]:
    """The claims' indexes, grouped by the problem that they describe, with the most typical wording first.

    The most similar pairs join first. Groups join only if they are similar on average, so near misses cannot chain.
    """
    compared = _Comparison(claims)

    def are_apart(i: int, j: int) -> bool:
        # Two claims by one reviewer are always two problems.
        return authors[i] == authors[j] or are_other_files(claims[i].file, claims[j].file)

    # Claims about the same lines can match with far less similar wording.
    least = threshold / 3 if any(claim.line or claim.quote for claim in claims) else threshold
    scores = {
        (min(i, j), max(i, j)): compared.similarity(i, j, cosine)
        for j, earlier in _neighbours(compared, authors, least)
        for cosine, i in itertools.islice((pair for pair in earlier if not are_apart(pair[1], j)), _MAX_CANDIDATES)
        if cosine >= threshold or share_location(claims[i], claims[j])
    }

    def total_similarity(ones: list[int], others: list[int]) -> float:
        pairs = ((min(i, j), max(i, j)) for i in ones for j in others if i != j)
        return sum(scores.get(pair) or compared.similarity(*pair) for pair in pairs)

    def typical_first(group: list[int]) -> list[int]:
        return sorted(group, key=lambda i: (not claims[i].body, -total_similarity([i], group), -len(compared.texts[i])))

    group_of = [[i] for i in range(len(claims))]
    for _, (i, j) in sorted((-score, pair) for pair, score in scores.items() if score >= threshold):
        ones, others = group_of[i], group_of[j]
        if ones is others or any(are_apart(one, other) for one in ones for other in others):
            continue
        if total_similarity(ones, others) >= threshold * len(ones) * len(others):
            joined = sorted(ones + others)
            for member in joined:
                group_of[member] = joined
    return [typical_first(group) for i, group in enumerate(group_of) if group[0] == i]


def _neighbours(
    compared: _Comparison, authors: Sequence[str], least: float
) -> Iterator[tuple[int, list[tuple[float, int]]]]:
    """Each claim, with the similar claims of earlier authors that may be about its file, the most similar first."""
    by_author: dict[str, dict[str | None, dict[int, Vector]]] = {}
    for i, (claim, author) in enumerate(zip(compared.claims, authors, strict=True)):
        by_author.setdefault(author, {}).setdefault(file_name(claim), {})[i] = compared.vectors[i]
    index = functools.cache(lambda author, name: VectorIndex(by_author[author][name]))
    for count, by_file in enumerate(by_author.values()):
        for name, in_file in by_file.items():
            earlier = [
                index(author, other)
                for author in itertools.islice(by_author, count)
                for other in (by_author[author].keys() & {name, None} if name else by_author[author])
            ]
            for j, vector in in_file.items():
                yield j, sorted((pair for each in earlier for pair in each.similar_to(vector, least)), reverse=True)


def match_earlier(new: Sequence[Claim], old: Sequence[Claim]) -> dict[int, int]:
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


def share_location(one: Claim, other: Claim) -> bool:
    return abs(one.line - other.line) <= _SAME_LOCATION_LINES if one.line and other.line else share_code(one, other)


def nearness(one: Claim, other: Claim) -> float:
    """1 if the claims are at the same place or have none, falling towards 0 with the distance between them."""
    # The same code at another line is as likely a miscount as a second copy.
    if not one.line or not other.line or share_code(one, other):
        return 1
    return 1 / (1 + ((one.line - other.line) / _HALVING_LINES) ** 2)


def _from_the_end(path: str) -> list[str]:
    return posixpath.normpath(path.replace("\\", "/")).split("/")[::-1]


# Text similarity for the language of code review, in English and Korean


def term_vectors(texts: Sequence[str]) -> list[Vector]:
    """A TF-IDF vector for each text, of length 1 or empty. A term weighs more the fewer of these texts have it."""
    counts = [Counter(_terms(text)) for text in texts]
    spread = Counter(itertools.chain.from_iterable(counts))
    # A word must not lose weight just because every reviewer of one problem used it.
    weights = {
        term: 1 + math.log((_USUAL_REVIEWERS + len(texts)) / max(n, _USUAL_REVIEWERS)) for term, n in spread.items()
    }
    for term in weights.keys() & _terms(COMMON_WORDS):
        weights[term] *= _COMMON_WORD_WEIGHT
    return [_unit({term: (1 + math.log(n)) * weights[term] for term, n in count.items()}) for count in counts]


def cosine_similarity(one: Vector, other: Vector) -> float:
    return math.fsum(one[term] * other[term] for term in one.keys() & other.keys())


class VectorIndex:
    """A set of vectors, keyed by index, that another vector can be compared with all at once.

    A term's weights in all of them lie side by side in one integer, 32 bits each, so that one multiplication does
    the work of a loop over them.
    """

    def __init__(self, vectors: Mapping[int, Vector]) -> None:
        self._positions, self._columns = list(vectors), dict[str, int]()
        for place, vector in enumerate(vectors.values()):
            for term, weight in vector.items():
                self._columns[term] = self._columns.get(term, 0) + (round(weight * _SCALE) << 32 * place)

    def similar_to(self, vector: Vector, least: float) -> list[tuple[float, int]]:
        """The cosine and position of those that reach `least`."""
        columns, count, floor = self._columns, len(self._positions), least * _SCALE**2
        row = sum([round(vector[term] * _SCALE) * columns[term] for term in vector.keys() & columns.keys()])
        products = struct.unpack(f"<{count}I", row.to_bytes(4 * count, "little"))
        return [(n / _SCALE**2, i) for i, n in zip(self._positions, products, strict=True) if n >= floor]


def prose_vector(vector: Vector, text: str, code: str) -> Vector:
    """The vector of `text`, less its identifiers and the words of `code`."""
    unwanted = {stem for word in _IDENTIFIER.findall(text) + _WORD.findall(code) for stem in _stems(word)}
    return _unit({term: weight for term, weight in vector.items() if term not in unwanted})


@functools.lru_cache(maxsize=4096)
def identifiers(text: str) -> frozenset[str]:
    """The words that are plainly identifiers, such as get_user and getUser, in one spelling."""
    return frozenset(_stems(word)[0] for word in _IDENTIFIER.findall(text))


@functools.lru_cache(maxsize=4096)
def bug_kinds(text: str) -> frozenset[str]:
    return frozenset(f"kind:{found.lastgroup}" for found in _KIND.finditer(text.lower()))


def _terms(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", text)
    # By the line, so that a title is searched once, however often it is asked about.
    named = frozenset().union(*map(bug_kinds, text.split("\n")))
    return [*itertools.chain.from_iterable(map(_stems, _WORD.findall(text))), *sorted(named)]


@functools.lru_cache(maxsize=2**16)
def _stems(word: str) -> list[str]:
    """An identifier counts whole and by its parts, so that `getUserId` meets both `get_user_id` and "user ids"."""
    if "가" <= word[0] <= "힣":
        # Most Korean stems have two syllables, and all inflection comes after.
        parts = [_PARTICLE.sub("", word)[:2]]
    else:
        parts = [part.lower() for part in (_PART.findall(word) if word.isascii() else [word])]
    whole = ["".join(parts)] if len(parts) > 1 else []
    stems = (_ENDING.sub("", part) for part in parts if part not in _STOP_WORDS)
    return whole + [stem[:_STEM_LETTERS] if stem.isalpha() else stem for stem in stems]


def _unit(vector: Vector) -> Vector:
    length = math.hypot(*vector.values())
    return {term: weight / length for term, weight in vector.items()}
