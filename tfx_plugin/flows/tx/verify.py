"""The check, then a fresh reviewer who did not write the change. Their verdict holds for one commit."""

from pathlib import Path
from typing import NoReturn

from tfx_plugin.flows import Flow
from tfx_plugin.flows.tx import openspec, repo, shared
from tfx_plugin.flows.tx.record import Transaction, Verdict
from tfx_plugin.flows.tx.shared import StepParams, prepare_step
from tfx_plugin.git import changes
from tfx_plugin.runs import authors
from tfx_plugin.runs.context import RunContext, job_request
from tfx_plugin.runs.run import save_report
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import some_of
from tfx_plugin.steps.diff_parts import split_diff
from tfx_plugin.steps.opinions import Opinion, opinion_apart_from
from tfx_plugin.steps.proof.verdict import outcome_of

_QUESTION = (
    "This is part {number} of {count} of a change. Does it carry out the goal and its plan in "
    "openspec/changes/{slug}/, whole and correctly, with nothing unrelated and no test weakened? "
    "Are the project's documents still true after it? Read the files to be sure."
)


def run_flow(ctx: RunContext, step: StepParams) -> None:
    run, root = ctx.run, ctx.run.root
    with repo.tree_lock(root):
        tx = repo.current(root, step.slug)
        repo.require_at(root, tx, step.head)
        tx = tx.save(root, verdict=None)
        _require_carried_out(root, tx)
        prover = shared.prover_for(ctx, tx)
        prover.required_baseline()
        if failure := prover(f"{step.head[:7]}-{run.record.resumes}"):
            _reject(ctx, tx, failure.reason, failure.evidence)
        shared.require_unchanged(root, tx, step.head)
        assert prover.verdict
        if prover.verdict.proof.level == "none":
            raise TfxError("the check proves nothing about this change", fix="give verify another --check")
        passed = outcome_of(prover.verdict.result).named("passed")
        run.update(verified=None)
        fork = str(changes.find_span(root, (), base=tx.base_ref).base)
        opinions = _review(ctx, tx, changes.Span(fork, step.head), step.host)
        if objections := [opinion for opinion in opinions if not opinion.approve]:
            _reject(ctx, tx, f"{objections[0].lane} did not approve", "\n\n".join(o.reasons for o in objections))
        repo.require_at(root, tx, step.head)
        reviewers = sorted({opinion.lane for opinion in opinions})
        verdict = Verdict(step.head, fork, reviewers, all(opinion.independent for opinion in opinions))
        tx.save(root, verdict=verdict, objection="", verified_tests=passed)
    run.update(verified=True)
    fields = {"commit": verdict.commit, "independent": verdict.independent}
    save_report(run, "\n\n".join(opinion.reasons for opinion in opinions), fields)


def _require_carried_out(root: Path, tx: Transaction) -> None:
    tasks = openspec.tasks(root, tx.slug)
    if not tasks.are_planned:
        raise TfxError(f"{tx.slug} has no plan yet", fix="run `tfx tx plan`")
    if tasks.left:
        raise TfxError(f"tasks are still open: {some_of(tasks.left, 3)}", fix="run `tfx tx apply`, or tick them off")
    openspec.validate(root, tx.slug)


def _review(ctx: RunContext, tx: Transaction, span: changes.Span, host: str | None) -> list[Opinion]:
    run, request = ctx.run, ctx.run.request
    parts = split_diff(changes.patches(run.root, span))
    unseen = [f"{entry.file} ({entry.reason})" for entry in parts.left_out]
    if not (parts.is_whole and parts.texts):
        raise TfxError(f"the change cannot be reviewed whole: {some_of(unseen)}", fix="make it smaller")
    if unseen:
        run.notice(f"not shown to the reviewer: {some_of(unseen)}")
    files = list(changes.changed_files(run.root, span))
    # A vendor that only wrote the plan may still review the code.
    written = [file for file in files if not file.startswith(f"{openspec.FOLDER}/")] or files
    vendors = set().union(*authors.wrote(run.root, written, span.base, span.head, host).values())
    opinions = []
    for number, text in enumerate(parts.texts, start=1):
        question = _QUESTION.format(number=number, count=len(parts.texts), slug=tx.slug)
        material = {"goal": tx.goal, "changes": text, "changed_but_not_shown": some_of(unseen, 200)}
        step = f"review-{str(span.base)[:7]}-{number}"
        job = job_request(ctx, step, request.role, lane=request.lane, task=question, cwd=None, **material)
        opinions.append(opinion_apart_from(ctx, job, vendors))
    return opinions


def _reject(ctx: RunContext, tx: Transaction, reason: str, evidence: str) -> NoReturn:
    tx.save(ctx.run.root, objection=f"{reason}:\n{evidence}")
    ctx.run.update(verified=False)
    save_report(ctx.run, evidence, {})
    raise TfxError(reason, fix="`tfx tx apply` hands that to a worker; then verify again")


FLOW = Flow(
    run=run_flow,
    params=StepParams,
    prepare=prepare_step,
    access="read",
    check="required",
    accepts={"cli", "context"},
    role="verifier",
)
