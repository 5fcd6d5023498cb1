"""Which scenario and which fault a seed stands for."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from bench.faults.injectors import FAULTS
from bench.faults.scenarios import SCENARIOS

_REAL_CODEX_EVERY = 13


@dataclass(frozen=True)
class Case:
    seed: int
    scenario: str
    fault: str
    real_codex: bool


def case_of(seed: int) -> Case:
    scenario, fault = next(itertools.islice(_pairs(), seed, None))
    traits = SCENARIOS[scenario].traits
    is_drawn = seed % _REAL_CODEX_EVERY == 0 and "worker" in traits and "fleet" not in traits
    return Case(seed, scenario, fault, real_codex=is_drawn or "session" in traits)


@functools.cache
def faults_of(scenario: str) -> list[str]:
    return [name for name, fault in FAULTS.items() if fault.needs <= SCENARIOS[scenario].traits]


def _pairs() -> Iterator[tuple[str, str]]:
    """In each round every scenario takes its next fault, so a short range of seeds has some of everything."""
    for turn in itertools.count():
        for place, (name, scenario) in enumerate(SCENARIOS.items()):
            faults = faults_of(name)
            if turn < len(faults) or not scenario.is_costly:
                yield name, faults[(place + turn) % len(faults)]
