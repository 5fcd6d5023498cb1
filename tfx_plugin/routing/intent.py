"""What a task for `tfx auto` asks for: its role, from its own verb, and its flow, from its words and flags."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tfx_plugin.routing.roles import Role, role_table
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.literals import Access

_OPENING_CHARS = 400
_QUOTED = re.compile(r"`[^`]*`|\"[^\"]*\"|“[^”]*”")
_CLAUSE_BREAK = re.compile(r"([.!?;,]\s+|\s+(?:and|then|&)\s+)")
_COURTESY = re.compile(
    r"^(?:(?:please|now|also|just|and|then|\w+ly|let's|(?:can|could|would) you|i (?:want|need) you to|tell me"
    r"|(?:do|give me) an?(?: quick)?)\s+)*"
)
_STATEMENT = re.compile(r"(?:the|this|these|that|here|there|it|i|we|my|our|a|an|hi|hey|ok|don't|do not)\b")
# In "Search box loses focus", the first word is a noun. In "search the box that loses focus", it is not.
_NOUN_FIRST = re.compile(
    r"\w+ (?:(?!(?:the|an?|my|our|this|that|these|those|for|if|whether|why|how|what|which|where|who|it)\b)[\w-]+ ){0,2}"
    r"(?:is|are|was|does|doesn't|isn't|aren't|don't|won't|can't|cannot|should|fails|crashes|returns|broke|breaks|loses"
    r"|misses|hangs|throws|raises|ignores|drops|shows|takes|gives|skips|freezes|overflows|times out|never|no longer"
    r"|has|have|didn't|did not|do not|must|keeps|stays|stops|gets|goes|renders|resets|flickers|disappears|overlaps)\b"
)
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

FLAGS_FOR_FLOW = {
    "quick": "--mode quick",
    "deep": "--mode deep",
    "team": "--parallel N",
    "race": "--race",
    "consensus": "--mode consensus",
    "debate": "--mode consensus --shape debate",
    "panel": "--mode consensus --shape panel",
    "live": "--mode live",
}


@dataclass(frozen=True)
class Intent:
    role: Role
    verb: str


@dataclass(frozen=True, kw_only=True)
class Hints:
    """The flags that have a say in the choice of flow."""

    role: str | None = None
    access: Access | None = None
    mode: str | None = None
    shape: str | None = None
    race: bool = False
    is_team: bool = False
    has_assignments: bool = False
    has_check: bool = False
    needs_one_worker: bool = False
    """There is a flag that a council could not honour, such as --cli or --check."""


@dataclass(frozen=True)
class FlowChoice:
    flow: str
    reason: str = "you asked for it"
    role: Role | None = None
    """None where a command names its flow, which then has a role of its own."""
    role_reason: str = ""
    deep: bool = False
    """Several vendors are to be asked."""
    notices: tuple[str, ...] = ()


def choose_flow(task: str, hints: Hints) -> FlowChoice:
    role, role_reason = _choose_role(task, hints)
    reads = (hints.access or role.access) == "read"
    hints, reason = (hints, FlowChoice.reason) if hints.mode or hints.race else _implied_mode(task, hints, reads=reads)
    if hints.shape and hints.mode != "consensus":
        raise Misuse("--shape is for consensus mode", fix="add --mode consensus")
    if hints.race and hints.mode not in (None, "quick"):
        raise Misuse(f"--race does not go with {hints.mode} mode", fix="drop one of them")
    if hints.mode == "consensus" and not reads:
        raise Misuse(f"consensus only reads, and {role.name} writes", fix="drop --role, or name one that reads")
    flow = _flow_of(hints, role, reads=reads)
    is_unasked = reads and not (hints.role or hints.access or hints.mode in ("consensus", "live"))
    notice = f"read-only, as {role_reason}; for changes, pass --role {role_table().default_role}"
    reason = {"quick": "one worker, then the check", "team": "several workers were asked for"}.get(flow, reason)
    return FlowChoice(flow, reason, role, role_reason, hints.mode == "deep", (notice,) if is_unasked else ())


def _flow_of(hints: Hints, role: Role, *, reads: bool) -> str:
    if hints.race:
        return "race"
    if hints.mode == "consensus":
        return hints.shape or "consensus"
    if hints.mode == "deep" and reads:
        return "plan" if role.name == "planner" else "research" if role.web else "consensus"
    if hints.mode in ("deep", "live"):
        return hints.mode
    return "team" if hints.is_team or hints.has_assignments else "quick"


def _choose_role(task: str, hints: Hints) -> tuple[Role, str]:
    roles = role_table()
    default, analyst = roles.role(roles.default_role), roles.role("analyst")
    if hints.has_assignments:
        return default, "each --assign has a role of its own"
    if hints.role and hints.role.lower() not in roles.lane_roles:
        return roles.role(hints.role.lower()), "named by --role"
    intent = find_intent(task)
    keeps_its_role = intent and intent.role.access == "read" and hints.shape not in ("debate", "panel")
    if hints.mode == "consensus" and not keeps_its_role:
        return analyst, "consensus only gives advice"
    wants_change = hints.has_check and hints.access != "read" and hints.mode != "consensus"
    if wants_change and (intent.role.access == "read" if intent else shape_word(task)):
        return default, "--check proves a change"
    if intent:
        return intent.role, f"the request says '{intent.verb}'"
    if shape := shape_word(task):
        return analyst, f"the request asks for a {shape}"
    return default, "the default, as no verb in the request asks for another"


def _implied_mode(task: str, hints: Hints, *, reads: bool) -> tuple[Hints, str]:
    """A word such as "thoroughly" sets the mode, unless a flag rules that mode out."""
    names_lane = (hints.role or "").lower() in role_table().lane_roles
    if hints.has_assignments or (reads and (names_lane or hints.is_team or hints.needs_one_worker)):
        return hints, ""
    if reads and (shape := shape_word(task)):
        return replace(hints, mode="consensus", shape=hints.shape or shape), f"the request asks for a {shape}"
    if word := depth_word(task):
        return replace(hints, mode="deep"), f"the request says '{word}'"
    return hints, ""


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
    continuation = itertools.takewhile(lambda line: line.startswith("then "), rest)
    return _QUOTED.sub("…", " ".join([first, *continuation])).strip()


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
