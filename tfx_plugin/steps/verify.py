"""Having work judged by a model of another vendor than its author's."""

import dataclasses
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from tfx_plugin.runs.context import RunContext, job_request
from tfx_plugin.runs.job import JobRequest
from tfx_plugin.runs.records import Job
from tfx_plugin.runs.run import NotDone
from tfx_plugin.snapshots import Snapshots
from tfx_plugin.state.errors import NoLane
from tfx_plugin.steps.answers import NoAnswer, ask
from tfx_plugin.steps.council import Council, CouncilParams
from tfx_plugin.steps.proof import AttemptFailure, Judge

_DIFF_BYTES = 60_000
_QUORUM = 2
_IS_IT_DONE = "Do these changes carry out the original task, whole and correctly? Read the files to be sure."
_VERDICT = {
    "type": "object",
    "required": ["approve", "reasons"],
    "properties": {
        "approve": {"type": "boolean", "description": "false only for a problem that has to be fixed"},
        "reasons": {"type": "string", "description": "the evidence; if you do not approve, what to change"},
    },
}


@dataclass(frozen=True)
class Opinion:
    approve: bool
    reasons: str
    lane: str
    independent: bool

    @property
    def caveat(self) -> str:
        return f"with no check, {self.lane} judged the work done; that is an opinion, not a proof"


def second_opinion(
    ctx: RunContext, step: str, role: str, authors: Sequence[Job], question: str, **material: str
) -> Opinion:
    run, available = ctx.run, ctx.lanes
    wanted = job_request(
        ctx, step, role, lane=None, task=question, cwd=None, original_task=run.request.task, **material
    )
    own = [available.options(role, job.lane)[0] for job in authors]
    wanted = dataclasses.replace(wanted, options=[*wanted.options, *own])
    return opinion_apart_from(ctx, wanted, {available.vendor(job.lane) for job in authors})


def opinion_apart_from(ctx: RunContext, wanted: JobRequest, vendors: Collection[str]) -> Opinion:
    """From one of `vendors` only if no other can be had. No answer is no verdict: the run ends as partial."""
    available, role = ctx.lanes, wanted.role
    options = sorted(dict.fromkeys(wanted.options), key=lambda option: available.vendor(option.lane) in vendors)
    try:
        verdict, job = ask(ctx, dataclasses.replace(wanted, options=options, extra=True), _VERDICT, dict)
    except (NoAnswer, NoLane) as error:
        raise NotDone("partial", f"the {role} gave no verdict: {error.message}", fix=error.fix) from None
    independent = available.vendor(job.lane) not in vendors
    if not independent:
        ctx.run.notice(f"the {role} was not independent: a fresh {job.lane} session judged its own vendor's work")
    return Opinion(verdict["approve"], verdict["reasons"], job.lane, independent)


def judge_changes(
    ctx: RunContext, step: str, role: str, council: CouncilParams | None = None, /, **material: str
) -> Opinion:
    """An opinion on all that the run has changed in the user's tree: from the council, if there is one."""
    run = ctx.run
    authors = [
        job for job in run.store.jobs(run.id) if job.access != "read" and (job.tokens.output or job.outcome == "ok")
    ]
    material |= {"changes": _changes(ctx)}
    if council and council.lanes:
        return run.step(f"{step}-verdict", Opinion, lambda: _by_council(Council(ctx, council), step, authors, material))
    return second_opinion(ctx, step, role, authors, _IS_IT_DONE, **material)


def _by_council(council: Council, step: str, authors: Sequence[Job], material: Mapping[str, str]) -> Opinion:
    """Two of three must approve. An author's objections are heard, but its approval does not count."""
    run, material = council.ctx.run, {"original_task": council.ctx.run.request.task, **material}
    verdicts = council.each(
        lambda lane: council.ask(council.request(step, "verifier", lane, _IS_IT_DONE, **material), _VERDICT, dict)
    )
    others = council.vendors(council.lanes) - council.vendors(job.lane for job in authors)
    voters = others or council.vendors(council.lanes)
    if len(others) < _QUORUM:
        run.notice("only one other vendor verified the work" if others else "the verifiers were not independent")
    approvers = [lane for lane in verdicts if verdicts[lane]["approve"] and council.vendors([lane]) <= voters]
    objectors = [lane for lane in verdicts if not verdicts[lane]["approve"]]
    if len(council.vendors(approvers)) >= min(_QUORUM, len(voters)):
        for lane, failure in council.absent.items():
            run.notice(f"no vote from {lane}: {failure.message}")
        return Opinion(True, "", " and ".join(approvers), bool(others))
    if not objectors:
        council.require_all_answered()
    return Opinion(
        False, "\n\n".join(verdicts[lane]["reasons"] for lane in objectors), " and ".join(objectors), bool(others)
    )


def _changes(ctx: RunContext) -> str:
    run, snapshots = ctx.run, Snapshots(ctx.run.root)
    assert run.record.before
    now = snapshots.take(f"{run.id}/judged", since=run.record.before).id
    with tempfile.TemporaryFile() as patch:
        snapshots.write_diff(run.record.before, now, patch)
        patch.seek(0)
        text = patch.read(_DIFF_BYTES).decode(errors="replace")
        if patch.read(1):
            text += "\n[cut; the changed files are]\n" + "\n".join(snapshots.changed(run.record.before, now)[:500])
    return text.encode(errors="replace").decode() or "Nothing was changed."


def verifier_judge(ctx: RunContext) -> Judge:

    def judge(label: str) -> AttemptFailure | None:
        opinion = judge_changes(ctx, f"verify-{label}", "verifier")
        if opinion.approve:
            ctx.run.notice(opinion.caveat)
            return None
        return AttemptFailure(
            "the verifier did not approve", opinion.reasons, f"its opinion was: {opinion.reasons[:300]}"
        )

    return judge
