"""Picking the first candidate that is allowed and able, and saying why it was not an earlier one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from tfx_plugin.routing.candidates import Candidate
from tfx_plugin.state.errors import NoLane


@dataclass(frozen=True)
class Obstacle:
    reason: str
    fix: str
    expected: bool = False
    """The lane is off until the user opts in, so passing over it is no news."""


class Lanes(Protocol):
    """What is true of the lanes on this machine now."""

    def obstacle(self, candidate: Candidate, *, named: bool) -> Obstacle | None: ...

    def would_cost_unasked(self, candidate: Candidate) -> bool: ...


@dataclass(frozen=True)
class Choice:
    candidate: Candidate
    passed_over: tuple[Obstacle, ...]

    @property
    def notices(self) -> list[str]:
        news = [obstacle.reason for obstacle in self.passed_over if not obstacle.expected]
        return [f"{'; '.join(news)}; used {self.candidate.lane}"] if news else []


def choose(candidates: Sequence[Candidate], lanes: Lanes, *, named: bool) -> Choice:
    passed: list[Obstacle] = []
    for candidate in candidates:
        obstacle = lanes.obstacle(candidate, named=named)
        is_fallback = not all(earlier.expected for earlier in passed)
        if obstacle is None and is_fallback and lanes.would_cost_unasked(candidate):
            obstacle = Obstacle(
                f"{candidate.lane} bills by the token while you work on a subscription",
                f"allow it with enabled = true under [lanes.{candidate.lane}] in your config.toml",
            )
        if obstacle is None:
            return Choice(candidate, tuple(passed))
        passed.append(obstacle)
    news = [obstacle for obstacle in passed if not obstacle.expected] or passed
    raise NoLane(
        f"no lane can take this: {'; '.join(obstacle.reason for obstacle in news)}",
        fix="; or ".join(dict.fromkeys(obstacle.fix for obstacle in news)),
    )
