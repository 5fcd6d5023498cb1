"""Sending a worker back until its work holds, as far as `--retry` allows, and up the chain where it says so."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.flows.work.orders import resume_fix, said
from tfx_plugin.flows.work.stuck import fingerprint, is_stuck
from tfx_plugin.routing.choice import Candidate
from tfx_plugin.runs.checks import COMMAND_NOT_FOUND
from tfx_plugin.runs.crew import REFUSALS, Crew, Order
from tfx_plugin.runs.records import Check, CheckResult, Job
from tfx_plugin.runs.run import NotDone
from tfx_plugin.state import files
from tfx_plugin.state.errors import NoLane
from tfx_plugin.state.text import counted
from tfx_plugin.templates.render import render

ATTEMPTS = {"0": 1, "1": 3, "ralph": 10, "auto-escalate": 3}
PERSISTENT = ("ralph", "auto-escalate")
_EVIDENCE_BYTES = 8000
_REMEMBERED_ATTEMPTS, _REMEMBERED_BYTES = 6, 1000


@dataclass(frozen=True)
class Setback:
    reason: str
    evidence: str
    fix: str


@dataclass(frozen=True)
class Attempt:
    lane: str
    said: str
    setback: Setback


Judge = Callable[[str], Setback | None]
"""Looks at the work as it stands; its argument sets its steps apart from those of its other calls."""


def by_check(crew: Crew, check: Check | None) -> Judge:
    def judge(label: str) -> Setback | None:
        if check is None:
            return None
        run, step = crew.run, f"check-{label}"

        def check_now() -> CheckResult:
            crew.tree.is_unproven = False
            return crew.check(step, check)

        result = run.step(step, CheckResult, check_now)
        if run.worker is None:
            run.update(check=result, verified=result.passed)
        if result.passed:
            return None
        # Whole lines only, so that a timing that grows by a digit does not change how the evidence begins.
        output = files.last_lines(Path(result.log_path), _EVIDENCE_BYTES)
        if result.exit_code == COMMAND_NOT_FOUND:
            message = "the check could not run: " + output.rpartition("\n")[2]
            fix = f"correct it with `tfx reply {run.id} continue --check …`"
            if run.request.team:
                fix = (
                    "if it needs ignored files, name them under [worktree] in .triflux/config.toml; "
                    f"`tfx merge {run.id}` then lands the work, and takes another --check"
                )
            raise NotDone("failed", message, fix=fix)
        return Setback(f"the check failed with exit {result.exit_code}", output, f"read {result.log_path}")

    return judge


def persist(crew: Crew, first: Order, judge: Judge, *, known: Setback | None = None) -> Job:
    """The job whose work satisfied the judge. `known` is what is wrong before anyone has started."""
    request = crew.run.request
    if known:
        feedback = render("prompts/fell_short", setback=known)
        first = dataclasses.replace(first, prompt=f"{first.prompt}\n\n{feedback}", follow_up=feedback)
    loop = _Loop(crew, first, judge)
    named = {option.lane for option in first.options}
    chain = [step for step in request.chain if not first.named or step.lane in named]
    if not chain or first.access == "read":
        return loop.run("", first.options)
    worked = [job.step for job in crew.run.store.jobs(crew.run.id) if job.outcome not in REFUSALS]
    for rung, step in enumerate(chain, start=1):
        # A resumed run replays the steps that it had left, but starts nothing there, though a limit may have lifted.
        higher = tuple(crew.run.qualified(f"{first.step}-{later + 1}-") for later in range(rung, len(chain)))
        was_left = any(name.startswith(higher) for name in worked)
        try:
            return loop.run(f"{rung}-", [] if was_left else [step])
        except (_GaveUp, NoLane) as end:
            if rung == len(chain):
                status = end.status if isinstance(end, NotDone) else "failed"
                raise NotDone(status, f"the escalation chain is used up: {end.message}", fix=end.fix) from None
            if not was_left:
                above = chain[rung]
                crew.run.notice(f"escalated from {step.model} to {above.model} on {above.lane}: {end.message}")
    raise AssertionError("a chain is never empty")


class _GaveUp(NotDone):
    """This lane will not get there, though another might."""


class _Loop:
    def __init__(self, crew: Crew, first: Order, judge: Judge) -> None:
        self._crew, self._first, self._judge = crew, first, judge
        self._persistent = crew.run.request.retry in PERSISTENT
        self._history: list[Attempt] = []

    def run(self, rung: str, options: Sequence[Candidate]) -> Job:
        run, job = self._crew.run, None if self._history else self._first.follows
        fingerprints: list[str] = []
        for number in self._attempt_numbers():
            label = f"{self._first.step}-{rung}{number}"
            job = self._crew.work(dataclasses.replace(self._order(label, job), options=options))
            if run.worker is None and said(job, 1):
                run.update(answer_path=str(job.answer_path))
            setback = self._failure(job) if job.error else self._judge(label)
            if setback is None:
                return job
            self._history.append(Attempt(job.lane, said(job, _REMEMBERED_BYTES), setback))
            fingerprints.append(fingerprint(setback.reason + setback.evidence))
            if self._persistent and is_stuck(fingerprints):
                raise _GaveUp("stuck", f"three times in a row, in the same way, {setback.reason}", fix=self._fix())
        attempts = counted(len(fingerprints), "attempt")
        raise _GaveUp("failed", f"after {attempts}, {self._history[-1].setback.reason}", fix=self._fix())

    def _attempt_numbers(self) -> Iterable[int]:
        request = self._crew.run.request
        if self._first.access == "read":
            return [1]
        limit = ATTEMPTS[request.retry] if request.max_iterations is None else request.max_iterations
        return range(1, limit + 1) if limit else itertools.count(1)

    def _order(self, label: str, previous: Job | None) -> Order:
        if not self._history:
            return dataclasses.replace(self._first, step=label)
        feedback = render("prompts/fell_short", setback=self._history[-1].setback)
        tried = render("prompts/tried", attempts=self._history[-_REMEMBERED_ATTEMPTS:])
        prompt = "\n\n".join([self._first.prompt, tried, feedback])
        return dataclasses.replace(self._first, step=label, prompt=prompt, follows=previous, follow_up=feedback)

    def _failure(self, job: Job) -> Setback:
        assert job.error
        if job.outcome in REFUSALS:
            raise _GaveUp("failed", job.error.message, fix=resume_fix(job))
        if not self._persistent:
            raise _GaveUp("failed", job.error.message, fix=job.error.fix)
        self._crew.count(job)
        return Setback(f"the worker ended as {job.outcome}", job.error.message, job.error.fix)

    def _fix(self) -> str:
        run, first = self._crew.run, self._history[-1].setback.fix
        if run.worker or run.request.team:
            return first
        return f'{first}; then steer with `tfx reply {run.id} "…"`, or take it back with `tfx undo {run.id}`'
