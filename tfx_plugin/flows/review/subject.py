"""What is to be reviewed: uncommitted work, a commit, a range, a branch or a pull request."""

import dataclasses
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from tfx_plugin.consensus.history import PULL_REQUEST
from tfx_plugin.git import changes, commits
from tfx_plugin.git.changes import Span
from tfx_plugin.git.command import git, is_repository
from tfx_plugin.runs import authors
from tfx_plugin.runs.context import Draft
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.paths import PROTECTED
from tfx_plugin.state.text import some_of
from tfx_plugin.steps.council import CouncilParams, pick_reviewers
from tfx_plugin.steps.github import Issue, find_pull

MAX_PULL_FILES = 3000
"""As many as GitHub shows."""

_SETTINGS = {*PROTECTED, ".env", ".geminiignore", "claude.local.md"}


@dataclass(frozen=True)
class Pull:
    number: int
    url: str
    remote: str
    description: str
    """With the title."""


@dataclass(frozen=True, kw_only=True)
class ReviewParams(CouncilParams):
    deep: bool = False
    paths: list[str] = field(default_factory=list)
    base: str | None = None
    commit: str | None = None
    """A commit or a range."""
    branch: str | None = None
    pr: str | None = None
    """A number or a URL."""
    comment: bool = False
    prove: bool = False
    fix: bool = False
    focus: str = ""
    span: Span | None = None
    """The change that `prepare` finds for the fields above. Its commits are in the repository."""
    pull: Pull | None = None
    """The pull request that `pr` names. Nothing in one is trusted."""
    host: str | None = None
    """The vendor of the session that asked for the review."""


def prepare(draft: Draft, params: ReviewParams) -> ReviewParams:
    """Find the change to review. If there is none, refuse before any job is paid for."""
    root, cwd = draft.root, Path(draft.request.cwd)
    _refuse_conflicts(params)
    if draft.request.check and not (params.prove or params.fix):
        raise Misuse("--check has no effect on a review that runs no tests", fix="drop it, or add --prove or --fix")
    paths = [Path(path) for path in params.paths]
    inside = [os.path.relpath((cwd / path).parent.resolve() / (cwd / path).name, root) for path in paths]
    if outside := [name for name in inside if name.partition("/")[0] == ".."]:
        raise Misuse(f"{root / outside[0]} is outside this repository", fix="run the review in its own repository")
    if params.pr is not None:
        pull, span = _fetch_pull(root, params.pr, inside)
    else:
        pull, span = None, changes.find_span(root, inside, base=params.base, commit=params.commit, branch=params.branch)
    params = dataclasses.replace(params, span=span, pull=pull, host=None if pull else authors.host())
    changed = changes.changed_files(root, span)
    for path, name in zip(paths, inside, strict=True):
        if not os.path.lexists(root / name) and not any(Path(file).is_relative_to(name) for file in changed):
            raise Misuse(f"there is no {path}", fix="correct the path; if it is the focus, pass it with --focus")
    if not changed and not paths:
        raise Misuse(f"there is nothing to review in {_described(params)}", fix=_what_else(params))
    draft.change(task=f"Review of {(not pull and some_of(inside, 3)) or _described(params)}")
    params = pick_reviewers(draft, params, wanted=params.deep, files_only=pull is not None)
    draft.runs_tests, draft.is_untrusted = params.prove, pull is not None
    if params.fix:
        draft.change(access="write")
    return params


def branch_of(root: Path, params: ReviewParams) -> str | None:
    """What the findings are kept under, unless that is the current branch."""
    if params.pull:
        return f"{PULL_REQUEST}{params.pull.number}"
    ends = changes.range_ends(params.commit or "")
    name = params.branch or (ends[1] if ends else None)
    return name if name and changes.is_branch(root, name) else None


def _refuse_conflicts(params: ReviewParams) -> None:
    named = {"--pr": params.pr, "a branch": params.branch, "--commit": params.commit}
    given = [name for name, value in named.items() if value is not None]
    if params.base and given and given != ["a branch"]:
        given.insert(0, "--base")
    if len(given) > 1:
        raise Misuse(f"{given[0]} does not go with {given[1]}", fix="drop one of them")
    if params.fix and given and given != ["--base"]:
        fix = "drop --fix, and run `tfx findings fix` with the findings' ids afterwards"
        raise Misuse(f"--fix changes your working tree, and {given[0]} names other code", fix=fix)
    if params.comment and params.pr is None:
        raise Misuse("--comment has no effect without a pull request", fix="add --pr NUMBER")


def _described(params: ReviewParams) -> str:
    if params.pull:
        return f"pull request {params.pull.number}"
    if params.branch:
        return f"branch {params.branch}"
    if params.commit:
        return params.commit if changes.range_ends(params.commit) else f"commit {params.commit}"
    return f"the changes since {params.base}" if params.base else "the uncommitted work"


def _what_else(params: ReviewParams) -> str:
    if params.pull:
        return "wait until it changes a file"
    if params.branch:
        return f"name another base with --base, or review your own work with --base {params.branch} or --focus"
    return "pass --base BRANCH, --commit HEAD, or paths"


def _fetch_pull(root: Path, name: str, paths: list[str]) -> tuple[Pull, Span]:
    """Fetch only objects: no ref of the user's moves. GitHub serves a fork's commits from the base repository."""
    if not is_repository(root):
        raise Misuse(f"{root} is not in a git repository", fix="run this in a clone of the pull request's repository")
    github, found = find_pull(root, name)
    what, remote = f"pull request {found.number}", github.remote
    if not found.is_open:
        fetch = f"git fetch {remote} {found.merged_as or f'pull/{found.number}/head'}"
        review = f"--commit {found.merged_as}" if found.merged_as else f"{found.base_commit}..{found.head}"
        fix = f"to review it anyway, run `{fetch}` and `tfx review {review}`"
        raise Misuse(f"{what} is {'merged' if found.merged_as else 'closed'}", fix=fix)
    if found.changed_files > MAX_PULL_FILES and not paths:
        message = f"{what} changes {found.changed_files:,} files, and the limit is {MAX_PULL_FILES:,}"
        raise Misuse(message, fix="review it in parts, by naming paths")
    ends = [found.base_commit, found.head]
    if not all(re.fullmatch("[0-9a-f]{40,64}", end) for end in ends):
        raise Misuse(f"{remote} did not name the commits of {what}", fix="try again")
    if missing := [end for end in ends if not commits.resolve(root, end)]:
        quietly = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc")
        git(root, "fetch", *quietly, "--refmap=", "--", remote, *missing)
    span = Span(changes.fork_point(root, found.head, [found.base_commit], what), found.head, paths)
    _refuse_its_settings(root, span, what, found.base)
    return Pull(found.number, found.url, remote, Issue(found.number, found.title, found.body).text), span


def _refuse_its_settings(root: Path, span: Span, what: str, base_branch: str) -> None:
    """triflux and the CLIs take a project's settings from the checkout, so that must not have the pull request's."""
    assert span.base and span.head
    shared = commits.resolve(root, "HEAD") and changes.merge_base(root, span.head, ["HEAD"])
    if not shared or commits.contains(root, span.base, shared):
        return
    taken = changes.changed_files(root, Span(changes.merge_base(root, shared, [span.base]), shared))
    if settings := [name for name in taken if _SETTINGS.intersection(name.casefold().split("/"))]:
        message = f"your checkout has the settings of {what}, which must not steer its review: {some_of(settings)}"
        raise Misuse(message, fix=f"run `git switch {base_branch}` first")
