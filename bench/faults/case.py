"""One case: its seed picks a flow, a fault and a moment. The run is struck, judged, resumed, judged and undone."""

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

from bench.faults import promises
from bench.faults.promises import NO_FILE_LOST, RESUME_WORKS, Breach
from bench.faults.scenes import SCENES
from bench.faults.stage import Stage, staged
from bench.faults.strikes import FAULTS
from rig.home import toolbox

_AT_ONCE = 4
_REAL_CODEX_EVERY = 7
_CROWD = "30 runs at once"
# A crowd costs as much as twenty other cases, so it does not meet every flow.
_PAIRS = [(flow, fault) for fault in FAULTS if fault != _CROWD for flow in SCENES] + [("team", _CROWD)]


@dataclass
class Report:
    seed: int
    flow: str
    fault: str
    real_codex: bool
    struck: str = ""
    """At which moment, if the run got that far."""
    endings: list[str] = field(default_factory=list)
    broken: dict[str, str] = field(default_factory=dict)
    """The evidence, by promise."""

    def __str__(self) -> str:
        breaches = "".join(f"\n     BROKEN: {promise}: {evidence}" for promise, evidence in self.broken.items())
        story = f"{self.fault} at {self.struck or 'no moment'}: {', then '.join(self.endings)}"
        return f"{self.seed:4} {self.flow:10} {'Codex' if self.real_codex else 'stand-in':9} {story}{breaches}"


def main(seeds: Iterable[int]) -> None:
    with toolbox() as tools, ThreadPoolExecutor(_AT_ONCE) as pool:
        for report in pool.map(functools.partial(_play, tools), seeds):
            print(json.dumps(dataclasses.asdict(report)), flush=True)


def _play(tools: Path, seed: int) -> Report:
    flow, fault = _PAIRS[seed % len(_PAIRS)]
    moments = _rehearse(tools, flow)
    if FAULTS[fault].needs_a_worker and "model" not in moments:
        fault = "supervisor killed"
    report = Report(seed, flow, fault, real_codex=seed % _REAL_CODEX_EVERY == 0)
    with staged(tools, SCENES[flow], real_codex=report.real_codex) as stage:
        try:
            _suffer(stage, report, moments)
        except Breach as breach:
            report.broken[breach.promise] = breach.evidence
    return report


@functools.cache
def _rehearse(tools: Path, flow: str) -> Mapping[str, int]:
    """How many moments of each kind the flow has when it is left alone."""
    moments: list[str] = []
    with staged(tools, SCENES[flow], real_codex=False) as stage:
        stage.on_moment = moments.append
        receipt = stage.tfx(*stage.scene.argv)
        if receipt.get("status") != "done":
            raise RuntimeError(f"{flow} fails with no fault: {receipt}")
        promises.done_is_true(stage, receipt)
    return collections.Counter(moments)


def _suffer(stage: Stage, report: Report, moments: Mapping[str, int]) -> None:
    history = promises.history(stage)
    receipt = _run_and_strike(stage, report, moments)
    runs = _judge(stage, report, receipt)
    if receipt.get("status") != "done":
        receipt = stage.tfx(*(stage.scene.argv if report.flow == "merge" else ["resume"]))
        runs = _judge(stage, report, receipt)
    promises.work_is_finished(stage, receipt)
    if stage.scene.commits:
        return
    if promises.history(stage) != history:
        raise Breach(NO_FILE_LOST, "HEAD or the index has changed")
    # An edit beside a worker cannot be told from the worker's own, and would be undone with it.
    if stage.scene.writes and report.fault != "tree edited":
        for run in runs:
            if run["changed"]:
                stage.tfx("undo", run["id"])
        promises.files_are_back(stage)


def _run_and_strike(stage: Stage, report: Report, moments: Mapping[str, int]) -> dict[str, Any]:
    fault, chance = FAULTS[report.fault], Random(report.seed)
    # The kind first, or the few calls of git that write would drown in the many that ask.
    wanted = "model" if fault.needs_a_worker else chance.choice(sorted(moments))
    target = wanted, chance.randint(1, moments[wanted])
    passed, one_at_a_time = collections.Counter[str](), threading.Lock()

    def on_moment(kind: str) -> None:
        with one_at_a_time:
            passed[kind] += 1
            if (kind, passed[kind]) == target:
                lasting.enter_context(contextlib.contextmanager(fault.strike)(stage, chance))
                report.struck = f"{kind} {passed[kind]} of {moments[kind]}"

    with contextlib.ExitStack() as lasting:
        stage.on_moment = on_moment
        receipt = stage.tfx(*stage.scene.argv)
        stage.on_moment = lambda _: None
    return receipt


def _judge(stage: Stage, report: Report, receipt: Mapping[str, Any]) -> list[dict[str, Any]]:
    report.endings.append(receipt.get("status", "an error"))
    runs = promises.all_is_at_rest(stage)
    promises.files_are_kept(stage)
    promises.done_is_true(stage, receipt)
    if receipt.get("status") == "crashed" or "a bug in triflux" in str(receipt):
        raise Breach(RESUME_WORKS, receipt["error"])
    return runs
