"""The role that a request's own verb asks for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tfx_plugin.routing.table import Role, table

_OPENING_CHARS = 400
_QUOTED = re.compile(r"`[^`]*`|\"[^\"]*\"|“[^”]*”")
_CLAUSE_BREAK = re.compile(r"[.!?;,]\s+|\s+(?:and|then)\s+")
_COURTESY = re.compile(
    r"(?:(?:please|now|also|just|and|then|let's|(?:can|could|would) you|i (?:want|need) you to)\s+)*"
)
_STATEMENT = re.compile(r"(?:the|this|these|that|here|there|it|i|we|my|our|a|an|hi|hey|ok|don't|do not)\b")
_KOREAN_ENDING = r"[을를만]? ?(?:좀 ?)?(?:해|하고|한 ?[뒤후]|하라|하세요|부탁|줘|주세요|줄래|봐|라|고 |[.!?]*$)"


@dataclass(frozen=True)
class Intent:
    role: Role
    verb: str


def find_intent(task: str) -> Intent | None:
    """The first verb that writes, else the first verb: "review it and fix it" needs a writer."""
    # What follows the first line, and what stands in quotes, is material: a log, a document, a name.
    opening = _QUOTED.sub("…", task.lstrip()[:_OPENING_CHARS].partition("\n")[0]).strip().lower()
    intents = [*_english(opening), *_korean(opening)]
    return min(intents, key=lambda intent: intent.role.access == "read", default=None)


def _english(opening: str) -> Iterator[Intent]:
    for position, clause in enumerate(_CLAUSE_BREAK.split(opening)):
        words = clause[_COURTESY.match(clause).end() :]  # type: ignore[union-attr]
        found = [
            Intent(role, match[0])
            for role in table().roles.values()
            for verb in role.english
            if (position == 0 or not verb.startswith("^")) and (match := re.match(rf"(?:{verb})(?![\w-])", words))
        ]
        if found:
            yield max(found, key=lambda intent: len(intent.verb))
        elif position == 0 and not _STATEMENT.match(words):
            # It opens with a verb that we do not know, which may well need to write.
            return


def _korean(opening: str) -> Iterator[Intent]:
    if opening.isascii():
        return
    by_end: dict[int, Intent] = {}
    for role in table().roles.values():
        for stem in role.korean:
            for match in re.finditer(f"(?:{stem}){_KOREAN_ENDING}", opening):
                rival = by_end.get(match.end())
                if rival is None or len(match[0]) > len(rival.verb):
                    by_end[match.end()] = Intent(role, match[0])
    yield from (by_end[end] for end in sorted(by_end))
