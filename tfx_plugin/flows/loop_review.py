"""The review of edits that the advisor loop made to the tests. `tfx loop check` starts it."""

from pathlib import Path

from tfx_plugin.flows import Flow
from tfx_plugin.hooks.edits import HOST_VENDOR
from tfx_plugin.runs.context import RunContext
from tfx_plugin.runs.run import NotDone
from tfx_plugin.state.text import one_line
from tfx_plugin.steps.proof.review import ReviewMaterial, ask_reviewer


def run_flow(ctx: RunContext, material: ReviewMaterial) -> None:
    opinion = ask_reviewer(ctx, "test-edits", material, Path(ctx.run.request.cwd), {HOST_VENDOR})
    if not opinion.approve:
        ctx.run.update(verified=False)
        message = f"{opinion.lane} did not approve: {one_line(opinion.reasons, 600)}"
        raise NotDone("failed", message, fix="restore the tests, and make the code pass them")


FLOW = Flow(run=run_flow, params=ReviewMaterial, access="read", check="none", role="verifier")
