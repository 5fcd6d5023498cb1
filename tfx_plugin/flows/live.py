"""Live mode: Claude Code and Codex, each in its own terminal, take turns on the task. Then the check runs."""

import math
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from tfx_plugin.flows import PROMPT_FLAGS, Flow
from tfx_plugin.live import peer
from tfx_plugin.live.lifecycle import SessionSpec
from tfx_plugin.live.messages import WaitPolicy
from tfx_plugin.live.records import Exchange
from tfx_plugin.live.sessions import CLIS
from tfx_plugin.routing.roles import role_table
from tfx_plugin.runs.context import Draft, RunContext, answer_of
from tfx_plugin.runs.records import Job
from tfx_plugin.runs.run import NotDone, save_report
from tfx_plugin.state.errors import Misuse, NoLane
from tfx_plugin.state.literals import Outcome
from tfx_plugin.steps.proof import prover_in_tree

_OUTCOMES: dict[str, Outcome] = {"empty": "empty", "timeout": "timeout", "waiting": "stalled"}


@dataclass(frozen=True)
class LiveParams:
    rounds: int = peer.ROUNDS
    lead: str | None = None
    clis: list[str] = field(default_factory=list)
    """The two sides, which `prepare` fills in. The first one speaks first."""


def prepare(draft: Draft, params: LiveParams) -> LiveParams:
    """Refuses a side that is not available. A lane that the user named takes both sides."""
    lane, lead = draft.request.lane, params.lead and draft.usable_lane(params.lead)
    if lane and lead:
        raise Misuse("--lead chooses which CLI opens, and --cli puts one CLI on both sides", fix="drop one of them")
    if (named := lane or lead) and named not in CLIS:
        raise Misuse(f"live mode is for {' and '.join(CLIS)}, not {named}", fix="drop --cli or --lead")
    clis = [lane, lane] if lane else sorted(CLIS, key=lambda cli: cli != lead)
    for cli in () if lane else clis:
        if obstacle := draft.lanes.obstacle(draft.lanes.options(draft.request.role, cli)[0], named=True):
            fix = f"{obstacle.fix}; or pass --cli with the other CLI to run two sessions of that one"
            raise NoLane(f"live mode needs {' and '.join(CLIS)}, and {obstacle.reason}", fix=fix)
    # A live session cannot be made read-only, so the run must be able to undo what it writes.
    draft.change(access="write")
    draft.council_lanes = clis
    return LiveParams(params.rounds, lead, clis)


def run_flow(ctx: RunContext, params: LiveParams) -> None:
    run = ctx.run
    run.notice("live sessions have their CLI's own permissions, not a worker's, and their tokens are not counted")
    with ctx.tree.watching():
        prover = prover_in_tree(ctx)
        prover.baseline()
        run.step("conversation", bool, lambda: _converse(ctx, params))
        if failure := prover(f"live-{run.record.resumes}"):
            raise NotDone("partial" if failure.is_partial else "failed", failure.reason, fix=failure.fix)


def _converse(ctx: RunContext, params: LiveParams) -> bool:
    run, request = ctx.run, ctx.run.request
    seed = _seed(ctx)
    policy = WaitPolicy(ctx.lanes.settings.limits.stall_seconds or math.inf, run.log, run.stop_if_cancelled)
    sides = [SessionSpec(cli, Path(request.cwd), role=request.role, run_id=run.id) for cli in params.clis]
    hops: list[Exchange] = []
    transcript = run.record.folder / f"transcript-{run.record.resumes + 1}.md"
    with peer.open_sessions(sides, ctx.lanes, policy) as pair:
        # A job is saved before its turn starts, so that the edits of a cancelled turn are attributed to it.
        job = _begin_job(ctx, params.clis[0])
        try:
            for hop in peer.relay(pair, seed, params.rounds, policy):
                hops.append(hop)
                job = _end_job(ctx, job, hop)
                transcript.write_text(peer.transcript(seed, hops), encoding="utf-8", errors="replace")
                answers = [each.answer for each in hops if each.answer]
                fields = {"transcript_path": str(transcript), "hops_completed": len(answers)}
                save_report(run, answers[-1] if answers else "", fields)
                if hop.answer and len(hops) < 2 * params.rounds:
                    job = _begin_job(ctx, params.clis[len(hops) % 2])
        finally:
            if job.outcome is None:
                run.store.save_job(replace(job, outcome="cancelled", seconds=round(time.time() - job.started, 2)))
    run.notice(f"the answer is the last turn of a conversation; the full transcript is in {transcript}")
    if not hops[-1].answer:
        message = f"after {len(hops) - 1} of {2 * params.rounds} turns, {peer.problem_of(hops[-1]).message}"
        raise NotDone(
            "partial" if hops[1:] else "failed", message, fix=f"fix the problem above, then run `tfx resume {run.id}`"
        )
    return True


def _seed(ctx: RunContext) -> str:
    """A resumed run has new sessions, which know only what they are told."""
    request, role = ctx.run.request, role_table().role(ctx.run.request.role)
    earlier = [job for job in ctx.run.store.jobs(ctx.run.id) if job.outcome == "ok"]
    parts = [
        f"You both have the role of {role.name}. {role.brief}",
        "Change no files." if role.access == "read" else "Change files in your own turn only, and do not commit.",
        request.skill,
        request.context,
        request.check and f"This check must pass at the end: {request.check.command}",
        earlier and f"An earlier conversation on this broke off after:\n{answer_of(earlier[-1])}",
        request.task,
    ]
    return "\n\n".join(part for part in parts if part and isinstance(part, str))


def _begin_job(ctx: RunContext, cli: str) -> Job:
    run, request = ctx.run, ctx.run.request
    candidate, number = ctx.lanes.options(request.role, cli)[0], len(run.store.jobs(run.id)) + 1
    job = Job(f"{run.id}.{number}", f"turn-{number}", request.role, cli, candidate.model, candidate.effort, time.time())
    billing, vendor = ctx.lanes.billing(candidate), ctx.lanes.vendor(cli)
    job = replace(job, billing=billing, cli=cli, vendor=vendor, access=request.access)
    job.folder.mkdir(exist_ok=True)
    run.store.save_job(job)
    run.publish()
    return job


def _end_job(ctx: RunContext, job: Job, hop: Exchange) -> Job:
    outcome = "ok" if hop.answer else _OUTCOMES.get(peer.failure_reason(hop), "crashed")
    job = replace(job, outcome=outcome, model=hop.model or job.model, seconds=round(time.time() - job.started, 2))
    job.answer_path.write_text(hop.answer, encoding="utf-8", errors="replace")
    ctx.run.store.save_job(job)
    for notice in hop.notices:
        ctx.run.notice(notice)
    return job


FLOW = Flow(
    run=run_flow,
    params=LiveParams,
    prepare=prepare,
    access="role",
    check="optional",
    accepts=PROMPT_FLAGS | {"cli", "role", "lead", "rounds"},
    skill="tfx-live",
)
