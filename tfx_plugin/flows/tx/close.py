"""Closing a transaction. Each step first checks the current state, so it can be repeated after any interruption."""

import dataclasses
import posixpath
import re
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from tfx_plugin.checks.reports import Report
from tfx_plugin.config import settings
from tfx_plugin.config.settings import approved_sandbox
from tfx_plugin.flows import Flow
from tfx_plugin.flows.tx import openspec, repo, shared, status_of
from tfx_plugin.flows.tx.record import Landing, Transaction, Verdict
from tfx_plugin.flows.tx.shared import StepParams
from tfx_plugin.git import commits
from tfx_plugin.git.command import GitFailed, git, split_paths
from tfx_plugin.git.commits import differing
from tfx_plugin.runs.context import RunContext
from tfx_plugin.runs.records import Request, encode
from tfx_plugin.runs.run import NotDone, Run, save_report
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.literals import CheckAccess
from tfx_plugin.state.text import some_of
from tfx_plugin.steps.github import GitHub, PullRequest
from tfx_plugin.steps.proof.verdict import Outcome, compare, outcome_of

CI_SECONDS = 3600
_ROUNDS = 3
_POLL_SECONDS = 5
_SECONDS_FOR_CI_TO_START = 120


_MARKDOWN_CODE = re.compile(r"(?ms)^ *(```|~~~).*?(?:^ *\1|\Z)|`[^`\n]*`")
_LINK = re.compile(r"(?m)(?:\]\(|^ {0,3}\[[^^\]\n][^\]\n]*\]: +)(?:<([^<>\n]+)>|((?:[^\s()]|\([^\s()]*\))+))")
_EXTERNAL_LINK = re.compile(r"[\w+.-]+:|/|.*[{$]")


def request_for(
    cwd: Path, ci_seconds: float | None, check_access: CheckAccess | None, *, stops_at_pull: bool = False
) -> Request:
    """Closing needs no lane. As a run it outlives its terminal, and is cancelled only between steps."""
    root = repo.require_root(cwd)
    with repo.tree_lock(root):
        tx = repo.unfinished(root)
    if ci_seconds is not None and not tx.remote:
        raise Misuse(f"{tx.slug} has no remote, so there is no CI to wait for", fix="drop --ci-timeout")
    if stops_at_pull and (not tx.remote or tx.merged or ci_seconds is not None):
        why = "is merged already" if tx.merged else "has no remote" if not tx.remote else "would not wait for CI"
        raise Misuse(f"--pr stops at the pull request, and {tx.slug} {why}", fix="drop --pr")
    seconds = CI_SECONDS if ci_seconds is None else ci_seconds
    params = encode(StepParams(tx.slug, repo.tip(root), seconds, stops_at_pull=stops_at_pull))
    granted = approved_sandbox(root, settings.load(root), lambda _: False, [], at_least=check_access or "write")
    return Request("tx.close", f"Close {tx.slug}", str(root), "verifier", "read", sandbox=granted, params=params)


def run_flow(ctx: RunContext, params: StepParams) -> None:
    run, root, slug = ctx.run, ctx.run.root, params.slug
    with repo.tree_lock(root):
        tx = repo.unfinished(root)
        if tx.slug != slug:
            raise Misuse(f"this run closes {slug}, not {tx.slug}", fix="run `tfx tx close`")
        if not tx.merged:
            repo.switch(root, tx.branch)
            if merged := _merged_already(run, tx):
                tx = tx.save(root, merged=merged)
            elif params.stops_at_pull:
                _stop_at_pull(ctx, tx)
                return
            else:
                tx = _merge(ctx, tx, params.ci_seconds)
        _clean_up(run, tx)
    ctx.tree.is_unproven = False
    run.update(verified=True)
    if tx.verdict and not tx.verdict.independent:
        run.notice("its review was not independent: the reviewer's vendor also wrote it")
    answer = f"Merged into {tx.base} as {str(tx.merged)[:7]}: {tx.title}"
    save_report(run, answer, {"commit": tx.merged, "pull_request": tx.pull})


def _stop_at_pull(ctx: RunContext, tx: Transaction) -> None:
    run = ctx.run
    tx = _prepare_landing(ctx, tx, repo.latest_base(run.root, tx))
    tx, pull = _open_pull(ctx, tx, GitHub(run.root, str(tx.remote)))
    ctx.tree.is_unproven = False
    run.update(verified=True)
    answer = f"{pull.url} is open. `tfx tx close` merges it, or cleans up once it has been merged on GitHub."
    save_report(run, answer, {"commit": None, "pull_request": pull.number, "pull_request_url": pull.url})


