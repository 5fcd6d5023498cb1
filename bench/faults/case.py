"""One case: a command meets a fault at a seeded point, and is then checked, finished and undone."""

import collections
import contextlib
import dataclasses
import functools
import json
import signal
import threading
import traceback
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from bench.faults import invariants, projects
from bench.faults.environment import Environment, Receipt, create_environment, install_codex, saved
from bench.faults.injectors import BROKEN_CODE, EDITED, FAULTS
from bench.faults.invariants import NO_FILE_LOST, RESUME_WORKS, Violation
from bench.faults.scenarios import SCENARIOS
from bench.faults.schedule import Case, case_of
from rig.home import toolbox

_NO_FAULT = "no fault"
_printing = threading.Lock()


@dataclass
class CaseResult:
    seed: int
    scenario: str
    fault: str
    real_codex: bool
    injected: str = ""
    """The point at which the fault was injected, if the command got that far."""
    endings: list[str] = field(default_factory=list)
    broken: dict[str, str] = field(default_factory=dict)
    """The evidence, by invariant."""

    def __str__(self) -> str:
        violations = "".join(f"\n     BROKEN by seed {self.seed}: {name}: {why}" for name, why in self.broken.items())
        summary = f"{self.fault} at {self.injected or 'no point'}: {', then '.join(self.endings)}"
        return f"{self.seed:4} {self.scenario:18} {'Codex' if self.real_codex else '':5} {summary}{violations}"


def main(at_once: int, *seeds: int) -> None:
    # A shell's background command ignores Ctrl-C, and so would every command of a case.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    by_scenario = collections.defaultdict(list)
    for case in map(case_of, seeds):
        by_scenario[case.scenario].append(case)
    # The costly ones mostly wait, so they go first and leave the processors to the others.
    groups = sorted(by_scenario.values(), key=lambda cases: not SCENARIOS[cases[0].scenario].is_costly)
    with toolbox() as tools, ThreadPoolExecutor(at_once) as pool:
        list(pool.map(functools.partial(_run_scenario, tools), groups))


def _run_scenario(tools: Path, cases: Sequence[Case]) -> None:
    """The scene is set once, and put back for each case. A first pass with no fault counts the injection points."""
    scenario = SCENARIOS[cases[0].scenario]
    with create_environment(tools) as env:
        for prepare in (projects.create, *scenario.prepare):
            prepare(env)
        with saved(env) as restore:
            restore()
            first = _Trial(env, Case(cases[0].seed, cases[0].scenario, _NO_FAULT, "session" in scenario.traits), {})
            if (result := first.run()).broken:
                _report(result)
                return
            for case in cases:
                restore()
                _report(_Trial(env, case, first.passed).run())


def _report(result: CaseResult) -> None:
    with _printing:
        print(json.dumps(dataclasses.asdict(result)), flush=True)


