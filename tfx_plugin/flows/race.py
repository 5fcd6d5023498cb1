"""A race: the same task on several lanes at once. The first whose work is proven lands, and the others are kept."""

import dataclasses
import time
from collections.abc import Mapping
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from dataclasses import dataclass, field

from tfx_plugin.flows import FLEET_FLAGS, RETRY_FLAGS, WORKER_FLAGS, Flow
from tfx_plugin.git import commits
from tfx_plugin.git.worktrees import Worktree
from tfx_plugin.routing.roles import Obstacle, usable
from tfx_plugin.runs.context import Draft, RunContext, job_request
from tfx_plugin.runs.job import JobRequest
from tfx_plugin.runs.records import Job, Proof, Worker, decode, encode
from tfx_plugin.runs.run import NotDone, cancel_request
from tfx_plugin.runs.worktrees import base_ref_of, inside, note_start, try_remove_merged
from tfx_plugin.state.errors import Misuse
from tfx_plugin.steps.landing import merge_and_land, merge_command
from tfx_plugin.steps.proof import baseline_worktree, prover_in_worktree
from tfx_plugin.steps.proof.verdict import Verdict
from tfx_plugin.steps.retry import work_until_accepted
from tfx_plugin.steps.workers import WorkerCommit, add_workers, pass_on_messages, run_worker, stop_if_a_worker_asked

GRACE_SECONDS = 60
_PROVEN = (True, True, 0)
_VERDICT = "verdict"


@dataclass(frozen=True)
class RaceParams:
    agents: list[str] = field(default_factory=list)
    """The lanes that race: by default, all that are available."""


def prepare(draft: Draft, params: RaceParams) -> RaceParams:
    if draft.request.retry == "auto-escalate":
        raise Misuse("a racer stays on its lane, so it cannot escalate", fix="use --retry ralph")
    agents = list(dict.fromkeys(map(draft.usable_lane, params.agents)))
    if not agents:
        passed: list[Obstacle] = []
        candidates = usable(draft.lanes.options(draft.request.role), draft.lanes, passed, named=False)
        agents = [candidate.lane for candidate in candidates]
        draft.notices += [f"{obstacle.reason}, so it does not race" for obstacle in passed if not obstacle.expected]
    draft.has_workers, draft.first_lane = True, next(iter(agents), None)
    return RaceParams(agents)


def run_flow(ctx: RunContext, params: RaceParams) -> None:
    run = ctx.run
    note_start(run)
    base_ref = base_ref_of(run.record)
    base = run.step("base", str, base_ref.catch_up)
    with baseline_worktree(ctx, base) as prover:
        prover.required_baseline()
    racers = {lane: ctx.for_worker(lane, index) for index, lane in enumerate(params.agents, start=1)}
    winner = run.step("winner", WorkerCommit, lambda: _race(ctx, racers, base))
    run.notice(f"{winner.name} won the race")
    losers = [lane for lane in racers if lane != winner.name]
    run.update(answer_path=str(winner.job.answer_path), losers=losers)
    if verdict := _verdict_of(ctx, winner.name):
        prover.record_verdict(verdict)
    landed = merge_and_land(ctx, base_ref, {winner.name: winner.commit}, proven=verdict.result if verdict else None)
    if landed.problems:
        fix = f"run `{merge_command(run, winner.name)}` to resolve it"
        raise NotDone("conflict", f"{landed.problems[0]} with your own edits", fix=fix)
    tips = {branch.short_name: commits.resolve(run.root, f"refs/heads/{branch.name}") for branch in run.record.branches}
    with_work = [lane for lane in losers if (tip := tips.get(lane)) and commits.differing(run.root, base, tip)]
    try_remove_merged(run, keeping=with_work)
    if verdict and verdict.state != "passes" and run.request.check and run.request.check.origin != "found":
        landed = dataclasses.replace(landed, shortfall=f"nothing broke, but {verdict.reason}, as it did before")
    landed.require_complete(run.id)


def _race(ctx: RunContext, racers: Mapping[str, RunContext], base: str) -> WorkerCommit:
    """Work that only keeps the check green gives the others a while longer to show more."""
    run, started = ctx.run, time.monotonic()
    add_workers(run, [Worker(lane, run.record.title, run.request.role) for lane in racers])
    finished: list[WorkerCommit] = []
    deadline = None
    with ThreadPoolExecutor(len(racers)) as pool:
        running = {pool.submit(_racer, racer, base) for racer in racers.values()}
        while running and not any(_rank(ctx, each) == _PROVEN for each in finished):
            ended, running = wait(running, deadline and max(0, deadline - time.monotonic()), FIRST_COMPLETED)
            if not ended:
                break
            finished += filter(None, (future.result() for future in ended))
            if finished and deadline is None:
                deadline = time.monotonic() + max(GRACE_SECONDS, time.monotonic() - started)
        for lane in racers.keys() - {each.name for each in finished} if running else ():
            cancel_request(run.record, lane).touch()
    run.stop_if_cancelled()
    if finished:
        return max(finished, key=lambda each: _rank(ctx, each))
    run.update(verified=False, proof=Proof())
    stop_if_a_worker_asked(run, racers)
    fix = f"their work is kept; fix one in its worktree, then run `{merge_command(run, 'LANE')}`"
    raise NotDone("failed", "no lane passed the check", fix=fix)


def _rank(ctx: RunContext, racer: WorkerCommit) -> tuple[bool, bool, int]:
    verdict = _verdict_of(ctx, racer.name)
    if verdict is None or verdict.proof.level in ("fixed", "tested", "reviewed"):
        return _PROVEN
    return False, verdict.state == "passes", len(verdict.proof.fixed) + len(verdict.proof.added)


def _verdict_of(ctx: RunContext, lane: str) -> Verdict | None:
    """None for a racer of format 1, which stored only that it had passed."""
    saved = ctx.run.store.step(ctx.run.id, f"{lane}_{_VERDICT}")
    return decode(Verdict, saved) if saved else None


def _racer(ctx: RunContext, base: str) -> WorkerCommit | None:
    run, request = ctx.run, ctx.run.request

    def work(worktree: Worktree) -> Job:
        prover, cwd = prover_in_worktree(ctx, worktree, base), inside(worktree, request.cwd)
        first = job_request(ctx, "work", request.role, lane=run.worker, task=request.task, cwd=cwd)

        def finish(wanted: JobRequest) -> Job:
            try:
                return work_until_accepted(ctx, wanted, prover)
            except NotDone as end:
                if end.status != "partial":
                    raise
                return [job for job in run.store.jobs(run.id) if job.worker == run.worker and job.access != "read"][-1]

        job = pass_on_messages(ctx, first, finish(first), finish)
        if not commits.differing(run.root, base, worktree.commit(run.record.title)):
            raise NotDone("failed", "it changed nothing", fix="")
        run.store.save_step(run.id, run.qualified(_VERDICT), encode(prover.verdict))
        return job

    return run_worker(ctx, lambda: base, work)


FLOW = Flow(
    run=run_flow,
    params=RaceParams,
    prepare=prepare,
    access="write",
    check="required",
    worktrees=True,
    accepts=(WORKER_FLAGS | {"no_baseline"} | RETRY_FLAGS | FLEET_FLAGS | {"agents"}) - {"cli", "model"},
)
