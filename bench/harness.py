"""What the benchmarks share: a throwaway user, interleaved timing, and a figure beside its target."""

import contextlib
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from rig.home import Home, toolbox
from rig.models import Models


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    at_most: float | None = None
    unit: str = ""
    detail: str = ""
    at_least: float | None = None

    @property
    def holds(self) -> bool:
        too_high = self.at_most is not None and self.value > self.at_most
        too_low = self.at_least is not None and self.value < self.at_least
        return not (too_high or too_low)

    def __str__(self) -> str:
        bounds = {"at most": self.at_most, "at least": self.at_least}
        target = "".join(f"({words} {bound:g})  " for words, bound in bounds.items() if bound is not None)
        verdict = "" if not target else "ok" if self.holds else "MISS"
        return f"{verdict:4} {self.name:58} {self.value:6.2f}{self.unit:3} {target}{self.detail}"


@contextlib.contextmanager
def user() -> Iterator[tuple[Any, Any]]:
    """A home and its scripted models."""
    with toolbox() as tools, Models() as models, Home(tools, models.url) as home:
        yield home, models


def ratio(
    name: str,
    ours: Callable[[], object],
    floor: Callable[[], object],
    *,
    at_most: float | None,
    rounds: int,
    warm_up: int = 1,
) -> Figure:
    """The ratio of median times. The two take turns, so that a busy moment slows both."""
    times = [(_seconds(ours), _seconds(floor)) for _ in range(warm_up + rounds)][warm_up:]
    our_time, floor_time = (statistics.median(column) for column in zip(*times, strict=True))
    return Figure(name, our_time / floor_time, at_most, "×", f"{our_time * 1000:.0f} ms / {floor_time * 1000:.0f} ms")


def succeed(home: Any, *argv: object, **options: object) -> str:
    done = home.run(*argv, **options)
    if done.returncode != 0:
        raise RuntimeError(f"{argv} exited {done.returncode}: {done.stdout}{done.stderr}")
    return str(done.stdout)


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
