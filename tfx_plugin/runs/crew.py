"""Getting one step of a flow done, whichever lane that takes: from the journal, or past limits and refusals."""

import copy
import dataclasses
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from tfx_plugin.config.settings import Limits
from tfx_plugin.routing.choice import AllAtLimit, Candidate, choose
from tfx_plugin.runs.checks import run_command
from tfx_plugin.runs.gate import Gate
from tfx_plugin.runs.jobs import Assignment, run_job
from tfx_plugin.runs.records import Check, CheckResult, Job
from tfx_plugin.runs.roster import Roster, clock
from tfx_plugin.runs.run import Run
from tfx_plugin.runs.tree import TreeWatch
from tfx_plugin.state import files, usage
from tfx_plugin.state.errors import NoLane
from tfx_plugin.state.literals import Access, Outcome
from tfx_plugin.templates.render import render

REFUSALS: tuple[Outcome, ...] = ("quota", "auth", "billing", "overloaded")
"""Outcomes that say nothing about the work, and so cost no attempt."""
_OVERLOAD_PAUSES = (2, 8)
_HANDOVER_BYTES = 4000

JobRunner = Callable[[Run, Roster, Assignment], Job]
CheckRunner = Callable[[Run, str, Check, Limits], CheckResult]


@dataclass(frozen=True)
class Order:
    step: str
    """Unique in its run, and the same when the run is resumed."""
    role: str
    prompt: str
    """All that a worker with no history needs."""
    cwd: Path
    access: Access
    options: Sequence[Candidate]
    named: bool = False
    """The user chose these lanes."""
    extra: bool = False
    """A voice beside the one that does the work."""
    check: str | None = None
    schema: Mapping[str, Any] | None = None
    follows: Job | None = None
    follow_up: str = ""
    """Sent in place of the prompt, where the conversation of `follows` can be continued."""


