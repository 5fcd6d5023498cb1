"""What the flows of a transaction's steps share."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tfx_plugin.flows.tx import repo
from tfx_plugin.flows.tx.git_hooks import GitHooks, Refused
from tfx_plugin.flows.tx.record import Transaction
from tfx_plugin.git import changes
from tfx_plugin.runs import authors
from tfx_plugin.runs.context import Draft, RunContext
from tfx_plugin.runs.process import run_check
from tfx_plugin.runs.records import Check, CheckResult
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import one_line, some_of
from tfx_plugin.steps.proof import AttemptFailure, Prover
from tfx_plugin.steps.proof.work import CommitWork, IgnoredFile, IgnoredKind


@dataclass(frozen=True)
class StepParams:
    slug: str = ""
    head: str = ""
    ci_seconds: float = 0
    host: str | None = None
    """The vendor of the session that started the step."""
    stops_at_pull: bool = False


def prepare_step(draft: Draft, _: StepParams) -> StepParams:
    """The task and the check are the transaction's. A check that is given replaces the transaction's."""
    root, given = repo.require_root(draft.root), draft.request.check
    with repo.tree_lock(root):
        tx = repo.current(root)
        repo.require_clean(root, tx)
        if given and given.command != tx.check:
            tx = tx.save(root, check=given.command, verdict=None)
        tx = tx.save(root, ignored=repo.ignored_now(root, tx.ignored), is_check_found=tx.is_check_found and not given)
    draft.change(task=tx.goal, cwd=str(root), check=_check_of(tx, root))
    return StepParams(tx.slug, repo.tip(root), host=authors.host())


def _check_of(tx: Transaction, root: Path, junit: str | None = None) -> Check:
    return Check(tx.check, str(root), "found" if tx.is_check_found else "project", junit=junit)


def hooks_for(ctx: RunContext, tx: Transaction) -> GitHooks:
    run = ctx.run
    return GitHooks(run.root, tx, run.request.sandbox, ctx.lanes.settings.limits, lambda: not run.is_cancelled())


@contextlib.contextmanager
def committing(ctx: RunContext, slug: str, verb: str) -> Iterator[Transaction]:
    """Commit what the workers leave, even if the step fails, so that the next step starts from it."""
    with ctx.tree.watching():
        tx = repo.current(ctx.run.root, slug)
        try:
            yield tx
        except BaseException:
            try:
                _commit(ctx, slug, verb)
            except Refused as refusal:
                ctx.run.notice(f"nothing was committed, as {one_line(refusal.message, 300)}; {refusal.fix}")
            raise
        _commit(ctx, slug, verb)


def _commit(ctx: RunContext, slug: str, verb: str) -> None:
    run, tx = ctx.run, repo.current(ctx.run.root, slug)
    # A job's seconds leave out the time that it took to start.
    times = [[job.started, job.started + job.seconds + 1] for job in run.store.jobs(run.id) if job.access != "read"]
    tx = tx.save(run.root, job_times=[*tx.job_times, *(span for span in times if span not in tx.job_times)])
    # The work of a cancelled run is committed too, so its hook has to finish.
    hooks = dataclasses.replace(hooks_for(ctx, tx), keep_going=lambda: True)
    for notice in repo.checkpoint(run.root, tx, f"{verb} {slug}", hooks.pre_commit):
        run.notice(notice)


def hook_failure(ctx: RunContext, tx: Transaction, label: str) -> AttemptFailure | None:
    """What the user's pre-commit hook has against the work. Ask before the check runs, as a hook may change files."""

    def objection() -> str:
        try:
            repo.run_pre_commit(ctx.run.root, tx, hooks_for(ctx, tx).pre_commit)
        except Refused as refusal:
            ctx.run.stop_if_cancelled()
            return refusal.message
        return ""

    said = ctx.run.step(f"pre-commit-{label}", str, objection)
    return AttemptFailure("the pre-commit hook fails", said, "run `git commit` to see why") if said else None


class _TransactionWork(CommitWork):
    """What was ignored at the start still counts as ignored, and so as no part of the work."""

    def __init__(self, root: Path, fork: str, tx: Transaction, running_since: float) -> None:
        self._exposed = repo.no_longer_ignored(root, tx)
        super().__init__(root, fork, provided=self._exposed)
        self._times = [*tx.job_times, [running_since, math.inf]]

    @cached_property
    def ignored(self) -> dict[str, IgnoredKind]:
        return super().ignored | {name: self._kind_of(name) for name in self._exposed}

    @cached_property
    def ignored_files(self) -> list[IgnoredFile]:
        """Between the steps, what is written is the user's."""
        return [file for file in super().ignored_files if any(start < file.written < end for start, end in self._times)]


def prover_for(ctx: RunContext, tx: Transaction) -> Prover:
    """The whole transaction is the work, so tests that an earlier step edited do not become the user's."""
    run = ctx.run
    fork = str(changes.find_span(run.root, (), base=tx.base_ref).base)
    running_since = math.inf if run.request.access == "read" else 0
    ready = min((start for start, _ in tx.job_times), default=0)
    prover = Prover(ctx, lambda: _TransactionWork(run.root, fork, tx, running_since), ready=ready, commits=True)
    prover.tolerates_old_failures = False
    return prover


def check_commit(ctx: RunContext, tx: Transaction, commit: str) -> CheckResult:
    """Run the check, never reusing a journalled result. The working tree must be exactly `commit` throughout."""
    run = ctx.run
    repo.require_at(run.root, tx, commit)
    current = ctx.lanes.settings
    result = run_check(run, f"check-{commit[:7]}", _check_of(tx, run.root, current.junit), current.limits)
    if result.passed:
        require_unchanged(run.root, tx, commit)
    ctx.tree.is_unproven = False
    run.update(check=result, verified=result.passed)
    return result


def require_unchanged(root: Path, tx: Transaction, commit: str) -> None:
    """After a check that passed."""
    if changed := repo.uncommitted(root, tx):
        fix = "`git stash -u` sets that aside; have git ignore what the check writes, or give verify another --check"
        raise TfxError(f"the check proves nothing, since files changed while it ran: {some_of(changed)}", fix=fix)
    repo.require_at(root, tx, commit)
