"""What a task for `tfx auto` asks for: its role, from its own verb, its flow, and who may do it."""

import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tfx_plugin.routing.roles import Role, role_table
from tfx_plugin.state import paths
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
_NOUN_FIRST = (
    r"\w+ (?:(?!(?:the|an?|my|our|this|that|these|those|for|if|whether|why|how|what|which|where|who|it)\b)[\w-]+ ){0,2}"
    r"(?:is|are|was|does|doesn't|isn't|aren't|don't|won't|can't|cannot|should|fails|crashes|returns|broke|breaks|loses"
    r"|misses|hangs|throws|raises|ignores|drops|shows|takes|gives|skips|freezes|overflows|times out|never|no longer"
    r"|has|have|didn't|did not|do not|must|keeps|stays|stops|gets|goes|renders|resets|flickers|disappears|overlaps)\b"
)
_COMMAND = r"(?!tell|show|give|report|list|suggest|say|see|check|let|make sure)\w+ (?:it|them|the|that|those|any)\b"
_NAMES = r"\w+ (?:functions|methods|commands|endpoints|handlers|buttons|flows)"
_HANDS_OFF = re.compile(r"\b(?:don't|do not|without) (?:chang|edit|modify|touch)\w* (?:anything|any (?:file|code))")
_KOREAN_ENDING = (
    r"[을를만]? ?(?:좀 ?)?(?:해|하고|한 ?[뒤후]|하라|하세요|부탁|맡겨|시켜|줘|주세요|줄래|봐|라|고 |[.!?]*$)"
)
_DEPTH = re.compile(
    r"(?<!not )\b(?:thoroughly|rigorously|exhaustively|meticulously|in depth)\b"
    r"|(?:제대로|꼼꼼[히하]|철저[히하])(?! ?(?:안|못|[동작]{2}|되|표시|나오))"
)
_SHAPES = {
    "debate": (
        r"^(?:(?:hold|have|run) a debate\b|debate(?::| (?:whether|if|which|this|the)\b| .* (?:vs|versus|or)\b))"
        r"|토론 ?(?:좀 ?)?(?:해 ?(?:줘|봐|주세요)|하자)[.!?]*$"
    ),
    "panel": r"^(?:ask|convene|consult) (?:an? |the )?(?:expert panel|panel of)\b",
}

