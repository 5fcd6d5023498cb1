"""Having a run's changes judged by a model, or by a council, where a check cannot tell whether the task is done."""

import tempfile
from collections.abc import Callable, Mapping, Sequence

from tfx_plugin.runs.context import RunContext
from tfx_plugin.runs.records import Job
from tfx_plugin.snapshots import Snapshots
from tfx_plugin.steps.council import Council, CouncilParams
from tfx_plugin.steps.opinions import VERDICT_SCHEMA, Opinion, second_opinion
from tfx_plugin.steps.proof import AttemptFailure, Judge

_DIFF_BYTES = 60_000
_QUORUM = 2
_IS_IT_DONE = "Do these changes carry out the original task, whole and correctly? Read the files to be sure."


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
        lambda lane: council.ask(council.request(step, "verifier", lane, _IS_IT_DONE, **material), VERDICT_SCHEMA, dict)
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


def verifier_judge(ctx: RunContext, first: Judge, is_untouched: Callable[[], bool] = lambda: False) -> Judge:
    """Asks a verifier about work that the judge `first` has accepted."""

    def judge(label: str, is_last: bool) -> AttemptFailure | None:
        if failure := first(label, is_last):
            return failure
        opinion = judge_changes(ctx, f"verify-{label}", "verifier")
        if not opinion.approve:
            fix = f"its opinion was: {opinion.reasons[:300]}"
            is_idle = ctx.run.step(f"untouched-{label}", bool, is_untouched)
            return AttemptFailure("the verifier did not approve", opinion.reasons, fix, changed_nothing=is_idle)
        if ctx.run.request.check is None:
            ctx.run.notice(opinion.caveat)
        return None

    return judge
