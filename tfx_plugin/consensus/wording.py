"""Text similarity for the language of code review, in English and Korean."""

import functools
import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

Vector = dict[str, float]

_STOP_LIST = """
a an the and or but if then so as of to in on at by for from with into is are was were be been it its this that these
those which when where while will would can could may might should must has have had do does doesn don isn also there
instead rather than because since s t
가 이 은 는 을 를 에 의 로 와 과 도 에서 으로 수 것 그 및 때 경우 대신 대한 대해
있습 있다 있음 있어 있 합니 한다 해야 하 할 됩니 된다 되 될 입니 않습 않 않아 않고 않음
"""

_COMMON_WORDS = """
not no never without only any all every new missing lack wrong incorrect invalid bad bug issue problem error fail
failure cause lead make use call return check handle fix potential possible possibly likely consider need ensure
allow function method variable value code line file result
누락 없습 없음 없 없어 없이 잘못 오류 버그 문제 실패 발생 사용 호출 반환 확인 검사 처리 가능 필요 함수 코드 값
"""
"""Words that could appear in any finding. They are listed because a review is too small to learn them from."""

_BUG_KINDS = {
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

_WORD = re.compile(r"[가-힣]+|[^\W가-힣]+")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_IDENTIFIER = re.compile(r"\b(?=\w*?(?:[a-z]_[a-z]|[a-z][A-Z]))\w+", re.ASCII)
_ENDING = re.compile(r"(?<=...)(?:ations?|ing|ions?|i?e[ds]|l?y|(?<!s)s|e)$")
_PARTICLE = re.compile(r"(?<=.)(?:으로|에서|[을를은는이])$")
_KIND = re.compile(r"\b(?=\w)(?:" + "|".join(f"(?P<{kind}>{names})" for kind, names in _BUG_KINDS.items()) + ")")
_STOP_WORDS = frozenset(_STOP_LIST.split())
_COMMON_WORD_WEIGHT = 0.4
_USUAL_REVIEWERS = 3
_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
_PRAISE = re.compile(
    r"\W*(?:good|nice|great|excellent|well done|lgtm|looks good|praise)\b(?![-_])|.*좋습니다\W*$", re.IGNORECASE
)


class Vocabulary:
    """TF-IDF over some texts: a term weighs more the fewer of them have it. Vectors have length 1, or are empty."""

    def __init__(self, texts: Sequence[str]) -> None:
        counts = [Counter(_terms(text)) for text in texts]
        spread = Counter(itertools.chain.from_iterable(counts))
        # A word must not lose weight just because every reviewer of one problem used it.
        self._weights = {
            term: 1 + math.log((_USUAL_REVIEWERS + len(texts)) / max(n, _USUAL_REVIEWERS)) for term, n in spread.items()
        }
        for term in self._weights.keys() & _terms(_COMMON_WORDS):
            self._weights[term] *= _COMMON_WORD_WEIGHT
        self._texts = texts
        self.vectors = [self._vector(count) for count in counts]

    def prose(self, index: int, quote: str) -> Vector:
        """A text's vector without its code: code spans, identifiers and the words of the code that it quotes."""
        text = self._texts[index]
        prose = _IDENTIFIER.sub(" ", _CODE.sub(" ", text))
        if prose == text and not quote:
            return self.vectors[index]
        kept = self.vectors[index].keys() - itertools.chain.from_iterable(map(_stems, _WORD.findall(quote)))
        return self._vector(Counter(term for term in _terms(prose) if term in kept))

    def _vector(self, count: Counter[str]) -> Vector:
        vector = {term: (1 + math.log(n)) * self._weights[term] for term, n in count.items()}
        length = math.hypot(*vector.values())
        return {term: weight / length for term, weight in vector.items()}


def cosine(one: Vector, other: Vector) -> float:
    return math.fsum(one[term] * other[term] for term in one.keys() & other.keys())


def is_praise(title: str) -> bool:
    return bool(_PRAISE.match(title))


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
    return whole + [_ENDING.sub("", part) for part in parts if part not in _STOP_WORDS]