# The patterns below stay uncompiled until a request has one of their words.
_SPELLINGS = {
    "codex": "codex|openai|chatgpt|gpt|코덱스",
    "claude": "claude code|claude|anthropic|클로드",
    "gemini": "gemini|google|제미나이|제미니|구글",
    "antigravity": "antigravity|agy|안티그래비티",
}
_SPELT = "|".join(_SPELLINGS.values())
# Not \b, since a Korean particle follows without a space. CLAUDE.md and gemini-cli are names of other things.
_NAME = rf"(?<![a-z0-9_./-])(?:{_SPELT})(?![a-z0-9_/'-]|\.\w| (?:api|sdk|key|lane|client|adapter|provider)s?\b)"
_WHO = rf"(?P<who>{_NAME}(?:(?:,? (?:and|n?or) |, ?|(?:이?랑|이?나|와|과|하고) ?){_NAME}){{0,3}})"
_START = r"(?:^|(?<=[.,;:!?(\n—])|(?<= and)|(?<= but)|(?<= then)|(?<= -)) ?(?:(?:please|just|now|(?:can|could) you) )?"
_END = r"(?= ?(?:$|[.,;:!?)\n—])| (?:please|only|for (?:this|it)|here|this time|at all|instead|rather|and|but|not)\b)"
_ASKS = r"(?:ask|have|let|tell|get|i (?:want|need|would like)(?= \w+(?: code)? to\b)|i'd like)"
_HANDS_TO = (
    rf"{_START}(?:only )?{_ASKS} (?:only |both )?{_WHO}(?! sessions?\b)",
    rf"{_START}(?:only )?use (?:only |both )?{_WHO}(?:{_END}|(?= (?:to|fix|review|do)\b))",
    rf"{_START}(?:with|using|via|only) {_WHO}{_END}",
    rf"^{_WHO}(?=(?: only)?[,:] )",
    rf"{_START}{_WHO} should (?:do|fix|review|write) (?:it|this)\b",
    rf"\b(?:give|hand|send|delegate|pass) (?:it |this |that )?to {_WHO}{_END}",
    rf"{_WHO} ?만? ?(?:에게|한테|더러)(?!서| ?(?:보내는|보낸|받))",
    rf"{_WHO} ?만?(?:으?로만?|[을를]? ?(?:써서|사용해서|이용해서|시켜서?))(?!\w)"
    r"(?! ?(?:바[꾸꿔]|변경|교체|전환|이전|마이그|로그인|보내는|(?:작성|생성|구현)[된한]|만든|짠))",
    rf"{_WHO} ?(?:[이가]|만) (?:\w+ )?(?:해 ?줘|하게|하도록|고쳐|고치게|(?:리뷰|검토|수정)(?:해|하게))",
    rf"{_WHO} ?만 (?:써|사용해)",
)
_ENDS_WITH_NAME = rf" (?:with|using|via) (?:only )?{_WHO}{_END}"
_NAME_IS_THE_SUBJECT = (
    r"\b(?:replac|swap|switch|compar|integrat|compatib|communicat|connect|sync)"
    r"|\b(?:work|talk|chat|bug|crash|fail|error|problem|issue|hang|in|login|up|when|while|stop)(?:s|es|ed|ing|ure)?"
    r" (?:with|using|via) "
)
_KEEPS_FROM = (
    rf"{_START}(?:not|no|never|nothing) (?:(?:with|by|on|via|to|for|using) )?{_WHO}{_END}",
    rf"\b(?:don't|dont|do not|never|must not|without) (?:(?:us(?:e|ing)|ask(?:ing)?|involv(?:e|ing)|let|have|want) "
    rf"|(?:send|give|hand|show|share|pass)(?:ing)? (?:[\w']+ ){{0,4}}(?:to|with) ){_WHO}",
    rf"\b(?:without|avoid|skip|exclude|excluding|away from) {_WHO}(?:{_END}|(?= (?:to|seeing|touching)\b))",
    rf"\b(?:not|except|(?:any|every)\w* (?:\w+ )?but|instead of|(?:rather|other) than) {_WHO}",
    rf"\b(?:keep|leave) {_WHO} (?:out|away)\b",
    rf"{_WHO} (?:must not|may not|mustn't|should not|shouldn't) (?:see|get|touch|read) (?:it|this|any|the code)",
    rf"{_WHO} ?(?:에게|한테|에|으?로)?[는은를을도]? ?(?:절대 ?)?"
    r"(?:말고|아닌|아니[고라]|빼고|빼 ?줘|제외|대신|없이(?! ?도)|금지|안 ?[돼되]\b"
    r"|(?:쓰|사용하|보내|시키|맡기|주|하)지 ?[마말])",
)
_ONLY = rf"\bonly (?:use |ask )?{_NAME}|{_NAME} only\b|{_NAME} ?(?:에게|한테|으?로)?만"
_ADDRESS = rf"\b(?:only )?(?:{_ASKS}|use) (?:only |both )?{_WHO}(?: to\b|:)? ?|^(?:with |using )?{_NAME}[,:] "
_QUESTION_FOR = rf"^(?:please )?ask (?:both )?{_WHO}(?! to\b)|(?:에게|한테) .{{0,200}}물어"
_SESSION = (
    r"^(?:ask|tell|message|check with|send (?:\w+ ){0,3}to) (?:my|the|our|that) (?:(?:other|open|running|live) )*"
    rf"(?:{_SPELT}|other|open|running|live) session\b|세션(?:에게|한테|에) .{{0,200}}(?:물어|전해|전달해|말해)"
)
_TEAM = (
    r"^(?:please )?in parallel\b|, in parallel[.!]*$|\b(?:do|fix|work on) (?:it|this|these|them|both|all) in parallel\b"
    r"|^(?:please )?(?:fix|do|implement|write|add|update|port|migrate|refactor)\b"
    r"(?!.*\b(?:run|execut|load|fetch|download|upload|process|send|call|start|work|happen|so|should|that|when|to be))"
    r"(?=.*\b(?:and|these|both|all)\b).* in parallel(?:[.!]*$|[,:;.] )"
    r"|^병렬로|병렬로 ?(?:해|진행|작업|고쳐|수정해|나눠)"
)
_PERSISTENCE = (
    rf"{_START}(?P<word>(?:don't|dont|do not) (?:stop|give up) until|keep (?:going|trying|working|at it) until)"
    r"|(?:통과할|통과될|성공할|될|끝날) ?때까지 ?(?:멈추지 ?[마말]|계속 ?해|계속 ?고쳐|고쳐|해 ?줘|수정해)"
    r"|끝까지 ?(?:해|고쳐)"
)
_RUN_COMMANDS = ("status", "result", "diff", "logs", "wait", "cancel", "undo", "redo", "resume")
_OTHER_WORDS = {
    **dict.fromkeys(("stop", "abort", "취소", "취소해줘", "중단", "중지", "멈춰"), "cancel"),
    **dict.fromkeys(("revert", "되돌려", "되돌려줘"), "undo"),
    "상태": "status",
    "결과": "result",
    "log": "logs",
}
_WHICH_RUN = r"(?:it|that|this|(?:the|that|this|my) (?:last )?run|(?P<id>[a-z0-9]+))?(?: ?--?[a-z]\S*(?: \w+)?)*"

