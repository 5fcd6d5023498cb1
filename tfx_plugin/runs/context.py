"""What a flow works with: its run, the available lanes, and the user's tree, which is watched for changes.

`RunContext.work` gets one step done, from the journal or on the first lane that does not refuse it. Before the run
starts, a flow's `prepare` works with a `Draft` instead.
"""

import contextlib
import copy
import dataclasses
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Self

from tfx_plugin.config.settings import Limits
from tfx_plugin.routing.roles import AllAtLimit, Candidate, choose, lane_name, role_table, with_model
from tfx_plugin.runs import lookup
from tfx_plugin.runs.available_lanes import AvailableLanes, local_time
from tfx_plugin.runs.concurrency import ConcurrencyLimit
from tfx_plugin.runs.job import REFUSALS as REFUSALS
from tfx_plugin.runs.job import JobRequest, run_job, will_have_price
from tfx_plugin.runs.process import run_check
from tfx_plugin.runs.records import SCRATCH, Check, CheckResult, Job, Request, money, total_cost
from tfx_plugin.runs.run import NotDone, Run, begin_watch, parent_jobs, snapshot_after, snapshot_before
from tfx_plugin.runs.store import Store
from tfx_plugin.snapshots import Snapshots
from tfx_plugin.state import files, locks, paths, usage
from tfx_plugin.state.errors import NoLane, TfxError
from tfx_plugin.state.text import counted
from tfx_plugin.templates.render import render

_OVERLOAD_PAUSES = (2, 8)
_HANDOVER_BYTES = 4000

_READER = (
    "Nobody can answer questions while you work. "
    "You have read-only access: change nothing, and put all that you found in your final message."
)
_WRITER = (
    "Do not commit, and do not weaken a test to make it pass. End with a short account of what you changed.\n"
    "Nobody can answer while you work. If the task is unclear, impossible or at odds with a test, stop, and begin a "
    "line of your final message with `NEEDS INPUT:`, followed by your question. That is an acceptable result."
)

_ANSWER_BYTES = 16_000


def try_to_lock_tree(store: Store, root: Path) -> BinaryIO | None:
    """The right to write in a tree, which one run has at a time."""
    name = paths.key_of(root)
    owned = locks.try_hold(os.path.join(paths.private_state_dir("trees"), name))
    # A run that lost its supervisor has let go of the lock, but its worker writes on until it is settled.
    for record in store.live(root) if owned else ():
        lookup.current(store, record)
    if owned:
        _record_last_changes(store, root)
    return owned


def _record_last_changes(store: Store, root: Path) -> None:
    """A run that ended on a full disk could not record what it changed. That is done before anyone else writes."""
    last = store.last_writer(root)
    if last and not (last.after or last.is_live):
        with lookup.record_lock(last), contextlib.suppress(TfxError, OSError):
            if not (run := Run(store, store.get(last.id))).record.is_live:
                snapshot_after(run)
                run.notice("its changes were recorded after it had ended, so they may include your own")