def _open_pull(ctx: RunContext, tx: Transaction, github: GitHub) -> tuple[Transaction, PullRequest]:
    assert tx.landing
    ctx.run.stop_if_cancelled()
    tx = repo.push(ctx.run.root, tx, tx.landing.commit, shared.hooks_for(ctx, tx).pre_push)
    pull = github.open_pull(tx.branch, tx.base, tx.title, tx.body)
    return tx.save(ctx.run.root, pull=pull.number), pull


def _merged_already(run: Run, tx: Transaction) -> str | None:
    if tx.landing and not tx.remote:
        return tx.landing.commit if commits.contains(run.root, tx.base_ref, tx.landing.commit) else None
    if not (tx.landing and tx.pull and (pull := GitHub(run.root, str(tx.remote)).pull(tx.pull)).merged_as):
        return None
    if (pull.head, pull.base) != (tx.landing.commit, tx.base):
        fix = "look at what it merged; `tfx tx abort` ends the transaction and keeps your work"
        raise TfxError(f"{pull.url} was merged, but not as it was checked", fix=fix)
    return pull.merged_as


def _merge(ctx: RunContext, tx: Transaction, ci_seconds: float) -> Transaction:
    run, root = ctx.run, ctx.run.root
    _require_verified(root, tx)
    github = GitHub(root, tx.remote) if tx.remote else None
    for _ in range(_ROUNDS):
        tx = _prepare_landing(ctx, tx, onto := repo.latest_base(root, tx))
        assert tx.landing
        commit = tx.landing.commit
        if github:
            tx, pull = _open_pull(ctx, tx, github)
            _wait_for_ci(ctx, tx, github, pull, commit, ci_seconds)
        if repo.latest_base(root, tx) != onto:
            run.notice(f"{tx.base} moved meanwhile, so the change was rebased and checked again")
            continue
        _require_verified(root, tx)
        run.stop_if_cancelled()
        if github:
            return tx.save(root, merged=github.merge(pull.number, commit, tx.title, tx.body))
        repo.fast_forward(root, tx.base, commit)
        return tx.save(root, merged=commit)
    raise TfxError(f"{tx.base} moved {_ROUNDS} times while the change was checked", fix="run `tfx tx close` again")


def _wait_for_ci(
    ctx: RunContext, tx: Transaction, github: GitHub, pull: PullRequest, commit: str, seconds: float
) -> None:
    run, began, before = ctx.run, time.monotonic(), None
    # CI must be green in two polls in a row, since a quick check can pass before a slow one has been announced.
    while (ci := github.ci(commit)) != before or ci.state != "green":
        waited = time.monotonic() - began
        if ci.state == "red":
            objection = f"CI is red on {pull.url}: {some_of(ci.names)}"
            tx.save(run.root, objection=objection)
            raise TfxError(objection, fix="fix it and verify again, or have CI run again; then repeat `tfx tx close`")
        if ci.state == "none" and waited >= min(seconds, _SECONDS_FOR_CI_TO_START):
            fix = "add CI that runs on pull requests, in this transaction; then verify and close again"
            raise TfxError(f"no CI check has run on {pull.url}, and that is not green", fix=fix)
        if ci.state == "pending" and waited >= seconds:
            raise TfxError(f"CI is still running on {pull.url}: {some_of(ci.names)}", fix="repeat `tfx tx close` later")
        if ci != before:
            run.log(f"CI on {pull.url}: {ci.state} {some_of(ci.names)}")
        before = ci
        run.sleep_until(time.time() + _POLL_SECONDS)


def _clean_up(run: Run, tx: Transaction) -> None:
    assert tx.landing and tx.merged
    root, base = run.root, repo.latest_base(run.root, tx)
    if commits.resolve(root, tx.merged) and commits.differing(root, tx.landing.commit, tx.merged):
        run.notice(f"{tx.base} moved as GitHub merged, so the result is not the tree that was checked: check it now")
    try:
        repo.fast_forward(root, tx.base, base)
    except GitFailed as failure:
        run.notice(f"your own {tx.base} was not updated: {failure.message}")
    try:
        repo.delete_remote_branch(root, tx)
    except GitFailed as failure:
        run.notice(f"{tx.branch} is still on {tx.remote}: {failure.message}")
    repo.return_to(root, tx.base)
    if (left := commits.resolve(root, tx.ref)) == tx.landing.source:
        git(root, "branch", "--quiet", "--delete", "--force", tx.branch)
    elif left:
        run.notice(f"{tx.branch} is kept, as it has commits that were not merged")
    tx.forget(root)


def _require_verified(root: Path, tx: Transaction) -> Verdict:
    repo.current(root, tx.slug)
    if tx.verdict is None:
        raise TfxError(f"{tx.slug} is not verified", fix=f"its next step is `{status_of(root, tx).next}`")
    repo.require_at(root, tx, tx.verdict.commit)
    return tx.verdict