class Crew:
    def __init__(
        self, run: Run, roster: Roster, runner: JobRunner = run_job, checker: CheckRunner = run_command
    ) -> None:
        self.run, self.roster, self._runner, self._checker = run, roster, runner, checker
        self.tree = TreeWatch(run)
        self.gate: Gate | None = None
        self._parked: set[str | None] = set()

    def for_worker(self, name: str, index: int) -> Self:
        view = copy.copy(self)
        view.run = self.run.for_worker(name, index)
        return view

    def work(self, order: Order) -> Job:
        """The step's last job: one that worked, or failed at the task, or was refused with no lane left to try."""
        order = dataclasses.replace(order, step=self.run.qualified(order.step))
        last = next((job for job in reversed(self.run.store.jobs(self.run.id)) if job.step == order.step), None)
        if last and (last.outcome == "ok" or self._was_built_on(last)):
            return last
        job: Job | None = None
        overloads: dict[str, int] = {}
        while True:
            try:
                candidate = self._choose(order, last, overloads, has_tried=job is not None)
            except NoLane:
                if job is None:
                    raise
                return job
            job = last = self._start(order, candidate, last)
            if job.outcome not in REFUSALS:
                return job
            if job.outcome == "overloaded":
                overloads[job.lane] = overloads.get(job.lane, 0) + 1
            else:
                self.roster.rule_out(job)

    def check(self, step: str, check: Check) -> CheckResult:
        return self._checker(self.run, step, check, self.roster.settings.limits)

    def _was_built_on(self, failed: Job) -> bool:
        """Whether the flow counted this failure and went on, in which case a resumed one must see it again."""
        return self.run.store.step(self.run.id, f"{failed.step}-counted") is not None

    def count(self, failed: Job) -> None:
        self.run.store.save_step(self.run.id, f"{failed.step}-counted", "true")

    def _choose(self, order: Order, last: Job | None, overloads: Mapping[str, int], *, has_tried: bool) -> Candidate:
        worn_out = [lane for lane, times in overloads.items() if times > len(_OVERLOAD_PAUSES)]
        options = [option for option in order.options if option.lane not in worn_out]
        if not options:
            raise NoLane("every lane is overloaded", fix="try again in a while")
        # A conversation is worth more than a better lane that has come free meanwhile.
        if previous := last or order.follows:
            options.sort(key=lambda option: option.lane != previous.lane)
        doubts_limits = self.run.record.resumes > 0 and not has_tried
        while True:
            try:
                choice = choose(options, self.roster, named=order.named, extra=order.extra or bool(worn_out))
                break
            except AllAtLimit as limit:
                if doubts_limits:
                    self.roster.forget_limits()
                    doubts_limits = False
                    continue
                if not self.run.request.wait_for_quota:
                    raise
                self._park(limit)
        lane = choice.candidate.lane
        for notice in [*choice.notices, *(f"{busy} stayed overloaded; used {lane}" for busy in worn_out)]:
            self.run.notice(notice)
        if times := overloads.get(lane):
            self.run.log(f"{lane} is overloaded; trying again in {_OVERLOAD_PAUSES[times - 1]} s")
            self.run.sleep_until(time.time() + _OVERLOAD_PAUSES[times - 1])
        return choice.candidate

    def update_status(self) -> None:
        """A team is parked only while every member that has work is."""
        with self.run.editing() as record:
            working = {worker.name for worker in record.workers if worker.status == "running"}
            self.run.update(status="parked" if self._parked and working <= self._parked else "running")

    def _park(self, limit: AllAtLimit) -> None:
        run = self.run
        self._parked.add(run.worker)
        self.update_status()
        run.log(f"parked until {clock(limit.until)}: {limit.message}")
        try:
            if run.worker:
                run.sleep_until(limit.until)
            else:
                with self.tree.paused():
                    run.sleep_until(limit.until)
        finally:
            self._parked.discard(run.worker)
            self.update_status()
        run.notice(f"waited until {clock(limit.until)} for a usage limit to lift")

    def _start(self, order: Order, candidate: Candidate, interrupted: Job | None) -> Job:
        prompt, session = _opening(order, candidate, interrupted)
        fresh = _handover(order, interrupted)
        assignment = Assignment(
            order.step,
            order.role,
            candidate,
            prompt,
            order.cwd,
            order.access,
            order.check,
            session,
            order.schema,
            fresh,
        )
        job = self._run_job(assignment)
        if session and job.outcome == "crashed" and not job.tokens.input and order.prompt != order.follow_up:
            # A CLI that was stopped early may never have saved the conversation.
            job = self._run_job(dataclasses.replace(assignment, prompt=fresh, session=None))
        if job.outcome == "ok" and not job.machine:
            usage.clear_limit(job.lane)
        return job

    def _run_job(self, assignment: Assignment) -> Job:
        if self.gate is None:
            return self._runner(self.run, self.roster, assignment)
        with self.gate.slot(self.run.stop_if_cancelled):
            job = self._runner(self.run, self.roster, assignment)
            if job.outcome in ("ok", "overloaded"):
                self.gate.adapt(overloaded=job.outcome == "overloaded")
                self.run.update(concurrency=self.gate.limit)
        return job


def _opening(order: Order, candidate: Candidate, interrupted: Job | None) -> tuple[str, str | None]:
    """The prompt, and the conversation that it continues."""
    if interrupted and interrupted.lane == candidate.lane and interrupted.session:
        # It may have been cut off before it had stored its prompt, so that is repeated.
        return render("prompts/interrupted", prompt=order.prompt), interrupted.session
    if order.follows and order.follows.lane == candidate.lane and order.follows.session and not interrupted:
        return order.follow_up, order.follows.session
    return _handover(order, interrupted), None


def _handover(order: Order, interrupted: Job | None) -> str:
    if interrupted is None:
        return order.prompt
    said = files.tail(interrupted.answer_path, _HANDOVER_BYTES)
    return render("prompts/handover", prompt=order.prompt, said=said, writes=order.access != "read")
