"""Fixing findings of earlier reviews in the user's tree."""

from dataclasses import dataclass, field

from tfx_plugin.flows import RETRY_FLAGS, WORKER_FLAGS, Flow
from tfx_plugin.runs.context import Draft, RunContext
from tfx_plugin.state.errors import Misuse
from tfx_plugin.steps.fixing import fix_in_tree, named_findings, prepare_fix


@dataclass(frozen=True)
class FixParams:
    fixes: list[str] = field(default_factory=list)
    """The ids of the findings."""


def prepare(draft: Draft, params: FixParams) -> FixParams:
    entries = prepare_fix(draft, params.fixes)
    for entry in entries:
        if (file := entry.finding.file) and entry.had_quote and not (draft.root / file).exists():
            fix = f"switch to {entry.branch or 'the commit that was reviewed'}, or review again"
            raise Misuse(f"finding {entry.finding.id} is about {file}, which is not here", fix=fix)
    return FixParams([entry.finding.id for entry in entries])


def run_flow(ctx: RunContext, params: FixParams) -> None:
    request = ctx.run.request
    fix_in_tree(ctx, named_findings(ctx.run, params.fixes), request.role, request.lane, request.task)


FLOW = Flow(
    run=run_flow,
    params=FixParams,
    prepare=prepare,
    access="write",
    check="optional",
    accepts=WORKER_FLAGS | RETRY_FLAGS,
    role="executor",
    replies_as="fix",
)
