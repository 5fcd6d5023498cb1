"""Fixing findings on a branch of its own, as is needed for those about commits that the user has not checked out."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from tfx_plugin.consensus.history import PULL_REQUEST, Entry
from tfx_plugin.git import changes, commits, export
from tfx_plugin.git.command import is_repository
from tfx_plugin.git.worktrees import Worktree
from tfx_plugin.runs.branch_runs import BranchParams, params_of
from tfx_plugin.runs.context import Draft
from tfx_plugin.runs.records import BRANCH_FLOW, Request, decode
from tfx_plugin.runs.run import Run
from tfx_plugin.runs.store import Store
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.text import some_of
from tfx_plugin.steps.findings import named_entries
from tfx_plugin.steps.fixing import Fix, prepare_fix
from tfx_plugin.steps.pulls import how_to_add_to

_WITH_TESTS = "with-tests"


def are_elsewhere(root: Path, ids: Sequence[str]) -> bool:
    """Whether any of the findings is about a branch or a pull request that the user's tree lacks."""
    with Store() as store:
        return any(_place(root, entry) for entry in named_entries(store, root, ids))


def _place(root: Path, entry: Entry) -> str | None:
    if not (entry.commit and is_repository(root)) or entry.branch == commits.current_branch(root):
        return None
    is_here = commits.resolve(root, entry.commit) and commits.contains(root, "HEAD", entry.commit)
    return None if is_here or not entry.branch else entry.branch


def prepare(draft: Draft, params: BranchParams) -> BranchParams:
    """`params` start from HEAD. What is returned starts from the code that the findings are about."""
    root, entries = draft.root, prepare_fix(draft, params.fixes)
    params = dataclasses.replace(params, fixes=[entry.finding.id for entry in entries])
    place, *others = {_place(root, entry) for entry in entries}
    if others:
        raise Misuse("these findings are about different branches", fix="fix those of one branch at a time")
    if place is None:
        return params
    if not (start := commits.resolve(root, place if changes.is_branch(root, place) else str(entries[-1].commit))):
        raise Misuse(f"the commits of {place} are gone from this repository", fix="review it again")
    if place.startswith(PULL_REQUEST):
        _refuse_its_settings(root, place, start)
        draft.is_untrusted = True
        draft.notices.append(f"the branch starts from {place}; to add the fix to that, {how_to_add_to(place)}")
    return dataclasses.replace(params, start=start, base=place)


def _refuse_its_settings(root: Path, pull: str, head: str) -> None:
    """A writer needs an ordinary checkout, in which its CLI would obey them."""
    if settings := export.changed_settings(root, changes.fork_point(root, head, ["HEAD"], pull), head):
        checkout = f"gh pr checkout {pull.removeprefix(PULL_REQUEST)}"
        message = f"{pull} has its own {some_of(list(settings))}, which would steer the worker"
        raise Misuse(message, fix=f"if you trust that, run `{checkout}` and try again")


def commit_tests(run: Run, fix: Fix, worktree: Worktree, message: str, start: str) -> str:
    """Returns the commit that the work, and any reply to it, is judged against: `start` with the findings' tests."""
    earlier = run.request.continues and run.store.step(run.request.continues.partition(".")[0], _WITH_TESTS)
    if not (earlier or fix.files):
        return start

    def first_time() -> str:
        if earlier:
            return decode(str, earlier)
        fix.require_room()
        fix.place_tests()
        return worktree.commit(message)

    with_tests = run.step(_WITH_TESTS, str, first_time)
    fix.place_tests()
    worktree.commit(message)
    return with_tests


def require_its_base(root: Path, request: Request) -> None:
    """Merging the fix elsewhere would bring in all of the work that it is about, and run a pull request's code."""
    params = params_of(request) if request.flow == BRANCH_FLOW else BranchParams()
    if not (params.fixes and (base := params.base)) or base == commits.current_branch(root):
        return
    if not commits.contains(root, "HEAD", params.start):
        fix = how_to_add_to(base) if base.startswith(PULL_REQUEST) else f"switch to {base}, and merge it there"
        raise Misuse(f"the fix is for {base}, whose commits your tree lacks", fix=fix)
