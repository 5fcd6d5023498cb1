"""The fault campaign: every flow meets every fault, at a seeded moment, and six promises are checked afterwards."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator

from bench.faults.case import Report
from bench.faults.promises import PROMISES
from bench.harness import Figure
from rig.home import PROJECT

SEEDS = range(322)


def figures() -> Iterator[Figure]:
    reports = list(campaign(SEEDS))
    struck = [report for report in reports if report.struck]
    derailed = sum(report.endings[0] != "done" for report in struck)
    detail = f"of {len(reports)}; {derailed} were not done at the first try"
    yield Figure("runs that a fault struck while they ran", len(struck), at_least=300, detail=detail)
    for promise in PROMISES:
        seeds = [str(report.seed) for report in reports if promise in report.broken]
        yield Figure(f"breaches of: {promise}", len(seeds), at_most=0, detail=" ".join(seeds))


def campaign(seeds: Iterable[int]) -> Iterator[Report]:
    """In a mount namespace of its own, so that the small disks need no root and none can be left behind."""
    program = "import sys; from bench.faults.case import main; main(map(int, sys.argv[1:]))"
    argv = ["unshare", "--map-root-user", "--mount", sys.executable, "-c", program, *map(str, seeds)]
    env = os.environ | {"PYTHONPATH": f"{PROJECT}:{PROJECT / 'tests'}"}
    with subprocess.Popen(argv, env=env, stdout=subprocess.PIPE) as cases:
        yield from (Report(**json.loads(line)) for line in cases.stdout or ())
    if cases.returncode:
        raise RuntimeError(f"the campaign broke off with exit {cases.returncode}")