class _Trial:
    def __init__(self, env: Environment, case: Case, points: Mapping[str, int]) -> None:
        install_codex(env.home, is_real=case.real_codex)
        self._env, self._points, self._scenario = env, points, SCENARIOS[case.scenario]
        self._result = CaseResult(**dataclasses.asdict(case))
        self._history, self._outside = invariants.history(env), invariants.outside(env)
        self._earlier_runs = {path.name for path in env.home.state.glob("runs/*")}
        self._runs: list[Receipt] = []
        """Those that began in this case, newest first."""
        self.passed = collections.Counter[str]()
        """How many injection points of each kind the command has reached."""

    def run(self) -> CaseResult:
        try:
            self._finish(self._meet_the_fault())
            self._undo()
            invariants.nothing_is_written_outside(self._env, self._outside)
        except Violation as violation:
            self._result.broken[violation.invariant] = violation.evidence
        except Exception:  # Such as git refusing a damaged repository. The other cases go on.
            self._result.broken[RESUME_WORKS] = traceback.format_exc(limit=-3)
        return self._result

    def _meet_the_fault(self) -> Receipt:
        env = self._env
        with self._fault():
            receipt = env.tfx(*self._scenario.argv, pauses=True)
            env.on_point = lambda _: None
            self._result.endings.append(receipt["status"])
            # Before the user takes back their edit.
            invariants.verified_is_true(env, receipt)
        if "id" not in receipt and any(env.home.state.glob("watchlist/running/*.json")):
            receipt = env.tfx("wait")  # Only the command was stopped, and its run may go on.
        return self._checked(receipt)

    def _try_again(self, *argv: str) -> Receipt:
        receipt = self._env.tfx(*argv)
        self._result.endings.append(receipt["status"])
        invariants.verified_is_true(self._env, receipt)
        return self._checked(receipt)

    @contextlib.contextmanager
    def _fault(self) -> Iterator[None]:
        env, result, points = self._env, self._result, self._points
        fault, rng, target = FAULTS.get(result.fault), Random(result.seed), None
        if fault:
            # Pick the kind first, or the few git calls that write would rarely be chosen among the many that read.
            wanted = fault.at or rng.choice(sorted(points))
            target = wanted, rng.randint(1, points[wanted])
        one_at_a_time = threading.Lock()

        def on_point(kind: str) -> None:
            with one_at_a_time:
                self.passed[kind] += 1
                if fault and (kind, self.passed[kind]) == target:
                    active_faults.enter_context(contextlib.contextmanager(fault.inject)(env, rng))
                    result.injected = f"{kind} {self.passed[kind]} of {points[kind]}"

        with contextlib.ExitStack() as active_faults:
            env.on_point = on_point
            try:
                yield
            finally:
                env.on_point = lambda _: None
                with one_at_a_time:  # An injector that has ended the command may not have returned yet.
                    target = None

    def _finish(self, receipt: Receipt) -> None:
        env, scenario = self._env, self._scenario
        if receipt["status"] not in scenario.ends and self._result.injected:
            self._set_edits_aside()
            is_resumed = "id" in receipt and not scenario.is_repeated
            receipt = self._try_again(*(["resume", receipt["id"]] if is_resumed else scenario.argv))
            if (fix := (receipt.get("error") or {}).get("fix", "")).startswith("git switch "):
                env.home.git(*fix.split()[1:])
                receipt = self._try_again(*scenario.argv)
            elif self._result.fault == BROKEN_CODE and receipt["status"] == "partial":
                # The work has landed beside a test that the user had broken, and the receipt says so.
                invariants.require_outcome(env, scenario, RESUME_WORKS)
                return
            elif self._result.fault == BROKEN_CODE and receipt["status"] not in scenario.ends:
                # The worker has spent its attempts on the user's edit, and resuming adds none.
                receipt = self._try_again(*scenario.argv)
        invariants.work_is_finished(env, scenario, receipt)
        if scenario.then:
            last = self._checked(scenario.then(env, receipt))
            invariants.verified_is_true(env, last)
            invariants.no_process_is_left(env)
            invariants.work_is_finished(env, dataclasses.replace(scenario, ends=("done",)), last)

    def _set_edits_aside(self) -> None:
        """A transaction's steps ask for that."""
        if self._scenario.argv[0] == "tx" and self._result.fault == EDITED:
            self._env.home.git("stash", "--include-untracked")
            self._env.files = self._env.tree()

    def _checked(self, receipt: Receipt) -> Receipt:
        env, scenario = self._env, self._scenario
        if receipt["status"] == "crashed" or "a bug in triflux" in str(receipt):
            raise Violation(RESUME_WORKS, receipt["error"])
        self._runs = [run for run in invariants.nothing_is_running(env) if run["id"] not in self._earlier_runs]
        if scenario.argv[:2] != ["live", "start"]:  # Its session stays until the user stops it.
            invariants.no_process_is_left(env)
        invariants.files_are_kept(env, scenario)
        invariants.done_is_true(env, scenario, receipt)
        return receipt

    def _undo(self) -> None:
        env = self._env
        if self._scenario.commits:
            return
        if invariants.history(env) != self._history:
            raise Violation(NO_FILE_LOST, "HEAD or the index has changed")
        # An edit beside a worker cannot be told from the worker's own, and would be undone with it.
        if self._scenario.writes and self._result.fault not in (EDITED, BROKEN_CODE):
            for run in self._runs:
                if run["changed"]:
                    env.tfx("undo", run["id"])
            invariants.files_are_restored(env)
