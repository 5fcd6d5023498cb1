"""Recognising a secret, so that it is refused before it is stored or shown."""

import itertools
import os
import re
from collections.abc import Sequence

_NAME = r"(?:authorization|cookie|key|token|secret|passw(?:or)?d|(?<![a-z])(?:pass|pat|pwd))"
# A path, a variable, a switch or the next flag is not the secret itself.
_HARMLESS = r"""["']?(?:[/~.&-]|(?:bearer +)?\$|(?:true|false)\b)"""
_NAMED_VALUE = re.compile(rf"{_NAME}(?:=|: |\": ?)(?!{_HARMLESS})\S", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"://[^/\s:@]*:[^/\s$@][^/\s@]*@")
_KNOWN_TOKEN = re.compile(r"\b(?:sk-|sk_live_|gh[pousr]_|github_pat_|glpat-|xox[abp]-|AKIA|AIza|eyJ)[\w-]{12}")
_SHORTEST = 8


def is_in(words: Sequence[str]) -> bool:
    """Whether a URL, a header or the words of a command line seem to hold a secret."""
    flags = [f"{flag}={value}" for flag, value in itertools.pairwise(words) if _takes_a_secret(flag)]
    held = [
        value
        for name, value in os.environ.items()
        if re.search(rf"{_NAME}$", name, re.IGNORECASE) and len(value) >= _SHORTEST and value[0] != "/"
    ]
    text = "\n".join([*words, *flags])
    return any(value in text for value in held) or any(
        pattern.search(text) for pattern in (_NAMED_VALUE, _PASSWORD_IN_URL, _KNOWN_TOKEN)
    )


def _takes_a_secret(flag: str) -> bool:
    return bool(re.fullmatch(r"--(?!no-)(?:[\w-]*(?:key|token|secret|password)|pass|pat)", flag, re.IGNORECASE))
