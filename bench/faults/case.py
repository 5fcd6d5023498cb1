"""One case. Its seed picks a flow, a fault and an injection point; the run is then checked, resumed and undone."""

import collections
import contextlib
import dataclasses
import functools
import json
import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

from bench.faults import invariants
from bench.faults.environment import Environment, create_environment
from bench.faults.injectors import FAULTS
from bench.faults.invariants import NO_FILE_LOST, RESUME_WORKS, Violation
from bench.faults.scenarios import SCENARIOS
from rig.home import toolbox

_AT_ONCE = 4
_REAL_CODEX_EVERY = 7
_CONCURRENT_RUNS = "30 runs at once"
# This fault costs as much as twenty other cases, so it is tried with only one flow.
_PAIRS = [(flow, fault) for fault in FAULTS if fault != _CONCURRENT_RUNS for flow in SCENARIOS] + [
    ("team", _CONCURRENT_RUNS)
]


@dataclass
class CaseResult:
    seed: int
    flow: str
    fault: str
    real_codex: bool
    injected: str = ""
    """The point at which the fault was injected, if the run got that far."""
    endings: list[str] = field(default_factory=list)
    broken: dict[str, str] = field(default_factory=dict)
    """The evidence, by invariant."""

    def __str__(self) -> str:
        violations = "".join(f"\n     BROKEN: {invariant}: {evidence}" for invariant, evidence in self.broken.items())
        summary = f"{self.fault} at {self.injected or 'no point'}: {', then '.join(self.endings)}"
        return f"{self.seed:4} {self.flow:10} {'Codex' if self.real_codex else 'stand-in':9} {summary}{violations}"


def main(seeds: Iterable[int]) -> None:
    with toolbox() as tools, ThreadPoolExecutor(_AT_ONCE) as pool:
        for result in pool.map(functools.partial(_run_case, tools), seeds):
            print(json.dumps(dataclasses.asdict(result)), flush=True)


def _run_case(tools: Path, seed: int) -> CaseResult:
    flow, fault = _PAIRS[seed % len(_PAIRS)]
    points = _count_points(tools, flow)
    if FAULTS[fault].needs_a_worker and "model" not in points:
        fault = "supervisor killed"
    result = CaseResult(seed, flow, fault, real_codex=seed % _REAL_CODEX_EVERY == 0)
    with create_environment(tools, SCENARIOS[flow], real_codex=result.real_codex) as env:
        try:
            _inject_and_recover(env, result, points)
        except Violation as violation:
            result.broken[violation.invariant] = violation.evidence
    return result


@functools.cache
def _count_points(tools: Path, flow: str) -> Mapping[str, int]:
    """How many injection points of each kind the flow reaches when there is no fault."""
    points: list[str] = []
    with create_environment(tools, SCENARIOS[flow], real_codex=False) as env:
        env.on_point = points.append
        receipt = env.tfx(*env.scenario.argv)
        if receipt.get("status") != "done":
            raise RuntimeError(f"{flow} fails with no fault: {receipt}")
        invariants.done_is_true(env, receipt)
    return collections.Counter(points)


def _inject_and_recover(env: Environment, result: CaseResult, points: Mapping[str, int]) -> None:
    history = invariants.history(env)
    receipt = _run_with_fault(env, result, points)
    runs = _check_invariants(env, result, receipt)
    if receipt.get("status") != "done":
        receipt = env.tfx(*(env.scenario.argv if result.flow == "merge" else ["resume"]))
        runs = _check_invariants(env, result, receipt)
    invariants.work_is_finished(env, receipt)
    if env.scenario.commits:
        return
    if invariants.history(env) != history:
        raise Violation(NO_FILE_LOST, "HEAD or the index has changed")
    # An edit beside a worker cannot be told from the worker's own, and would be undone with it.
    if env.scenario.writes and result.fault != "tree edited":
        for run in runs:
            if run["changed"]:
                env.tfx("undo", run["id"])
        invariants.files_are_restored(env)


def _run_with_fault(env: Environment, result: CaseResult, points: Mapping[str, int]) -> dict[str, Any]:
    fault, rng = FAULTS[result.fault], Random(result.seed)
    # Pick the kind first, or the few git calls that write would rarely be chosen among the many that read.
    wanted = "model" if fault.needs_a_worker else rng.choice(sorted(points))
    target = wanted, rng.randint(1, points[wanted])
    passed, one_at_a_time = collections.Counter[str](), threading.Lock()

    def on_point(kind: str) -> None:
        with one_at_a_time:
            passed[kind] += 1
            if (kind, passed[kind]) == target:
                active_faults.enter_context(contextlib.contextmanager(fault.inject)(env, rng))
                result.injected = f"{kind} {passed[kind]} of {points[kind]}"

    with contextlib.ExitStack() as active_faults:
        env.on_point = on_point
        receipt = env.tfx(*env.scenario.argv)
        env.on_point = lambda _: None
    return receipt


def _check_invariants(env: Environment, result: CaseResult, receipt: Mapping[str, Any]) -> list[dict[str, Any]]:
    result.endings.append(receipt.get("status", "an error"))
    runs = invariants.nothing_is_running(env)
    invariants.files_are_kept(env)
    invariants.done_is_true(env, receipt)
    if receipt.get("status") == "crashed" or "a bug in triflux" in str(receipt):
        raise Violation(RESUME_WORKS, receipt["error"])
    return runs
