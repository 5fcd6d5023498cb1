"""A list of tasks, each of which becomes a branch run with a receipt of its own.

The queue's supervisor carries those runs out in threads. A file for each task names its run, so that any later queue in
the repository takes the task up where it was left.
"""

import contextlib
import copy
import dataclasses
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import BinaryIO

from tfx_plugin.flows import FLEET_FLAGS, RETRY_FLAGS, WORKER_FLAGS, Flow
from tfx_plugin.flows.queue.table import Row, row_of, table, waiting_row
from tfx_plugin.flows.queue.tasks import Task
from tfx_plugin.routing.intent import lane_wishes
from tfx_plugin.runs import branch_runs, job, lookup, supervisor
from tfx_plugin.runs.branch_runs import BranchParams
from tfx_plugin.runs.context import Draft, RunContext
from tfx_plugin.runs.records import BRANCH_FLOW, Proof, Request, RunRecord, decode, encode, from_json
from tfx_plugin.runs.run import Cancelled, NotDone, Run, cancel_request, note_pause, save_report
from tfx_plugin.state import files, locks, paths, watchlist
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.literals import Status
from tfx_plugin.steps import proof, pulls
from tfx_plugin.steps.branch_work import prepare_branch, work_on_branch

_VERSION = 1
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class QueueParams:
    tasks: list[Task] = field(default_factory=list)
    parallel: int = 1
    open_pr: bool = False
    start: str = ""
    base: str | None = None


def prepare(draft: Draft, params: QueueParams) -> QueueParams:
    draft.change(wait_for_quota=True)  # Nobody is there to resume it.
    branch = prepare_branch(draft, BranchParams(open_pr=params.open_pr))
    return dataclasses.replace(params, start=branch.start, base=branch.base)


def run_flow(ctx: RunContext, params: QueueParams) -> None:
    run, queue = ctx.run, _Queue(ctx, params)
    ctx.tree.is_unproven = False
    try:
        queue.work()
    finally:
        queue.report()
    run.stop_if_cancelled()
    counts = Counter(row.status for row in queue.rows)
    if counts["done"] == len(queue.rows):
        run.update(verified=all(row.proof for row in queue.rows) or None)
        return
    status: Status = "partial" if counts["done"] else "needs_input" if counts.keys() == {"needs_input"} else "failed"
    others = ", ".join(f"{count} {name}" for name, count in counts.items() if name != "done")
    fix = "steer a task with `tfx reply RUN …`, or `tfx drop RUN` to have it start afresh; then run the queue again"
    raise NotDone(status, f"{counts['done']} of {len(queue.rows)} tasks are done ({others})", fix=fix)


