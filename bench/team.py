"""Eight workers against one, each of which takes five seconds, with the merge, the check and the landing."""

import functools
import time
from collections.abc import Iterator

from bench.harness import Figure, ratio, succeed, user
from rig.replies import Shell
from rig.tfx import CALCULATOR, TFX, split_into

_WORKERS, _SECONDS = 8, 5


def figures() -> Iterator[Figure]:
    yield ratio(
        f"{_WORKERS} workers of {_SECONDS} s / one, merge included",
        functools.partial(_team, _WORKERS),
        functools.partial(_team, 1),
        at_most=1.5,
        rounds=3,
    )


def _team(size: int) -> None:
    names = [f"part{number}" for number in range(size)]
    with user() as (home, models):
        home.commit(CALCULATOR)
        models.codex.answers(split_into(*names), when="role of planner")
        for name in names:
            models.codex.answers(Shell(f"echo made > {name}"), _after_thinking, when=f"<task>\nmake {name}\n")
        succeed(home, TFX, "auto", "build it", "--parallel", _WORKERS, "--check", f"cat {' '.join(names)}")


def _after_thinking(_: object) -> str:
    time.sleep(_SECONDS)
    return "Made."
