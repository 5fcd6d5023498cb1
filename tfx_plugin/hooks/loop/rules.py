"""The rules for what a loop does next. These are pure functions from one loop state to the next."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

MAX_MISSING_VERDICTS = 2
MAX_IDLE_ROUNDS = 3
LIVE = ("on", "paused")
FINAL = ("done", "capped")
_VERDICT = re.compile(r"\W*verdict\W+(done|continue)\W*", re.IGNORECASE)

Status = Literal["on", "paused", "off", "done", "capped"]
Demand = Literal["advisor", "check", "recap"]
"""What the agent is told to do instead of stopping."""


class Loop(NamedTuple):
    max_rounds: int
    deadline: float
    status: Status = "on"
    phase: Literal["working", "asked", "briefed", "cleared"] = "working"
    """asked: the agent must call the advisor. briefed: it has done so. cleared: the advisor approved `tree`."""
    round: int = 0
    tree: str = ""
    """The tree's stamp when the advisor was last asked."""
    faults: int = 0
    """How many times in a row the advisor gave no verdict."""
    idle: int = 0
    waiting: bool = False
    why: str = ""
    """Why the loop is not on or, while it is on, the error that ended its turn."""


class Facts(NamedTuple):
    now: float
    tree: str
    background_work: bool
    passed: bool | None
    """The check's result on this very tree, None if it has none yet. True where the anchor has no check."""


def at_stop(loop: Loop, facts: Facts) -> tuple[Loop, Demand | None]:
    loop = at_time(loop, facts.now)
    if loop.status != "on":
        return loop, None
    loop = loop._replace(waiting=facts.background_work, why="")
    if loop.waiting:
        return loop, None
    if expects_advice(loop):
        loop = loop._replace(faults=loop.faults + 1)
        if loop.faults >= MAX_MISSING_VERDICTS:
            return loop._replace(
                status="paused", why=f"the advisor gave no verdict {MAX_MISSING_VERDICTS} times in a row"
            ), None
        return loop._replace(phase="asked", tree=facts.tree), "advisor"
    return _after_advice(loop, facts)


def _after_advice(loop: Loop, facts: Facts) -> tuple[Loop, Demand | None]:
    unchanged = facts.tree == loop.tree
    cleared = unchanged and loop.phase == "cleared"
    if cleared and facts.passed:
        return loop._replace(status="done", why="the advisor has nothing left"), "recap"
    lacks_only_the_check = cleared and facts.passed is None
    if loop.round >= loop.max_rounds and not lacks_only_the_check:
        return loop._replace(status="capped", why="it reached its round cap"), None
    loop = loop._replace(idle=loop.idle + 1 if unchanged else 0)
    if loop.idle >= MAX_IDLE_ROUNDS:
        return loop._replace(status="paused", why=f"no file changed in {MAX_IDLE_ROUNDS} rounds"), None
    if lacks_only_the_check:
        return loop, "check"
    return loop._replace(phase="asked", round=loop.round + 1, tree=facts.tree), "advisor"


def at_time(loop: Loop, now: float) -> Loop:
    if loop.status in LIVE and now >= loop.deadline:
        return loop._replace(status="capped", why="it reached its time cap")
    return loop


def expects_advice(loop: Loop) -> bool:
    return loop.status == "on" and loop.phase in ("asked", "briefed")


def briefed(loop: Loop) -> Loop:
    return loop._replace(phase="briefed") if expects_advice(loop) else loop


def advised(loop: Loop, advice: str) -> Loop:
    """Apply the advisor's verdict.

    Without one on the last line nothing changes, and the next stop counts it as missing.
    """
    verdict = _VERDICT.fullmatch(advice.strip().rpartition("\n")[2])
    # Not briefed: the agent has resumed an earlier advisor, in words of its own.
    if not verdict or (loop.status, loop.phase) != ("on", "briefed"):
        return loop
    return loop._replace(phase="cleared" if verdict[1].lower() == "done" else "working", faults=0)


def switched_off(loop: Loop) -> Loop:
    return loop._replace(status="off", why="") if loop.status in LIVE else loop


def resumed(loop: Loop, now: float) -> Loop:
    if loop.status in FINAL:
        return loop
    return at_time(Loop(loop.max_rounds, loop.deadline, round=loop.round), now)
