"""A race: the same task on several lanes at once. The first to pass the check lands; the others are kept."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field

from tfx_plugin.flows import (
    FLEET_FLAGS,
    RETRY_FLAGS,
    WORKER_FLAGS,
    Flow,
)
from tfx_plugin.git import commits
from tfx_plugin.git.worktrees import Worktree
from tfx_plugin.routing.roles import Obstacle, usable
from tfx_plugin.runs.context import Draft, RunContext, job_request
from tfx_plugin.runs.job import JobRequest
from tfx_plugin.runs.records import Job, Worker
from tfx_plugin.runs.run import NotDone, cancel_request
from tfx_plugin.runs.worktrees import base_ref_of, check_inside, inside, try_remove_merged
from tfx_plugin.state.errors import Misuse
from tfx_plugin.steps.landing import merge_and_land, merge_command
from tfx_plugin.steps.proof import check_judge, is_test_file
from tfx_plugin.steps.retry import work_until_accepted
from tfx_plugin.steps.workers import WorkerCommit, add_workers, pass_on_messages, run_worker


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
    racers = {lane: ctx.for_worker(lane, index) for index, lane in enumerate(params.agents, start=1)}
    base_ref = base_ref_of(run.record)
    base = run.step("base", str, base_ref.catch_up)
    winner = run.step("winner", WorkerCommit, lambda: _race(ctx, racers, base))
    run.notice(f"{winner.name} won the race")
    losers = [lane for lane in racers if lane != winner.name]
    run.update(answer_path=str(winner.job.answer_path), losers=losers)
    # Checked once more, in a fresh worktree: the racer's pass may rest on ignored files, which do not land.
    if problems := merge_and_land(ctx, base_ref, {winner.name: winner.commit}).problems:
        fix = f"run `{merge_command(run, winner.name)}` to resolve it"
        raise NotDone("conflict", f"{problems[0]} with your own edits", fix=fix)
    try_remove_merged(run, keeping=losers)


def _race(ctx: RunContext, racers: Mapping[str, RunContext], base: str) -> WorkerCommit:
    run = ctx.run
    add_workers(run, [Worker(lane, run.record.title, run.request.role) for lane in racers])
    reserves: list[WorkerCommit] = []
    with ThreadPoolExecutor(len(racers)) as pool:
        for future in as_completed([pool.submit(_racer, racer, base) for racer in racers.values()]):
            if (finished := future.result()) is None:
                continue
            changed = commits.differing(run.root, base, finished.commit)
            if not changed:
                run.notice(f"{finished.name} passed but changed nothing, so the others go on")
                reserves.insert(0, finished)
                continue
            if any(map(is_test_file, changed)):
                run.notice(f"{finished.name} passed but changed the tests, so it wins only if no other lane passes")
                reserves.append(finished)
                continue
            for lane in racers.keys() - {finished.name}:
                cancel_request(run.record, lane).touch()
            return finished
    run.stop_if_cancelled()
    if reserves:
        return reserves[0]
    run.update(verified=False)
    fix = f"their work is kept; fix one in its worktree, then run `{merge_command(run, 'LANE')}`"
    raise NotDone("failed", "no lane passed the check", fix=fix)


def _racer(ctx: RunContext, base: str) -> WorkerCommit | None:
    request = ctx.run.request

    def work(worktree: Worktree) -> Job:
        assert request.check
        judge = check_judge(ctx, check_inside(worktree, request.check))
        cwd = inside(worktree, request.cwd)
        first = job_request(ctx, "work", request.role, lane=ctx.run.worker, task=request.task, cwd=cwd)

        def finish(wanted: JobRequest) -> Job:
            return work_until_accepted(ctx, wanted, judge)

        return pass_on_messages(ctx, first, finish(first), finish)

    return run_worker(ctx, lambda: base, work)


FLOW = Flow(
    run=run_flow,
    params=RaceParams,
    prepare=prepare,
    access="write",
    check="required",
    worktrees=True,
    accepts=(WORKER_FLAGS | RETRY_FLAGS | FLEET_FLAGS | {"agents"}) - {"cli"},
)
