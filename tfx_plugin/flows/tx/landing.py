"""Making the commit that is to reach the base, and proving it. The transaction's own branch is never rewritten."""

import dataclasses
from pathlib import Path

from tfx_plugin.flows.tx import checkout, links, openspec, steps
from tfx_plugin.flows.tx.record import Landing, Transaction, Verdict
from tfx_plugin.flows.tx.standing import standing
from tfx_plugin.git import commits
from tfx_plugin.git.command import GitFailed, as_text, git
from tfx_plugin.runs.crew import Crew
from tfx_plugin.runs.run import NotDone, Run
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import some_of


def require_verified(root: Path, tx: Transaction) -> Verdict:
    checkout.current(root, tx.slug)
    if tx.verdict is None:
        raise TfxError(f"{tx.slug} is not verified", fix=f"its next step is `{standing(root, tx).next}`")
    checkout.require_at(root, tx.verdict.commit)
    return tx.verdict


def prepare(crew: Crew, tx: Transaction, onto: str) -> Transaction:
    """With a `landing` on that commit of the base, which has passed the docs gate and the check."""
    root = crew.run.root
    verdict, landing = require_verified(root, tx), tx.landing
    if not commits.contains(root, onto, verdict.fork):
        # Its dropped commits would come back as part of the change, and nobody reviewed them.
        raise TfxError(f"{tx.base} was rewritten since the review", fix="run `tfx tx verify` again")
    if not (landing and (landing.source, landing.onto) == (verdict.commit, onto)):
        landing = Landing(_squash(root, tx, verdict.commit, onto), verdict.commit, onto)
        tx = tx.save(root, landing=landing)
    if landing.passed == tx.check:
        return tx
    if broken := links.newly_broken(root, onto, landing.commit):
        tx.save(root, objection="These links lead nowhere:\n" + "\n".join(broken))
        raise TfxError(f"the docs have broken links: {some_of(broken)}", fix="mend them, then verify again")
    # In the user's own tree, as only that has the ignored files that the check needs.
    checkout.switch(root, "--detach", landing.commit)
    try:
        result = steps.check_commit(crew, tx, landing.commit)
    finally:
        if checkout.tip(root) == landing.commit:
            _switch_back(crew.run, tx)
    if not result.passed:
        fix = f"read {result.log_path}; `git rebase {tx.base_ref}`, mend it, and verify again"
        raise TfxError(f"on top of {tx.base}, the check failed with exit {result.exit_code}", fix=fix)
    return tx.save(root, landing=dataclasses.replace(landing, passed=tx.check))


def _switch_back(run: Run, tx: Transaction) -> None:
    try:
        checkout.switch(run.root, tx.branch)
    except GitFailed:
        if not checkout.uncommitted(run.root):
            raise
        git(run.root, "stash", "push", "--include-untracked", "--message", f"Written while {tx.slug} was checked")
        run.notice(f"what was written during the check barred the way back to {tx.branch}; it is in `git stash list`")
        checkout.switch(run.root, tx.branch)


def _squash(root: Path, tx: Transaction, source: str, onto: str) -> str:
    merged = commits.merge(root, onto, source, tx.title)
    if merged.commit is None:
        fix = f"`git rebase {tx.base_ref}`, resolve them, and verify again"
        raise NotDone("conflict", f"these conflict with {tx.base}: {some_of(merged.conflicts)}", fix=fix)
    tree = openspec.archived(root, merged.commit, tx.slug)
    # commit-tree does not read this setting.
    signing = ["--gpg-sign"] if checkout.setting(root, "--type=bool", "commit.gpgSign") == "true" else []
    return as_text(git(root, "commit-tree", *signing, tree, "-p", onto, "-m", tx.title, "-m", tx.body))
