"""Starting a transaction's steps as runs, and what their flows share."""

import contextlib
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.config import settings
from tfx_plugin.flows.intake import auto
from tfx_plugin.flows.intake.asked import Asked
from tfx_plugin.flows.intake.requests import given_check
from tfx_plugin.flows.intake.start import start
from tfx_plugin.flows.tx import checkout, openspec
from tfx_plugin.flows.tx.record import Transaction
from tfx_plugin.runs import authors
from tfx_plugin.runs.checks import run_command
from tfx_plugin.runs.codec import decode, encode
from tfx_plugin.runs.crew import Crew
from tfx_plugin.runs.records import Check, CheckResult, Request
from tfx_plugin.runs.roster import Roster
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import some_of


@dataclass(frozen=True)
class Step:
    slug: str
    head: str
    ci_seconds: float = 0
    host: str | None = None


def start_work(cwd: Path, verb: str, *, cli: str, context: str, check: str | None = None) -> str:
    """Start plan, apply or verify, and return the run's id. A `check` replaces the transaction's."""
    root = checkout.repository(cwd)
    with checkout.owning(root):
        tx = checkout.current(root)
        checkout.require_clean(root)
        if check is not None and check != tx.check:
            tx = tx.save(root, check=given_check(check, root).command, verdict=None)
    asked = Asked(
        tx.goal,
        flow=f"tx.{verb}",
        particulars=Step(tx.slug, checkout.tip(root), host=authors.host()),
        role="verifier" if verb == "verify" else "executor",
        check=shlex.join(openspec.validation(tx.slug)) if verb == "plan" else tx.check,
        cli=cli,
        context=context,
    )
    return auto.plan(asked, root).start()


def start_close(cwd: Path, ci_seconds: float) -> str:
    """It needs no lane. As a run it outlives its terminal, and is cancelled only between steps."""
    root = checkout.repository(cwd)
    with checkout.owning(root):
        tx = checkout.unfinished(root)
    step = encode(Step(tx.slug, checkout.tip(root), ci_seconds))
    request = Request("tx.close", f"Close {tx.slug}", str(root), "verifier", "read", particulars=step)
    return start(request, root, Roster(settings.load(root)), ())


def step_of(crew: Crew) -> Step:
    return decode(Step, crew.run.request.particulars)


@contextlib.contextmanager
def committing(crew: Crew, verb: str) -> Iterator[Transaction]:
    """What workers leave is committed, even where it fell short, so that the next step starts from it."""
    run, slug = crew.run, step_of(crew).slug
    with crew.tree.watching():
        tx = checkout.current(run.root, slug)
        try:
            yield tx
        finally:
            checkout.current(run.root, slug)
            for name in checkout.checkpoint(run.root, f"{verb} {slug}"):
                run.notice(f"{name} looks like a secret and was not committed: commit, ignore or delete it")


def check_commit(crew: Crew, tx: Transaction, commit: str) -> CheckResult:
    """Never from the journal, and only while the working tree is exactly that commit."""
    run = crew.run
    checkout.require_at(run.root, commit)
    result = run_command(run, f"check-{commit[:7]}", Check(tx.check, str(run.root)), crew.roster.settings.limits)
    if result.passed:
        if changed := checkout.uncommitted(run.root):
            fix = (
                "`git stash -u` sets that aside; have git ignore what the check writes, or give verify another --check"
            )
            raise TfxError(f"the check proves nothing, since files changed while it ran: {some_of(changed)}", fix=fix)
        checkout.require_at(run.root, commit)
    crew.tree.is_unproven = False
    run.update(check=result, verified=result.passed)
    return result