class TreeWatch:
    """What changes while it is open counts as the run's doing. It may be opened many times."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._open: contextlib.ExitStack | None = None
        self.is_unproven = run.record.resumes > 0
        """The tree may have changed since the last check ran, by another's hand or in an earlier life of the run."""
        self.checked: str | None = None
        """A snapshot of the tree as it was when the last check began."""

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        if self._open:
            yield
            return
        self._begin()
        try:
            yield
        finally:
            self._end()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Hand the tree back to the user and to other runs."""
        was_open = self._open is not None
        self._end()
        yield
        if was_open:
            self._begin()

    def changed_since_check(self) -> list[str]:
        if not self.checked:
            return []
        run, snapshots = self._run, Snapshots(self._run.root)
        now = run.record.after or snapshots.take(f"{run.id}/since-check", since=self.checked).id
        return snapshots.changed(self.checked, now)

    def _begin(self) -> None:
        with contextlib.ExitStack() as stack:
            if self._run.request.access != "read":
                stack.enter_context(_lock_tree(self._run))
                begin_watch(self._run)
                self._note_start()
                stack.callback(snapshot_after, self._run)
            else:
                # A reader has nothing to undo, so it may work in a folder that is too big to look through.
                with contextlib.suppress(TfxError):
                    stack.callback(self._note_writes, Snapshots(self._run.root).survey())
            self._open = stack.pop_all()

    def _note_writes(self, before: Mapping[str, object]) -> None:
        with contextlib.suppress(TfxError):
            written = {name for name, _ in before.items() ^ Snapshots(self._run.root).survey().items()}
            self._run.update(changed=sorted({*written, *self._run.record.changed}))

    def _end(self) -> None:
        if stack := self._open:
            self._open = None
            stack.close()

    def _note_start(self) -> None:
        run, before, after = self._run, self._run.record.before, self._run.record.after
        if not before:
            snapshot_before(run)
        if not (before and after):  # After a full disk there is only `before`, which undo still needs.
            return
        snapshots = Snapshots(run.root)
        now = snapshots.take(f"{run.id}/again", since=after, whole=True).id
        if snapshots.changed(after, now):
            self.is_unproven = True
        if snapshots.all_changed(after, now)[0]:
            before = snapshots.rebase(f"{run.id}/before-{now[:8]}", before, after, now)
        run.update(before=before, after=None)


def _lock_tree(run: Run) -> contextlib.AbstractContextManager[object]:
    callers = [caller for job in parent_jobs() for caller in run.store.with_prefix(job.partition(".")[0])]
    if any(caller.root == run.record.root and caller.access != "read" for caller in callers):
        return contextlib.nullcontext()  # The run that waits for us owns the tree.
    owned = try_to_lock_tree(run.store, run.root)
    if owned is None:
        run.log("waiting for another run that is writing in this tree")
    while owned is None:
        run.sleep_until(time.time() + 0.05)
        owned = try_to_lock_tree(run.store, run.root)
    return owned


@dataclass(frozen=True)
class Reading:
    """The change that a run's readers look at. Runs store it."""

    base: str | None
    head: str | None
    folders: list[str]
    """Those that hold a changed file, and may have rules of their own."""
    on_copy: bool
    is_untrusted: bool
    """Its code must not run."""


JobRunner = Callable[[Run, AvailableLanes, JobRequest, Candidate], Job]
CheckRunner = Callable[[Run, str, Check, Limits], CheckResult]


