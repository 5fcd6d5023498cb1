"""What the flows of a transaction's steps share."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.flows.tx import repo
from tfx_plugin.flows.tx.record import Transaction
from tfx_plugin.git import changes
from tfx_plugin.runs import authors
from tfx_plugin.runs.context import Draft, RunContext
from tfx_plugin.runs.process import run_check
from tfx_plugin.runs.records import Check, CheckResult
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import some_of
from tfx_plugin.steps.proof import Prover
from tfx_plugin.steps.proof.work import CommitWork


@dataclass(frozen=True)
class StepParams:
    slug: str = ""
    head: str = ""
    ci_seconds: float = 0
    host: str | None = None
    """The vendor of the session that started the step."""


def prepare_step(draft: Draft, _: StepParams) -> StepParams:
    """The task and the check are the transaction's. A check that is given replaces the transaction's."""
    root, given = repo.require_root(draft.root), draft.request.check
    with repo.tree_lock(root):
        tx = repo.current(root)
        repo.require_clean(root)
        if given and given.command != tx.check:
            tx = tx.save(root, check=given.command, verdict=None)
    draft.change(task=tx.goal, cwd=str(root), check=Check(tx.check, str(root), "project"))
    return StepParams(tx.slug, repo.tip(root), host=authors.host())


@contextlib.contextmanager
def committing(ctx: RunContext, slug: str, verb: str) -> Iterator[Transaction]:
    """Commit what the workers leave, even if the step fails, so that the next step starts from it."""
    run = ctx.run
    with ctx.tree.watching():
        tx = repo.current(run.root, slug)
        try:
            yield tx
        finally:
            repo.current(run.root, slug)
            for name in repo.checkpoint(run.root, f"{verb} {slug}"):
                run.notice(f"{name} looks like a secret and was not committed: commit, ignore or delete it")


def prover_for(ctx: RunContext, tx: Transaction) -> Prover:
    """The whole transaction is the work, so tests that an earlier step edited do not become the user's."""
    root = ctx.run.root
    fork = str(changes.find_span(root, (), base=tx.base_ref).base)
    return Prover(ctx, lambda: CommitWork(root, fork), commits=True)


def check_commit(ctx: RunContext, tx: Transaction, commit: str) -> CheckResult:
    """Run the check, never reusing a journalled result. The working tree must be exactly `commit` throughout."""
    run = ctx.run
    repo.require_at(run.root, commit)
    result = run_check(run, f"check-{commit[:7]}", Check(tx.check, str(run.root)), ctx.lanes.settings.limits)
    if result.passed:
        require_unchanged(run.root, commit)
    ctx.tree.is_unproven = False
    run.update(check=result, verified=result.passed)
    return result


def require_unchanged(root: Path, commit: str) -> None:
    """After a check that passed."""
    if changed := repo.uncommitted(root):
        fix = "`git stash -u` sets that aside; have git ignore what the check writes, or give verify another --check"
        raise TfxError(f"the check proves nothing, since files changed while it ran: {some_of(changed)}", fix=fix)
    repo.require_at(root, commit)
