"""A deep review by three lanes that take five seconds each, against the slowest of them."""

import json
import statistics
import time
from collections.abc import Callable, Iterator

from bench.harness import Figure, succeed, user
from rig.reviews import LANES, SHOP, division, review
from rig.tfx import CALCULATOR, TFX

_SECONDS, _ROUNDS = 5, 3


def figures() -> Iterator[Figure]:
    times = [_whole_and_slowest() for _ in range(_ROUNDS + 1)][1:]
    whole, slowest = (statistics.median(column) for column in zip(*times, strict=True))
    detail = f"{whole * 1000:.0f} ms / {slowest * 1000:.0f} ms"
    yield Figure(f"deep review, lanes of {_SECONDS} s / its slowest lane", whole / slowest, 1.2, "×", detail)


def _whole_and_slowest() -> tuple[float, float]:
    """A lane's time is its job's, the start of its CLI included."""
    with user() as (home, models):
        home.commit(CALCULATOR)
        home.write(home.repo / "shop.py", SHOP)
        for lane in LANES:
            models[lane].answers(_after_thinking(review(division(lane))))
        started = time.perf_counter()
        jobs = json.loads(succeed(home, TFX, "review", "--deep", "--json"))["jobs"]
        whole = time.perf_counter() - started
    if len(jobs) != len(LANES):
        raise RuntimeError(f"the review took {len(jobs)} jobs, not one for each lane")
    return whole, max(job["seconds"] for job in jobs)


def _after_thinking(answer: str) -> Callable[[object], str]:
    def reply(_: object) -> str:
        time.sleep(_SECONDS)
        return answer

    return reply
