"""Asking a model of another vendor than the author's for a yes or a no."""

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tfx_plugin.runs.context import RunContext, job_request
from tfx_plugin.runs.job import JobRequest
from tfx_plugin.runs.records import Job
from tfx_plugin.runs.run import NotDone
from tfx_plugin.state.errors import NoLane
from tfx_plugin.steps.answers import TEXT, NoAnswer, Schema, ask, object_of

_VERDICT: dict[str, Schema] = {
    "approve": {"type": "boolean", "description": "false only for a problem that has to be fixed"},
    "reasons": TEXT | {"description": "the evidence; if you do not approve, what to change"},
}
VERDICT_SCHEMA = object_of(_VERDICT)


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
        verdict, job = ask(ctx, dataclasses.replace(wanted, options=options, extra=True), VERDICT_SCHEMA, dict)
    except (NoAnswer, NoLane) as error:
        raise NotDone("partial", f"the {role} gave no verdict: {error.message}", fix=error.fix) from None
    independent = available.vendor(job.lane) not in vendors
    if not independent:
        ctx.run.notice(f"the {role} was not independent: a fresh {job.lane} session judged its own vendor's work")
    return Opinion(verdict["approve"], verdict["reasons"], job.lane, independent)