def _prepare_landing(ctx: RunContext, tx: Transaction, onto: str) -> Transaction:
    """Give the transaction a `landing` on top of `onto` that has no new broken links and has passed the check."""
    root = ctx.run.root
    verdict, landing = _require_verified(root, tx), tx.landing
    if not commits.contains(root, onto, verdict.fork):
        # Its dropped commits would come back as part of the change, and nobody reviewed them.
        raise TfxError(f"{tx.base} was rewritten since the review", fix="run `tfx tx verify` again")
    if not (landing and (landing.source, landing.onto) == (verdict.commit, onto)):
        landing = Landing(_squash(root, tx, verdict.commit, onto), verdict.commit, onto)
        tx = tx.save(root, landing=landing)
    if landing.passed == tx.check:
        return tx
    if broken := _newly_broken_links(root, onto, landing.commit):
        tx.save(root, objection="These links lead nowhere:\n" + "\n".join(broken))
        raise TfxError(f"the docs have broken links: {some_of(broken)}", fix="fix them, then verify again")
    # In the user's own tree, as only that has the ignored files that the check needs.
    repo.switch(root, "--detach", landing.commit)
    try:
        shared.hooks_for(ctx, tx).approve_commit(landing.commit)
        result = shared.check_commit(ctx, tx, landing.commit)
    finally:
        if repo.tip(root) == landing.commit:
            _switch_back(ctx.run, tx)
    if not result.passed:
        fix = f"read {result.log_path}; `git rebase {tx.base_ref}`, fix the failure, and verify again"
        raise TfxError(f"on top of {tx.base}, the check failed with exit {result.exit_code}", fix=fix)
    verified = Outcome(result, Report(dict.fromkeys(tx.verified_tests, "passed")))
    if lost := compare(verified, outcome_of(result)).no_longer_run:
        ctx.run.update(verified=False)
        message = f"on top of {tx.base}, tests that were verified no longer run: {some_of(lost)}"
        raise TfxError(message, fix=f"`git rebase {tx.base_ref}`, see that this is intended, and verify again")
    return tx.save(root, landing=dataclasses.replace(landing, passed=tx.check))


def _switch_back(run: Run, tx: Transaction) -> None:
    try:
        repo.switch(run.root, tx.branch)
    except GitFailed:
        if not repo.uncommitted(run.root, tx):
            raise
        ignored = [f":(exclude,literal){name}" for name in repo.no_longer_ignored(run.root, tx)]
        message = f"Written while {tx.slug} was checked"
        git(run.root, "stash", "push", "--include-untracked", "--message", message, "--", *ignored)
        run.notice(f"files written during the check blocked the switch back to {tx.branch}; see `git stash list`")
        repo.switch(run.root, tx.branch)


def _squash(root: Path, tx: Transaction, source: str, onto: str) -> str:
    merged = commits.merge(root, onto, source, tx.title)
    if merged.commit is None:
        fix = f"`git rebase {tx.base_ref}`, resolve them, and verify again"
        raise NotDone("conflict", f"these conflict with {tx.base}: {some_of(merged.conflicts)}", fix=fix)
    tree = openspec.tree_with_change_archived(root, merged.commit, tx.slug)
    return commits.commit_as_user(root, tree, onto, f"{tx.title}\n\n{tx.body}")


FLOW = Flow(run=run_flow, params=StepParams, access="read", check="none")


# Broken links in the docs


def _newly_broken_links(root: Path, old: str, new: str) -> list[str]:
    """The links in Markdown files that lead to a missing file in `new`, and did not in `old`."""
    listing = ("ls-tree", "-r", "-t", "-z", "--name-only")
    before, after = ({".", *split_paths(git(root, *listing, commit))} for commit in (old, new))
    # Only a deletion can break a page that has not changed.
    pages = after if before - after else after.intersection(differing(root, old, new))
    broken = []
    for page in sorted(pages):
        if page.lower().endswith(".md") and not page.startswith(f"{openspec.FOLDER}/changes/"):
            missing = _linked_paths(root, new, page) - after
            if missing and page in before:
                missing -= _linked_paths(root, old, page) - before
            broken += [f"{page} links to {target}" for target in sorted(missing)]
    return broken


def link_targets(page: str, markdown: str) -> Iterator[str]:
    """The paths in the repository that a page links to."""
    for bracketed, bare in _LINK.findall(_MARKDOWN_CODE.sub("", markdown)):
        link = re.split("[#?]", bracketed or bare)[0]
        path = posixpath.normpath(posixpath.join(posixpath.dirname(page), unquote(link)))
        if link and not path.startswith("../") and not _EXTERNAL_LINK.match(link):
            yield path


def _linked_paths(root: Path, commit: str, page: str) -> set[str]:
    return set(
        link_targets(page, git(root, "show", "--no-textconv", f"{commit}:{page}").decode("utf-8-sig", "replace"))
    )
