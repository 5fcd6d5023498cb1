"""Fault injection: each scenario meets each fault at a seeded point, and eight promises are checked."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator

from bench.faults.case import CaseResult
from bench.faults.invariants import INVARIANTS
from bench.harness import Figure
from rig.home import PROJECT

SEEDS = range(1000)
AT_ONCE = 4


def figures() -> Iterator[Figure]:
    results = []
    for result in campaign(SEEDS):
        results.append(result)
        if result.broken:
            print(result, flush=True)
    yield from summary(results)


def summary(results: list[CaseResult]) -> Iterator[Figure]:
    injected = [result for result in results if result.injected]
    interrupted = sum(len(result.endings) > 1 for result in injected)
    detail = f"of {len(results)}; {interrupted} did not finish at the first try"
    yield Figure("cases with a fault injected as they ran", len(injected), at_least=0.95 * len(results), detail=detail)
    for invariant in INVARIANTS:
        seeds = sorted(result.seed for result in results if invariant in result.broken)
        yield Figure(f"violations of: {invariant}", len(seeds), at_most=0, detail=" ".join(map(str, seeds)))


def campaign(seeds: Iterable[int], at_once: int = AT_ONCE) -> Iterator[CaseResult]:
    """Yields each result as its case ends.

    The cases run in a new mount namespace, so that the small disks need no root and cannot be left behind.
    """
    program = "import sys; from bench.faults.case import main; main(*map(int, sys.argv[1:]))"
    argv = ["unshare", "--map-root-user", "--mount", sys.executable, "-c", program, str(at_once), *map(str, seeds)]
    env = os.environ | {"PYTHONPATH": f"{PROJECT}:{PROJECT / 'tests'}"}
    with subprocess.Popen(argv, env=env, stdout=subprocess.PIPE) as cases:
        yield from (CaseResult(**json.loads(line)) for line in cases.stdout or ())
    if cases.returncode:
        raise RuntimeError(f"the campaign stopped with exit code {cases.returncode}")
