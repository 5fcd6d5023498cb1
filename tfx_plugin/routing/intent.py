"""The role that a request's own verb asks for."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from tfx_plugin.routing.roles import Role, role_table

_OPENING_CHARS = 400
_QUOTED = re.compile(r"`[^`]*`|\"[^\"]*\"|“[^”]*”")
_CLAUSE_BREAK = re.compile(r"([.!?;,]\s+|\s+(?:and|then|&)\s+)")
_COURTESY = re.compile(
    r"^(?:(?:please|now|also|just|and|then|\w+ly|let's|(?:can|could|would) you|i (?:want|need) you to|tell me"
    r"|(?:do|give me) an?(?: quick)?)\s+)*"
)
_STATEMENT = re.compile(r"(?:the|this|these|that|here|there|it|i|we|my|our|a|an|hi|hey|ok|don't|do not)\b")
_NOUN_FIRST = re.compile(r"\w+ (?:is|are|was|does|doesn't|isn't|fails|crashes|returns|broke)\b")
_COMMAND = re.compile(
    r"(?!tell|show|give|report|list|suggest|say|see|check|let|make sure)\w+ (?:it|them|the|that|those|any)\b"
)
_NAMES = re.compile(r"\w+ (?:functions|methods|commands|endpoints|handlers|buttons|flows)")
_HANDS_OFF = re.compile(r"\b(?:don't|do not|without) (?:chang|edit|modify|touch)\w* (?:anything|any (?:file|code))")
_KOREAN_ENDING = r"[을를만]? ?(?:좀 ?)?(?:해|하고|한 ?[뒤후]|하라|하세요|부탁|줘|주세요|줄래|봐|라|고 |[.!?]*$)"
_DEPTH = re.compile(
    r"(?<!not )\b(?:thoroughly|rigorously|exhaustively|meticulously|in depth)\b"
    r"|(?:제대로|꼼꼼[히하]|철저[히하])(?! ?(?:안|못|[동작]{2}|되|표시|나오))"
)
_SHAPES = {
    "debate": re.compile(
        r"^(?:(?:hold|have|run) a debate\b|debate(?::| (?:whether|if|which|this|the)\b| .* (?:vs|versus|or)\b))"
        r"|토론 ?(?:좀 ?)?(?:해 ?(?:줘|봐|주세요)|하자)[.!?]*$"
    ),
    "panel": re.compile(r"^(?:ask|convene|consult) (?:an? |the )?(?:expert panel|panel of)\b"),
}


@dataclass(frozen=True)
class Intent:
    role: Role
    verb: str


def find_intent(task: str) -> Intent | None:
    """The first verb that writes, else the first verb: "review it and fix it" needs a writer."""
    opening = _opening(task)
    if hands_off := _HANDS_OFF.search(opening):
        readers = (intent for intent in _english(opening) if intent.role.access == "read")
        return next(readers, Intent(role_table().role("analyst"), hands_off[0]))
    intents = [*_english(opening), *_korean(opening)]
    return min(intents, key=lambda intent: intent.role.access == "read", default=None)


def depth_word(task: str) -> str | None:
    """The word by which a request asks for deep mode."""
    found = _DEPTH.search(_opening(task))
    return found[0] if found else None


def shape_word(task: str) -> str | None:
    """`debate` or `panel`, where the request's own verb asks for one."""
    opening = _COURTESY.sub("", _opening(task))
    return next((shape for shape, pattern in _SHAPES.items() if pattern.search(opening)), None)


def _opening(task: str) -> str:
    # What follows the first line, and what stands in quotes, is material: a log, a document, a name.
    first, *rest = task.lstrip()[:_OPENING_CHARS].lower().split("\n")
    sequel = itertools.takewhile(lambda line: line.startswith("then "), rest)
    return _QUOTED.sub("…", " ".join([first, *sequel])).strip()


def _english(opening: str) -> Iterator[Intent]:
    pieces = ["", *_CLAUSE_BREAK.split(opening)]
    for position, (joint, clause) in enumerate(zip(pieces[::2], pieces[1::2], strict=True)):
        words = _COURTESY.sub("", clause)
        found = [
            Intent(role, match[0])
            for role in role_table().roles.values()
            for verb in role.english
            if (position == 0 or not verb.startswith("^")) and (match := re.match(rf"(?:{verb})(?![\w-])", words))
        ]
        is_question = any(verb.verb in ("why", "what", "how", "which", "where") for verb in found)
        # In "review the add and remove functions", the verb after "and" is a name.
        is_name = position > 0 and _NAMES.fullmatch(words)
        if found and not is_name and (is_question or not _NOUN_FIRST.match(words)):
            yield max(found, key=lambda intent: len(intent.verb))
        elif position == 0 and not _STATEMENT.match(words):
            return  # It opens with a verb that we do not know, which may well need to write.
        elif joint.strip() in ("and", "then", "&") and _COMMAND.match(clause.removeprefix("then ")):
            yield Intent(role_table().role(role_table().default_role), words.partition(" ")[0])


def _korean(opening: str) -> Iterator[Intent]:
    if opening.isascii():
        return
    by_end: dict[int, Intent] = {}
    for role in role_table().roles.values():
        for stem in role.korean:
            for match in re.finditer(f"(?:{stem}){_KOREAN_ENDING}", opening):
                rival = by_end.get(match.end())
                if rival is None or len(match[0]) > len(rival.verb):
                    by_end[match.end()] = Intent(role, match[0])
    yield from (by_end[end] for end in sorted(by_end))
