"""What matching knows of the language of code review, in English and Korean."""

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