REVIEWERS = ("code-reviewer", "quality-reviewer", "security-reviewer")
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


@dataclass(frozen=True)
class LaneWishes:
    """The built-in lanes that a request's words ask for, and rule out."""

    named: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()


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
    is_users_text: bool = True
    """False where someone else wrote the task, whose words then name no lane."""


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
    named = lane_wishes(task).named
    if hints.has_assignments or (reads and (names_lane or len(named) == 1 or hints.is_team or hints.needs_one_worker)):
        return hints, ""
    if reads and (shape := shape_word(task)):
        return replace(hints, mode="consensus", shape=hints.shape or shape), f"the request asks for a {shape}"
    if reads and named:
        return replace(hints, mode="consensus"), f"the request asks {' and '.join(named)}"
    if word := depth_word(task) or (not reads and persistence_word(task)):
        return replace(hints, mode="deep"), f"the request says '{word}'"
    return hints, ""


def find_intent(task: str) -> Intent | None:
    """The first verb that writes, else the first verb: "review it and fix it" needs a writer."""
    opening = _opening(task)
    question = None
    if _mentions_a_lane(opening):
        question = re.search(_QUESTION_FOR, opening)
        opening = re.sub(_ADDRESS, "", opening)
    if hands_off := _HANDS_OFF.search(opening):
        readers = (intent for intent in _english(opening) if intent.role.access == "read")
        return next(readers, Intent(role_table().role("analyst"), hands_off[0]))
    intents = [*_english(opening), *_korean(opening)]
    asks = Intent(role_table().role("analyst"), question[0]) if question else None
    return min(intents, key=lambda intent: intent.role.access == "read", default=asks)


def lane_wishes(task: str) -> LaneWishes:
    """Only the opening can name a lane. Any line can rule one out, as a mistake that way sends no code anywhere."""
    text = task.lower().replace("\u2019", "'")
    if not _mentions_a_lane(text):
        return LaneWishes()
    excluded = _ruled_out(text)
    opening = _opening(text)
    patterns = _HANDS_TO if re.search(_NAME_IS_THE_SUBJECT, opening) else (*_HANDS_TO, _ENDS_WITH_NAME)
    # To ask Google is to search the web.
    found = (match for pattern in patterns for match in re.finditer(pattern, re.sub("google|구글", "…", opening)))
    by_place = (_lanes_named(match["who"]) for match in sorted(found, key=lambda match: match.start("who")))
    named = next(filter(None, ([lane for lane in lanes if lane not in excluded] for lanes in by_place)), [])
    if named and (len(named) > 1 or re.search(_ONLY, opening)):
        google = {"gemini", "antigravity"}
        excluded += [lane for lane in _SPELLINGS if lane not in named and not (lane in google and google & {*named})]
    return LaneWishes(tuple(named), tuple(dict.fromkeys(excluded)))


