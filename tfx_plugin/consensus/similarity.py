"""What matching knows of the language of code review, in English and Korean."""

import functools
import itertools
import math
import re
import struct
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence

FILLER = """
a an the and or but if then so as of to in on at by for from with into is are was were be been it its this that these
those which when where while will would can could may might should must has have had do does doesn don isn also there
instead rather than because since s t
가 이 은 는 을 를 에 의 로 와 과 도 에서 으로 수 것 그 및 때 경우 대신 대한 대해
있습 있다 있음 있어 있 합니 한다 해야 하 할 됩니 된다 되 될 입니 않습 않 않아 않고 않음
"""

COMMONPLACE = """
not no never without only any all every new missing lack wrong incorrect invalid bad bug issue problem error fail
failure cause lead make use call return check handle fix potential possible possibly likely consider need ensure
allow function method variable value code line file result
누락 없습 없음 없 없어 없이 잘못 오류 버그 문제 실패 발생 사용 호출 반환 확인 검사 처리 가능 필요 함수 코드 값
"""
"""Words that fit any finding. A few findings are too few to learn that from."""

KINDS = {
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
"""Well-known kinds of fault, each with the ways in which its name begins."""


Vector = dict[str, float]

_WORD = re.compile(r"[가-힣]+|[^\W가-힣]+")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_NAME = re.compile(r"\b(?=\w*?(?:[a-z]_[a-z]|[a-z][A-Z]))\w+", re.ASCII)
_ENDING = re.compile(r"(?<=...)(?:ations?|ing|ions?|i?e[ds]|l?y|(?<!s)s|e)$")
_PARTICLE = re.compile(r"(?<=.)(?:으로|에서|[을를은는이])$")
_KIND = re.compile(r"\b(?=\w)(?:" + "|".join(f"(?P<{kind}>{names})" for kind, names in KINDS.items()) + ")")
_FILLER = frozenset(FILLER.split())
_COMMONPLACE_WEIGHT = 0.4
_USUAL_PANEL = 3
_STEM_LETTERS = 7
_SCALE = 2**15


def vectors(texts: Sequence[str]) -> list[Vector]:
    """Of length 1, or empty. A term weighs more the fewer of these texts have it."""
    counts = [Counter(_terms(text)) for text in texts]
    spread = Counter(itertools.chain.from_iterable(counts))
    # A word is no less telling because each reviewer of one fault used it.
    weights = {term: 1 + math.log((_USUAL_PANEL + len(texts)) / max(n, _USUAL_PANEL)) for term, n in spread.items()}
    for term in weights.keys() & _terms(COMMONPLACE):
        weights[term] *= _COMMONPLACE_WEIGHT
    return [_unit({term: (1 + math.log(n)) * weights[term] for term, n in count.items()}) for count in counts]


def cosine(one: Vector, other: Vector) -> float:
    return math.fsum(one[term] * other[term] for term in one.keys() & other.keys())


class Index:
    """Some vectors, by their positions, to be compared with others all at once.

    A term's weights in all of them lie side by side in one integer, 32 bits each, so that one multiplication does
    the work of a loop over them.
    """

    def __init__(self, vectors: Mapping[int, Vector]) -> None:
        self._positions, self._columns = list(vectors), dict[str, int]()
        for place, vector in enumerate(vectors.values()):
            for term, weight in vector.items():
                self._columns[term] = self._columns.get(term, 0) + (round(weight * _SCALE) << 32 * place)

    def like(self, vector: Vector, least: float) -> list[tuple[float, int]]:
        """The cosine and position of those that reach `least`."""
        columns, count, floor = self._columns, len(self._positions), least * _SCALE**2
        row = sum([round(vector[term] * _SCALE) * columns[term] for term in vector.keys() & columns.keys()])
        products = struct.unpack(f"<{count}I", row.to_bytes(4 * count, "little"))
        return [(n / _SCALE**2, i) for i, n in zip(self._positions, products, strict=True) if n >= floor]


def prose(vector: Vector, text: str, code: str) -> Vector:
    """The vector of `text`, less its identifiers and the words of `code`."""
    unwanted = {stem for word in _NAME.findall(text) + _WORD.findall(code) for stem in _stems(word)}
    return _unit({term: weight for term, weight in vector.items() if term not in unwanted})


@functools.lru_cache(maxsize=4096)
def names(text: str) -> frozenset[str]:
    """The words that are plainly identifiers, such as get_user and getUser, in one spelling."""
    return frozenset(_stems(word)[0] for word in _NAME.findall(text))


@functools.lru_cache(maxsize=4096)
def kinds(text: str) -> frozenset[str]:
    return frozenset(f"kind:{found.lastgroup}" for found in _KIND.finditer(text.lower()))


def _terms(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", text)
    # By the line, so that a title is searched once, however often it is asked about.
    named = frozenset().union(*map(kinds, text.split("\n")))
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
    stems = (_ENDING.sub("", part) for part in parts if part not in _FILLER)
    return whole + [stem[:_STEM_LETTERS] if stem.isalpha() else stem for stem in stems]


def _unit(vector: Vector) -> Vector:
    length = math.hypot(*vector.values())
    return {term: weight / length for term, weight in vector.items()}
