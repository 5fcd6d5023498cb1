"""Closing a transaction. Each step first looks at what is so, which lets it be repeated after any interruption."""

import time

from tfx_plugin.flows.tx import checkout, landing, remote, steps
from tfx_plugin.flows.tx.github import GitHub, Pull
from tfx_plugin.flows.tx.record import Transaction
from tfx_plugin.git import commits
from tfx_plugin.git.command import GitFailed, git
from tfx_plugin.runs import report
from tfx_plugin.runs.crew import Crew
from tfx_plugin.runs.run import Run
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.text import some_of

_ROUNDS = 3
_POLL_SECONDS = 5
_SECONDS_FOR_CI_TO_START = 120


def flow(crew: Crew) -> None:
    run, root, slug = crew.run, crew.run.root, steps.step_of(crew).slug
    with checkout.owning(root):
        tx = checkout.unfinished(root)
        if tx.slug != slug:
            raise Misuse(f"this run closes {slug}, not {tx.slug}", fix="run `tfx tx close`")
        if not tx.merged:
            checkout.switch(root, tx.branch)
            tx = tx.save(root, merged=merged) if (merged := _merged_already(run, tx)) else _merge(crew, tx)
        _clean_up(run, tx)
    crew.tree.is_unproven = False
    run.update(verified=True)
    if tx.verdict and not tx.verdict.independent:
        run.notice("its review was not independent: the reviewer's vendor also wrote it")
    answer = f"Merged into {tx.base} as {str(tx.merged)[:7]}: {tx.title}"
    report.leave(run, answer, {"commit": tx.merged, "pull_request": tx.pull})


def _merged_already(run: Run, tx: Transaction) -> str | None:
    if tx.landing and not tx.remote:
        return tx.landing.commit if commits.contains(run.root, tx.base_ref, tx.landing.commit) else None
    if not (tx.landing and tx.pull and (pull := GitHub(run.root, tx).pull(tx.pull)).merged_as):
        return None
    if (pull.head, pull.base) != (tx.landing.commit, tx.base):
        fix = "look at what it merged; `tfx tx abort` ends the transaction and keeps your work"
        raise TfxError(f"{pull.url} was merged, but not as it was checked", fix=fix)
    return pull.merged_as


def _merge(crew: Crew, tx: Transaction) -> Transaction:
    run, root = crew.run, crew.run.root
    landing.require_verified(root, tx)
    github = GitHub(root, tx) if tx.remote else None
    for _ in range(_ROUNDS):
        tx = landing.prepare(crew, tx, onto := remote.latest_base(root, tx))
        assert tx.landing
        commit = tx.landing.commit
        if github:
            run.stop_if_cancelled()
            tx = remote.push(root, tx, commit)
            pull = github.open_pull()
            tx = tx.save(root, pull=pull.number)
            _wait_for_green(crew, tx, github, pull, commit)
        if remote.latest_base(root, tx) != onto:
            run.notice(f"{tx.base} moved meanwhile, so the change was rebased and checked again")
            continue
        landing.require_verified(root, tx)
        run.stop_if_cancelled()
        if github:
            return tx.save(root, merged=github.merge(pull.number, commit))
        checkout.fast_forward(root, tx.base, commit)
        return tx.save(root, merged=commit)
    raise TfxError(f"{tx.base} moved {_ROUNDS} times while the change was checked", fix="run `tfx tx close` again")


def _wait_for_green(crew: Crew, tx: Transaction, github: GitHub, pull: Pull, commit: str) -> None:
    run, patience, began, before = crew.run, steps.step_of(crew).ci_seconds, time.monotonic(), None
    # Green counts when seen twice, as a quick check can pass before a slow one has been announced.
    while (ci := github.ci(commit)) != before or ci.state != "green":
        waited = time.monotonic() - began
        if ci.state == "red":
            objection = f"CI is red on {pull.url}: {some_of(ci.names)}"
            tx.save(run.root, objection=objection)
            raise TfxError(objection, fix="mend it and verify again, or have CI run again; then repeat `tfx tx close`")
        if ci.state == "none" and waited >= min(patience, _SECONDS_FOR_CI_TO_START):
            fix = "add CI that runs on pull requests, in this transaction; then verify and close again"
            raise TfxError(f"no CI check has run on {pull.url}, and that is not green", fix=fix)
        if ci.state == "pending" and waited >= patience:
            raise TfxError(f"CI is still running on {pull.url}: {some_of(ci.names)}", fix="repeat `tfx tx close` later")
        if ci != before:
            run.log(f"CI on {pull.url}: {ci.state} {some_of(ci.names)}")
        before = ci
        run.sleep_until(time.time() + _POLL_SECONDS)


def _clean_up(run: Run, tx: Transaction) -> None:
    assert tx.landing and tx.merged
    root, base = run.root, remote.latest_base(run.root, tx)
    if commits.resolve(root, tx.merged) and commits.differing(root, tx.landing.commit, tx.merged):
        run.notice(f"{tx.base} moved as GitHub merged, so the result is not the tree that was checked: check it now")
    try:
        checkout.fast_forward(root, tx.base, base)
    except GitFailed as failure:
        run.notice(f"your own {tx.base} was not updated: {failure.message}")
    try:
        remote.withdraw(root, tx)
    except GitFailed as failure:
        run.notice(f"{tx.branch} is still on {tx.remote}: {failure.message}")
    checkout.return_to(root, tx.base)
    if (left := commits.resolve(root, tx.ref)) == tx.landing.source:
        git(root, "branch", "--quiet", "--delete", "--force", tx.branch)
    elif left:
        run.notice(f"{tx.branch} is kept, as it has commits that were not merged")
    tx.forget(root)
