"""Live mode: Claude Code and Codex, each in a terminal of its own, take turns on the task. Then the check."""

import math
import time
from dataclasses import dataclass, replace
from pathlib import Path

from tfx_plugin.flows.intake.asked import ROUNDS, Asked
from tfx_plugin.flows.work.orders import said
from tfx_plugin.flows.work.persistence import by_check
from tfx_plugin.live import peer
from tfx_plugin.live.contacts import CLIS
from tfx_plugin.live.lifecycle import Wanted
from tfx_plugin.live.patience import Patience
from tfx_plugin.live.records import Exchange
from tfx_plugin.routing.roles import role_table
from tfx_plugin.runs import report
from tfx_plugin.runs.codec import decode
from tfx_plugin.runs.crew import Crew
from tfx_plugin.runs.records import Job
from tfx_plugin.runs.roster import Roster
from tfx_plugin.runs.run import NotDone
from tfx_plugin.state.errors import Misuse, NoLane
from tfx_plugin.state.literals import Outcome

_OUTCOMES: dict[str, Outcome] = {"empty": "empty", "timeout": "timeout", "waiting": "stalled"}


@dataclass(frozen=True)
class Pairing:
    clis: list[str]
    """The first one opens."""
    rounds: int


def pairing(asked: Asked, role: str, lane: str | None, roster: Roster) -> Pairing:
    """Refuses, before a run is recorded, a side that cannot be had. A lane that the user named takes both."""
    clis = [lane, lane] if lane else sorted(CLIS, key=lambda cli: cli != (asked.lead or "").lower())
    for cli in clis:
        if cli not in CLIS:
            raise Misuse(f"live mode is for {' and '.join(CLIS)}, not {cli}", fix="drop --cli")
        if not lane and (obstacle := roster.obstacle(roster.options(role, cli)[0], named=True)):
            fix = f"{obstacle.fix}; or name the other with --cli, for two sessions of it"
            raise NoLane(f"live mode needs {' and '.join(CLIS)}, and {obstacle.reason}", fix=fix)
    return Pairing(clis, asked.rounds or ROUNDS)


def flow(crew: Crew) -> None:
    run, request = crew.run, crew.run.request
    run.notice("live sessions have their CLI's own permissions, not a worker's, and their tokens are not counted")
    with crew.tree.watching():
        run.step("conversation", bool, lambda: _converse(crew))
        if setback := by_check(crew, request.check)(f"live-{run.record.resumes}"):
            raise NotDone("failed", setback.reason, fix=setback.fix)


def _converse(crew: Crew) -> bool:
    run, request = crew.run, crew.run.request
    pairing, seed = decode(Pairing, request.particulars), _seed(crew)
    patience = Patience(crew.roster.settings.limits.stall_seconds or math.inf, run.log, run.stop_if_cancelled)
    sides = [Wanted(cli, Path(request.cwd), role=request.role, run_id=run.id) for cli in pairing.clis]
    hops: list[Exchange] = []
    transcript = run.record.folder / f"transcript-{run.record.resumes + 1}.md"
    with peer.seated(sides, crew.roster, patience) as pair:
        # On record before its turn, so that the edits of one that is cancelled are put down to it.
        job = _begin_job(crew, pairing.clis[0])
        try:
            for hop in peer.relay(pair, seed, pairing.rounds, patience):
                hops.append(hop)
                job = _end_job(crew, job, hop)
                transcript.write_text(peer.transcript(seed, hops), encoding="utf-8", errors="replace")
                answers = [each.answer for each in hops if each.answer]
                fields = {"transcript_path": str(transcript), "hops_completed": len(answers)}
                report.leave(run, answers[-1] if answers else "", fields)
                if hop.answer and len(hops) < 2 * pairing.rounds:
                    job = _begin_job(crew, pairing.clis[len(hops) % 2])
        finally:
            if job.outcome is None:
                run.store.save_job(replace(job, outcome="cancelled", seconds=round(time.time() - job.started, 2)))
    run.notice(f"the answer is the last word of a conversation; all of it is in {transcript}")
    if not hops[-1].answer:
        message = f"after {len(hops) - 1} of {2 * pairing.rounds} turns, {peer.problem_of(hops[-1]).message}"
        raise NotDone("partial" if hops[1:] else "failed", message, fix=f"mend that, then `tfx resume {run.id}`")
    return True


def _seed(crew: Crew) -> str:
    """A resumed run has new sessions, which know only what they are told."""
    request, role = crew.run.request, role_table().role(crew.run.request.role)
    earlier = [job for job in crew.run.store.jobs(crew.run.id) if job.outcome == "ok"]
    parts = [
        f"You both have the role of {role.name}. {role.brief}",
        "Change no files." if role.access == "read" else "Change files in your own turn only, and do not commit.",
        request.skill,
        request.context,
        request.check and f"This check must pass at the end: {request.check.command}",
        earlier and f"An earlier conversation on this broke off after:\n{said(earlier[-1])}",
        request.task,
    ]
    return "\n\n".join(part for part in parts if part and isinstance(part, str))


def _begin_job(crew: Crew, cli: str) -> Job:
    run, request = crew.run, crew.run.request
    candidate, number = crew.roster.options(request.role, cli)[0], len(run.store.jobs(run.id)) + 1
    job = Job(f"{run.id}.{number}", f"turn-{number}", request.role, cli, candidate.model, candidate.effort, time.time())
    billing, vendor = crew.roster.billing(candidate), crew.roster.vendor(cli)
    job = replace(job, billing=billing, cli=cli, vendor=vendor, access=request.access)
    job.folder.mkdir(exist_ok=True)
    run.store.save_job(job)
    run.publish()
    return job


def _end_job(crew: Crew, job: Job, hop: Exchange) -> Job:
    outcome = "ok" if hop.answer else _OUTCOMES.get(peer.shortfall(hop), "crashed")
    job = replace(job, outcome=outcome, model=hop.model or job.model, seconds=round(time.time() - job.started, 2))
    job.answer_path.write_text(hop.answer, encoding="utf-8", errors="replace")
    crew.run.store.save_job(job)
    for notice in hop.notices:
        crew.run.notice(notice)
    return job
