"""What a debate or a panel is given before it starts: options and criteria, or experts."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from tfx_plugin.flows.intake.asked import Asked
from tfx_plugin.state.errors import Misuse

MAX_NAMES = 8
_MAX_NAME_CHARS = 200
_EXPERTS_FIX = 'write it as --experts "claude:DBA|SRE;codex:Security"'


@dataclass(frozen=True)
class Motion:
    """A list that is empty is the lead's to fill."""

    options: list[str]
    criteria: list[str]


@dataclass(frozen=True)
class Expert:
    name: str
    lane: str


@dataclass(frozen=True)
class Cast:
    experts: list[Expert]


def names(given: Iterable[str], least: int) -> list[str]:
    """Each on one line, and once whatever its letter case. Raises ValueError if there are too few or too many."""
    found: dict[str, str] = {}
    for name in given:
        if name.strip():
            found.setdefault(key(name), " ".join(name.split()))
    if not least <= len(found) <= MAX_NAMES:
        raise ValueError(f"a list needs {least} to {MAX_NAMES} different names, not {len(found)}")
    if any(len(name) > _MAX_NAME_CHARS for name in found.values()):
        raise ValueError(f"a name is over {_MAX_NAME_CHARS} characters")
    return list(found.values())


def key(name: str) -> str:
    return " ".join(name.split()).casefold()


def for_debate(asked: Asked) -> Asked:
    options = _listed("--options", asked.options, 2, 'write it as --options "Postgres|SQLite"') if asked.options else []
    criteria = _listed("--criteria", asked.criteria, 1, 'write it as --criteria "cost|speed"') if asked.criteria else []
    return replace(asked, particulars=Motion(options, criteria))


def for_panel(asked: Asked) -> Asked:
    """The experts' lanes are the council."""
    if not asked.experts:
        return replace(asked, particulars=Cast([]))
    groups: dict[str, str] = {}
    for group in filter(str.strip, asked.experts.split(";")):
        lane, colon, listed = group.partition(":")
        if not colon or len(lane.replace(",", " ").split()) != 1:
            raise Misuse(f"--experts does not name one lane for '{group.strip()[:60]}'", fix=_EXPERTS_FIX)
        lane = lane.strip(" \t\r\n,").lower()
        groups[lane] = f"{groups.get(lane, '')}|{listed}"
    if not groups:
        raise Misuse("--experts names nobody", fix=_EXPERTS_FIX)
    is_pair = asked.cli_set in ("no-antigravity", "no-gemini")
    if asked.lanes or (is_pair and not groups.keys() <= {"claude", "codex"}):
        raise Misuse("--experts names its own lanes", fix="drop --lanes and --cli-set")
    experts = [Expert(name, lane) for lane in groups for name in _listed("--experts", groups[lane], 1, _EXPERTS_FIX)]
    return replace(asked, particulars=Cast(experts), lanes=",".join(groups), cli_set="custom")


def _listed(flag: str, text: str, least: int, fix: str) -> list[str]:
    try:
        return names(text.split("|"), least)
    except ValueError as fault:
        raise Misuse(f"{flag}: {fault}", fix=fix) from None
