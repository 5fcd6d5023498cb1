"""Four workers of one slot against one, on jobs that mostly wait, from the split to the landing."""

import time
from collections.abc import Iterator
from typing import Any

from bench.harness import Figure, succeed
from rig.fleet import Fleet
from rig.home import Home, toolbox
from rig.models import Models
from rig.replies import Shell
from rig.tfx import CALCULATOR, TFX, split_into

_JOBS, _SECONDS = 8, 15


def figures() -> Iterator[Figure]:
    with toolbox() as tools, Models() as models, Fleet(tools, models.url) as fleet:
        fleet.up()
        fleet.add("first", slots=1)
        one = _team_seconds(fleet, models)
        fleet.add("second", "third", "fourth", slots=1)
        four = _team_seconds(fleet, models)
    name = f"throughput of 4 workers / one, {_JOBS} jobs of {_SECONDS} s"
    yield Figure(name, one / four, unit="×", detail=f"{four:.0f} s against {one:.0f} s", at_least=3.2)


def _team_seconds(fleet: Any, models: Any) -> float:
    names = [f"part{number}" for number in range(_JOBS)]
    models.codex.answers(split_into(*names), when="role of planner")
    for name in names:
        models.codex.answers(Shell(f"echo made > {name}"), _after_thinking, when=f"<task>\nmake {name}\n")
    with Home(fleet.tools, models.url, clis=[]) as home:
        fleet.configure(home)
        home.commit(CALCULATOR)
        started = time.perf_counter()
        succeed(home, TFX, "auto", "build it", "--parallel", _JOBS, "--fleet", "--no-check", timeout=900)
        return time.perf_counter() - started


def _after_thinking(_: object) -> str:
    time.sleep(_SECONDS)
    return "Made."
