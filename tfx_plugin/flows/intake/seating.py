"""Choosing the lanes of a council, before its run starts."""

from tfx_plugin.flows.intake.asked import Asked
from tfx_plugin.routing.choice import Obstacle, lane_name, usable
from tfx_plugin.runs.roster import Roster
from tfx_plugin.state.errors import Misuse, NoLane

MAX_VOICES = 8


def seat(asked: Asked, role: str, roster: Roster) -> tuple[list[str], list[str]]:
    """The lanes, and notices. One that the user named keeps its seat, so that its absence makes the run partial."""
    if asked.lanes:
        named = list(dict.fromkeys(lane_name(name, roster.settings) for name in asked.lanes.replace(",", " ").split()))
        if not 0 < len(named) <= MAX_VOICES:
            raise Misuse(f"--lanes names {len(named)} lanes", fix=f"name 1 to {MAX_VOICES}, as in --lanes claude,codex")
        return named, []
    wanted = ["codex", "claude"]
    if asked.cli_set in (None, "triad"):
        agy = roster.options(role, "antigravity")[0]
        wanted.append("gemini" if _is_lasting(roster.obstacle(agy, named=False)) else "antigravity")
    seated, missing = [], []
    for lane in wanted:
        passed: list[Obstacle] = []
        next(usable(roster.options(role, lane), roster, passed, named=False, extra=True), None)
        if passed and _is_lasting(passed[0]):
            missing += passed
        else:
            seated.append(lane)
    reasons = "; ".join(obstacle.reason for obstacle in missing)
    if not seated:
        raise NoLane(f"no lane can take this: {reasons}", fix="; or ".join(obstacle.fix for obstacle in missing))
    return seated, [f"{reasons}; asked only {' and '.join(seated)}"] if missing else []


def _is_lasting(obstacle: Obstacle | None) -> bool:
    return obstacle is not None and obstacle.until is None
