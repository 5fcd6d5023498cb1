"""Picking the first candidate that is allowed and able, and saying why it was not an earlier one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from tfx_plugin.routing.candidates import Candidate
from tfx_plugin.state.errors import NoLane

STRAINED_PERCENT = 95


@dataclass(frozen=True)
class Obstacle:
    reason: str
    fix: str
    expected: bool = False
    """The lane is off until the user opts in, so passing over it is no news."""
    until: float | None = None
    """When a usage limit lifts."""


class Lanes(Protocol):
    """What is true of the lanes on this machine now."""

    def obstacle(self, candidate: Candidate, *, named: bool) -> Obstacle | None: ...

    def would_cost_unasked(self, candidate: Candidate) -> bool: ...

    def used_percent(self, candidate: Candidate) -> float: ...


@dataclass(frozen=True)
class Choice:
    candidate: Candidate
    passed_over: tuple[Obstacle, ...]

    @property
    def notices(self) -> list[str]:
        news = [obstacle.reason for obstacle in self.passed_over if not obstacle.expected]
        return [f"{'; '.join(news)}; used {self.candidate.lane}"] if news else []


class AllAtLimit(NoLane):
    """No lane can take the work now, but one can at `until`."""

    until: float


def choose(candidates: Sequence[Candidate], lanes: Lanes, *, named: bool, extra: bool = False) -> Choice:
    """`extra` is for a voice beside the one that does the work, which the user has not agreed to pay for."""
    passed: list[Obstacle] = []
    allowed = screen(candidates, lanes, passed, named=named, extra=extra)
    first = next(allowed, None)
    if first is None:
        raise _refusal(passed)
    before_first = tuple(passed)
    if (percent := lanes.used_percent(first)) > STRAINED_PERCENT:
        second = next(allowed, None)
        if second and lanes.used_percent(second) <= STRAINED_PERCENT:
            return Choice(second, (*before_first, Obstacle(f"{first.lane} has used {percent:.0f}% of its quota", "")))
    return Choice(first, before_first)


def screen(
    candidates: Sequence[Candidate], lanes: Lanes, passed: list[Obstacle], *, named: bool, extra: bool = False
) -> Iterator[Candidate]:
    """The candidates that may be used, found lazily since asking costs time. The others go to `passed`."""
    for candidate in candidates:
        obstacle = lanes.obstacle(candidate, named=named)
        is_wanted = named or (candidate.preferred and not extra)
        if obstacle is None and not is_wanted and lanes.would_cost_unasked(candidate):
            obstacle = Obstacle(
                f"{candidate.lane} bills by the token while you work on a subscription",
                f"allow it with enabled = true under [lanes.{candidate.lane}] in your config.toml",
            )
        extra = extra or not (obstacle and obstacle.expected)
        if obstacle:
            passed.append(obstacle)
        else:
            yield candidate


def _refusal(passed: Sequence[Obstacle]) -> NoLane:
    news = [obstacle for obstacle in passed if not obstacle.expected] or passed
    message = f"no lane can take this: {'; '.join(obstacle.reason for obstacle in news)}"
    fix = "; or ".join(dict.fromkeys(obstacle.fix for obstacle in news))
    if resets := [obstacle.until for obstacle in news if obstacle.until]:
        refusal = AllAtLimit(message, fix=fix)
        refusal.until = min(resets)
        return refusal
    return NoLane(message, fix=fix)
