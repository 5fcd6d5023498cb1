"""Fault injection: each flow is run with each fault, injected at a seeded point, and six invariants are checked."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator

from bench.faults.case import CaseResult
from bench.faults.invariants import INVARIANTS
from bench.harness import Figure
from rig.home import PROJECT

SEEDS = range(322)


def figures() -> Iterator[Figure]:
    results = list(campaign(SEEDS))
    injected = [result for result in results if result.injected]
    interrupted = sum(result.endings[0] != "done" for result in injected)
    detail = f"of {len(results)}; {interrupted} were not done at the first try"
    yield Figure("runs with a fault injected while they ran", len(injected), at_least=300, detail=detail)
    for invariant in INVARIANTS:
        seeds = [str(result.seed) for result in results if invariant in result.broken]
        yield Figure(f"violations of: {invariant}", len(seeds), at_most=0, detail=" ".join(seeds))


def campaign(seeds: Iterable[int]) -> Iterator[CaseResult]:
    """Run the cases in a new mount namespace, so that the small disks need no root and cannot be left behind."""
    program = "import sys; from bench.faults.case import main; main(map(int, sys.argv[1:]))"
    argv = ["unshare", "--map-root-user", "--mount", sys.executable, "-c", program, *map(str, seeds)]
    env = os.environ | {"PYTHONPATH": f"{PROJECT}:{PROJECT / 'tests'}"}
    with subprocess.Popen(argv, env=env, stdout=subprocess.PIPE) as cases:
        yield from (CaseResult(**json.loads(line)) for line in cases.stdout or ())
    if cases.returncode:
        raise RuntimeError(f"the campaign stopped with exit code {cases.returncode}")