class RunContext:
    def __init__(
        self, run: Run, available: AvailableLanes, runner: JobRunner = run_job, checker: CheckRunner = run_check
    ) -> None:
        self.run, self.lanes, self._runner, self._checker = run, available, runner, checker
        paths.distrust(str(run.root))
        self.tree = TreeWatch(run)
        self.concurrency: ConcurrencyLimit | None = None
        self.shares_budget_with: Callable[[], Iterable[str]] = tuple
        """Other runs whose jobs count against this one's budget."""
        self.failing_before: str | None = None
        """What the check reported before the work, for the prompts of the jobs that write."""
        self.reading: Reading | None = None
        self.commit_copy: Path | None = None
        """With `reading`, set by `commit_copy.py`. Readers work there, unless they are given another folder."""
        self._parked: set[str | None] = set()
        self._began = time.time()

    def for_worker(self, name: str, index: int) -> Self:
        view = copy.copy(self)
        view.run = self.run.for_worker(name, index)
        return view

    def work(self, request: JobRequest) -> Job:
        """The step's last job: one that worked, or failed at the task, or was refused with no lane left to try."""
        request = dataclasses.replace(request, step=self.run.qualified(request.step))
        last = next((job for job in reversed(self.run.store.jobs(self.run.id)) if job.step == request.step), None)
        if last and (last.outcome == "ok" or self._was_built_on(last)):
            return last
        job: Job | None = None
        overloads: dict[str, int] = {}
        while True:
            try:
                candidate = self._choose(request, last, overloads, has_tried=job is not None)
            except NoLane:
                if job is None:
                    raise
                return job
            job = self._start(request, candidate, last)
            if job.outcome not in REFUSALS:
                return job
            # A model that the plan lacks has done nothing that the next would have to take up.
            last = last if job.outcome == "unavailable" else job
            if job.outcome == "overloaded":
                overloads[job.lane] = overloads.get(job.lane, 0) + 1
            elif job.only_model or job.outcome == "unavailable":
                self.lanes.rule_out_model(job, candidate)
            else:
                self.lanes.rule_out(job)

    def check(self, step: str, check: Check, seconds: float | None = None) -> CheckResult:
        limits = self.lanes.settings.limits
        limits = dataclasses.replace(limits, ceiling_seconds=seconds) if seconds else limits
        return self._checker(self.run, step, check, limits)

    def _was_built_on(self, failed: Job) -> bool:
        """Whether the flow counted this failure and went on, in which case a resumed one must see it again."""
        return self.run.store.step(self.run.id, f"{failed.step}-counted") is not None

    def count(self, failed: Job) -> None:
        self.run.store.save_step(self.run.id, f"{failed.step}-counted", "true")

    def _choose(
        self, request: JobRequest, last: Job | None, overloads: Mapping[str, int], *, has_tried: bool
    ) -> Candidate:
        worn_out = [lane for lane, times in overloads.items() if times > len(_OVERLOAD_PAUSES)]
        options = [option for option in request.options if option.lane not in worn_out]
        if not options:
            raise NoLane("every lane is overloaded", fix="try again later")
        # A conversation is worth more than a better lane that has come free meanwhile.
        if previous := last or request.follows:
            options.sort(key=lambda option: option.lane != previous.lane)
        doubts_limits = self.run.record.resumes > 0 and not has_tried
        while True:
            try:
                choice = choose(options, self.lanes, named=request.named, extra=request.extra or bool(worn_out))
                break
            except AllAtLimit as limit:
                if doubts_limits:
                    self.lanes.forget_limits()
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
        """A team is parked only while all of its running workers are."""
        with self.run.editing() as record:
            working = {worker.name for worker in record.workers if worker.status == "running"}
            self.run.update(status="parked" if self._parked and working <= self._parked else "running")

    def _park(self, limit: AllAtLimit) -> None:
        run = self.run
        self._parked.add(run.worker)
        self.update_status()
        run.log(f"parked until {local_time(limit.until)}: {limit.message}")
        try:
            if run.worker:
                run.sleep_until(limit.until)
            else:
                with self.tree.paused():
                    run.sleep_until(limit.until)
        finally:
            self._parked.discard(run.worker)
            self.update_status()
        run.notice(f"waited until {local_time(limit.until)} for a usage limit to lift")

    def _start(self, request: JobRequest, candidate: Candidate, interrupted: Job | None) -> Job:
        has_whole_task = request.prompt != request.follow_up
        if interrupted:
            request = _after_interruption(request, interrupted)
        job = self._run_job(request, candidate)
        if request.session_on(candidate.lane) and job.outcome == "crashed" and not job.tokens.input and has_whole_task:
            # A CLI that was stopped early may never have saved the conversation.
            job = self._run_job(dataclasses.replace(request, follows=None), candidate)
        if job.outcome == "ok" and not job.machine:
            usage.clear_limit(job.lane)
            usage.record_model(job.lane, candidate.model_name, None)
        return job

    def _run_job(self, request: JobRequest, candidate: Candidate) -> Job:
        if self.concurrency is None:
            self._require_budget(request, candidate)
            return self._runner(self.run, self.lanes, request, candidate)
        with self.concurrency.slot(self.run.stop_if_cancelled):
            self._require_budget(request, candidate)
            job = self._runner(self.run, self.lanes, request, candidate)
            if job.outcome in ("ok", "overloaded"):
                self.concurrency.adapt(overloaded=job.outcome == "overloaded")
                self.run.update(concurrency=self.concurrency.limit)
        return job

    def _require_budget(self, request: JobRequest, candidate: Candidate) -> None:
        run, budget = self.run, self.run.request.budget
        if budget is None:
            return
        jobs = run.store.jobs(run.id)
        if any(job.step == request.step and job.outcome is None for job in jobs):
            return  # It is on the fleet already, and only has to be collected.
        others = [job for other in self.shares_budget_with() if other != run.id for job in run.store.jobs(other)]
        if (spent := total_cost([*jobs, *others]).known_dollars) >= budget:
            message = f"the budget of {money(budget)} is used up, with {money(spent)} spent"
            again = (
                "run the queue again with --budget" if others else f"go on with `tfx resume {run.id} --budget DOLLARS`"
            )
            raise TfxError(message, fix=f"{again}, giving a higher total")
        fix = f"go on without a cap with `tfx resume {run.id} --budget inf`"
        for job in (job for job in jobs if job.outcome and job.dollars is None):
            if job.tokens.input and job.started >= self._began:
                raise TfxError(f"the budget cannot be kept, as {job.model} has no known price", fix=fix)
            run.notice(f"the cost of job {job.id} is not known, so the budget does not count it")
        if not will_have_price(self.lanes, candidate):
            message = f"the budget cannot be kept, as {candidate.model_name} on {candidate.lane} has no known price"
            raise TfxError(message, fix=fix)


def _after_interruption(request: JobRequest, interrupted: Job) -> JobRequest:
    """The same lane continues its conversation; another is told how far the work had got."""
    said = files.tail(interrupted.answer_path, _HANDOVER_BYTES)
    return dataclasses.replace(
        request,
        prompt=render("prompts/handover", prompt=request.prompt, said=said, writes=request.access != "read"),
        follows=interrupted,
        # It may have been cut off before it had stored its prompt, so that is repeated.
        follow_up=render("prompts/interrupted", prompt=request.prompt),
    )