def _mentions_a_lane(text: str) -> bool:
    return any(spelling in text for spelling in _SPELT.split("|"))


def _ruled_out(text: str) -> list[str]:
    # Each “ that never closes would cost _QUOTED a pass over the line.
    lines = {_QUOTED.sub("…", line.replace("“", '"').replace("”", '"')) for line in text.splitlines()}
    naming = filter(_mentions_a_lane, lines)
    said = {match["who"] for line in naming for pattern in _KEEPS_FROM for match in re.finditer(pattern, line)}
    return _lanes_named(" ".join(said))


def _lanes_named(words: str) -> list[str]:
    return [lane for lane, spellings in _SPELLINGS.items() if re.search(spellings, words)]


def run_command(task: str) -> list[str] | None:
    """The command on a run, with its id, if that is all that the task says."""
    word, _, rest = " ".join(task.strip()[:_OPENING_CHARS].lower().rstrip(".!?").split()).partition(" ")
    word = _OTHER_WORDS.get(word, word)
    if word in _RUN_COMMANDS and (which := re.fullmatch(_WHICH_RUN, rest)):
        return [word] if not which["id"] else [word, which["id"]] if is_run_id(which["id"]) else None
    return None


def is_run_id(word: str) -> bool:
    """An id may have no digit, and then only the run's folder tells it from a word, as in "status badges"."""
    found = re.fullmatch(r"([a-z0-9]{4,6})(?:\.\d+)?", word)
    return bool(found and (not found[1].isalpha() or os.path.isdir(paths.run_dir(found[1]))))


def asks_a_session(task: str) -> bool:
    opening = _COURTESY.sub("", _opening(task))
    return ("session" in opening or "세션" in opening) and bool(re.search(_SESSION, opening))


def asks_for_a_team(task: str) -> bool:
    """Unlike "make the tests run in parallel", which is about the code."""
    opening = _opening(task)
    return ("parallel" in opening or "병렬" in opening) and bool(re.search(_TEAM, opening))


def persistence_word(task: str) -> str | None:
    """The words by which a request asks for attempts until the check passes."""
    opening = _opening(task).replace("\u2019", "'")
    found = re.search(_PERSISTENCE, opening) if "until" in opening or "까지" in opening else None
    return found and (found["word"] or found[0])


def depth_word(task: str) -> str | None:
    """The word by which a request asks for deep mode."""
    found = _DEPTH.search(_opening(task))
    return found[0] if found else None


def shape_word(task: str) -> str | None:
    """`debate` or `panel`, where the request's own verb asks for one."""
    opening = _COURTESY.sub("", _opening(task))
    if not any(word in opening for word in (*_SHAPES, "토론")):
        return None
    return next((shape for shape, pattern in _SHAPES.items() if re.search(pattern, opening)), None)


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
            if (position == 0 or not verb.startswith("^")) and (match := _opening_verb(verb, words))
        ]
        is_question = any(verb.verb in ("why", "what", "how", "which", "where") for verb in found)
        # In "review the add and remove functions", the verb after "and" is a name.
        is_name = position > 0 and re.fullmatch(_NAMES, words)
        if found and not is_name and (is_question or not re.match(_NOUN_FIRST, words)):
            yield max(found, key=lambda intent: len(intent.verb))
        elif position == 0 and not (_STATEMENT.match(words) or words.partition(" ")[0] in _SPELLINGS):
            return  # It opens with a verb that we do not know, which may well need to write.
        elif joint.strip() in ("and", "then", "&") and re.match(_COMMAND, clause.removeprefix("then ")):
            yield Intent(role_table().role(role_table().default_role), words.partition(" ")[0])


def _opening_verb(pattern: str, words: str) -> re.Match[str] | None:
    """Compiling a pattern is slow, and most are ruled out by their first two letters."""
    if pattern[:3].isalpha() and pattern[:2] != words[:2]:
        return None
    return re.match(rf"(?:{pattern})(?![\w-])", words)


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
