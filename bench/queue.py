"""A night's backlog on a third-party project, and what a task costs in a long queue and in a short one."""

import time
from collections.abc import Iterator

from bench.harness import Figure, succeed, user
from bench.proof.projects import PROJECTS, install
from rig import backlog, faulty
from rig.github import GitHub
from rig.tfx import CALCULATOR, FIXED, TFX

_FEW, _MANY = 10, 100
_WORKER = 'open("made.txt", "w").write(prompt[-40:])\nfinish()\n'


def figures() -> Iterator[Figure]:
    yield from _backlog()
    few, many = _seconds_each(_FEW), _seconds_each(_MANY)
    detail = f"{many * 1000:.0f} ms / {few * 1000:.0f} ms, with a stand-in worker"
    yield Figure(f"a task among {_MANY} / a task among {_FEW}", many / few, 1.1, "×", detail)


def _backlog() -> Iterator[Figure]:
    project = next(project for project in PROJECTS if project.name == "inflection")
    with user() as (home, models):
        install(home, project, project.release)
        with GitHub(home) as hub:
            run, _ = backlog.work_through(home, models, hub, project.source, ".", project.name, project.check)
    proven = sum(task["proof"] == "tested" and bool(task["pull_request_url"]) for task in run["tasks"])
    twice = len(hub.pulls) - len({pull["title"] for pull in hub.pulls})
    yield Figure(f"proven pull requests from ten tasks on {project.name}", proven, 8, at_least=8)
    yield Figure("pull requests opened twice", twice, 0)


def _seconds_each(count: int) -> float:
    with user() as (home, _):
        home.commit(CALCULATOR | {"calc.py": FIXED})
        faulty.codex(home, _WORKER)
        tasks = "".join(f"add part {number}\n" for number in range(count))
        began = time.perf_counter()
        succeed(home, TFX, "queue", "-", "--check", "sh -c true", stdin=tasks, timeout=1800)
        return (time.perf_counter() - began) / count