def _full_prompt(role: str, brief: str, *, writes: bool, task: str, **material: str | None) -> str:
    """The task comes last and untouched. Each piece of material that is there gets a tag of its name."""
    opening = f"You are a triflux worker in the role of {role}. {brief}\n{_WRITER if writes else _READER}"
    sections = [f"<{tag}>\n{text}\n</{tag}>" for tag, text in (*material.items(), ("task", task)) if text]
    return "\n\n".join([opening, *sections])


def job_request(
    ctx: RunContext,
    step: str,
    role: str,
    *,
    lane: str | None,
    task: str,
    cwd: Path | None = None,
    **material: str | None,
) -> JobRequest:
    """A role that may write gets the request's access; any other reads. In a scratch worktree, a job writes."""
    request, found, is_scratch = ctx.run.request, role_table().role(role), step.startswith(SCRATCH)
    access = "write" if is_scratch else "read" if found.access == "read" else request.access
    check = request.check.command if request.check and access != "read" and not is_scratch else None
    about_check = {"check_that_must_pass": check, "check_before_your_work": check and ctx.failing_before}
    material = {"skill": request.skill, "context": request.context, **about_check, **material}
    prompt = _full_prompt(found.name, found.brief, writes=access != "read", task=task, **material)
    options = ctx.lanes.options(role, lane)
    if access != "read" or role == request.role:
        options = as_asked(options, request, ctx.lanes)
    job = JobRequest(step, role, prompt, cwd or Path(request.cwd), access, options, named=lane is not None)
    if not ctx.reading or access != "read":
        return job
    if ctx.reading.is_untrusted and lane is None:
        options = [option for option in options if ctx.lanes.lane(option.lane).TRAITS.can_go_without_shell]
    return dataclasses.replace(
        job,
        cwd=cwd or ctx.commit_copy or job.cwd,
        options=options,
        files_only=ctx.reading.is_untrusted,
        rules_from=ctx.reading.base,
        rule_folders=ctx.reading.folders,
    )


def as_asked(options: Sequence[Candidate], request: Request, available: AvailableLanes) -> list[Candidate]:
    """The options of a job that does the task, with --model and --effort applied."""
    return [
        with_model(option, available.settings, request.model if option.lane == request.lane else None, request.effort)
        for option in options
    ]


def require_ok(job: Job) -> None:
    if job.error:
        raise NotDone("failed", job.error.message, fix=resume_fix(job))


def resume_fix(failed: Job) -> str:
    assert failed.error
    return f"{failed.error.fix}; `tfx resume {failed.run_id}` then goes on"


def answer_of(job: Job, limit: int = _ANSWER_BYTES) -> str:
    """A job's answer, short enough to go into another's prompt."""
    text, was_cut = files.head(job.answer_path, limit)
    return f"{text}\n[cut]" if was_cut else text


@dataclass(frozen=True)
class Forecast:
    """How many jobs a run with a budget expects to start."""

    fewest_jobs: int
    most_jobs: int
    budget: int
    regions: int
    regions_in_budget: int

    def __str__(self) -> str:
        return (
            f"{self.fewest_jobs} to {self.most_jobs} jobs, and never over the budget of {self.budget}, "
            f"to read {self.regions_in_budget} of {counted(self.regions, 'region')}"
        )


@dataclass
class Draft:
    request: Request
    root: Path
    lanes: AvailableLanes
    named_role: str | None
    """What --role gave, if anything."""
    notices: list[str]
    council_lanes: list[str] = field(default_factory=list)
    """The lanes that are asked side by side."""
    first_lane: str | None = None
    """The lane of the first job, where the flow chooses it."""
    has_workers: bool = False
    """Workers go side by side in worktrees, so there is a team to watch."""
    forecast: Forecast | None = None
    runs_tests: bool = False
    """It needs a check and worktrees for that, even if it leaves the user's tree alone."""
    is_untrusted: bool = False
    """The code is a stranger's, so no setting widens its sandbox."""

    def change(self, **fields: Any) -> None:
        self.request = dataclasses.replace(self.request, **fields)

    def usable_lane(self, name: str) -> str:
        """The lane that the user means by `name`. Refuses one that cannot take a job."""
        return self.lanes.pick(self.request.role, lane_name(name, self.lanes.settings)).candidate.lane