class _Queue:
    def __init__(self, ctx: RunContext, params: QueueParams) -> None:
        self._ctx, self._run, self._store, self._params = ctx, ctx.run, ctx.run.store, params
        self._folder = paths.private_state_dir("queues", paths.key_of(ctx.run.root))
        self._working: dict[str, RunRecord] = {}
        self.rows = [waiting_row(task) for task in params.tasks]

    def work(self) -> None:
        run, tasks = self._run, self._params.tasks
        if any(self._earlier(task) == (None, None) for task in tasks):
            # Once for all the tasks, and a check that cannot run stops the queue before any job.
            with proof.baseline_worktree(self._ctx, self._params.start) as prover:
                prover.baseline()
        with ThreadPoolExecutor(self._params.parallel) as pool:
            for future in [pool.submit(self._take, place, task) for place, task in enumerate(tasks)]:
                while wait([future], _POLL_SECONDS).not_done:
                    for record in list(self._working.values()) if run.is_cancelled() else ():
                        cancel_request(record).touch()
                future.result()

    def report(self) -> None:
        with self._run.editing():
            save_report(self._run, table(self.rows), {"tasks": self.rows})

    def _take(self, place: int, task: Task) -> None:
        """Whatever happens to one task, the others go on."""
        try:
            self._run.stop_if_cancelled()
            with self._claimed(task):
                self.rows[place] = row = self._advance(place, task)
                self._remember(task, row)
        except Cancelled:
            return
        except (TfxError, OSError) as failure:
            error = supervisor.problem_of(failure, self._run)
            self.rows[place] = dataclasses.replace(self.rows[place], status="failed", error=error)
        self._run.log(f"task {place + 1} of {len(self.rows)} is {self.rows[place].status}: {self.rows[place].task}")
        self.report()

    def _claimed(self, task: Task) -> BinaryIO:
        """Another queue may have the same task."""
        while not (lock := locks.try_hold(os.path.join(self._folder, f"{task.key}.lock"))):
            self._run.sleep_until(time.time() + _POLL_SECONDS)
        return lock

    def _remember(self, task: Task, row: Row) -> None:
        files.write_record(os.path.join(self._folder, f"{task.key}.json"), _VERSION, dataclasses.asdict(row))

    def _earlier(self, task: Task) -> tuple[RunRecord | None, Row | None]:
        """The task's last run, or else its row if it is done although that run was dropped or removed."""
        if not (saved := files.read_record(os.path.join(self._folder, f"{task.key}.json"), _VERSION)):
            return None, None
        row, store = from_json(Row, saved), self._store
        if not (found := store.with_prefix(str(row.run))):
            return None, dataclasses.replace(row, branch=None) if row.status == "done" else None
        record = lookup.current(store, branch_runs.latest_of(store, found[0]))
        if store.step(record.id, branch_runs.DROPPED):
            row = dataclasses.replace(row_of(store, task, record), status="done", error=None)
            return None, row if row.pull_request_url else None
        return (record if store.jobs(record.id) or record.branches or record.is_live else None), None

    def _advance(self, place: int, task: Task) -> Row:
        store, params = self._store, self._params
        record, row = self._earlier(task)
        if row:
            return row
        if record is None:
            branch = BranchParams(None, params.open_pr, task.issue, params.start, params.base)
            request = dataclasses.replace(self._run.request, flow=BRANCH_FLOW, task=task.text, params=encode(branch))
            request = _with_lane_wishes(request) if task.issue is None else request
            with supervisor.new_run(request, self._run.root) as record:
                proof.share_baseline(self._run, record, params.start)
                record = self._carry_out(place, task, record)
        elif not (record.is_live or record.status in ("done", "needs_input") or branch_runs.has_landed(store, record)):
            note_pause(store, record)
            with supervisor.resumed_run(record) as record:
                record = self._carry_out(place, task, record)
        self.rows[place] = row = row_of(store, task, record)
        if params.open_pr and record.status == "done" and record.branches and not row.pull_request_url:
            pulls.publish_branch(store, record, decode(str, str(store.step(record.id, branch_runs.COMMIT))))
            row = row_of(store, task, record)
        return row

    def _carry_out(self, place: int, task: Task, record: RunRecord) -> RunRecord:
        run = Run(self._store, record)
        self.rows[place] = row_of(self._store, task, record)
        self._remember(task, self.rows[place])
        self.report()
        self._run.log(f"task {place + 1} of {len(self.rows)} is run {run.id}: {self.rows[place].task}")
        run.update(pid=None)  # `tfx cancel` kills that process if the run is slow to stop.
        self._working[run.id] = record
        status: Status = "done"
        error = None
        try:
            work_on_branch(self._context(run), branch_runs.params_of(run.request))
        except Cancelled:
            status = "cancelled"
        except Exception as failure:
            status = failure.status if isinstance(failure, NotDone) else "failed"
            error = supervisor.problem_of(failure, self._run)
        del self._working[run.id]
        run.update(proof=run.record.proof or Proof())
        for notice in proof.caveats(run.record, run.request, succeeded=status == "done"):
            run.notice(notice)
        job.close_unfinished_jobs(run)
        run.finish(status, error)
        with contextlib.suppress(OSError):
            watchlist.drop(run.id)  # The queue's own end is what a session is told about.
        return run.record

    def _context(self, run: Run) -> RunContext:
        if bool(run.request.fleet) != bool(self._run.request.fleet):
            raise TfxError("the task began with another choice of --fleet", fix=f"run `tfx resume {run.id}`")
        lanes = copy.copy(self._ctx.lanes)  # The copies share what they learn of limits.
        lanes.excluded = run.request.excluded
        if run.request.fleet:
            from tfx_plugin.fleet import dispatch

            ctx = dispatch.context_for(run, lanes)
        else:
            ctx = RunContext(run, lanes)
        run.request = dataclasses.replace(run.request, budget=self._run.request.budget)
        ctx.shares_budget_with = lambda: [row.run for row in self.rows if row.run]
        return ctx


def _with_lane_wishes(request: Request) -> Request:
    """A task in the user's own list may name a vendor or rule one out."""
    wishes = lane_wishes(request.task)
    named = wishes.named[0] if len(wishes.named) == 1 else None
    return dataclasses.replace(request, lane=request.lane or named, excluded=[*request.excluded, *wishes.excluded])


FLOW = Flow(
    run=run_flow,
    params=QueueParams,
    prepare=prepare,
    access="write",
    check="optional",
    worktrees=True,
    accepts=(WORKER_FLAGS | RETRY_FLAGS | FLEET_FLAGS | {"no_baseline", "parallel", "open_pr"}) - {"wait_for_quota"},
    skill="tfx-queue",
    takes_ladder=True,
)
