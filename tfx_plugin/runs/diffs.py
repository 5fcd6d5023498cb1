"""What a run has changed, as a patch: in the user's tree, and on the branches that it has kept."""

from collections.abc import Iterable
from pathlib import Path
from typing import IO

from tfx_plugin.git import commits
from tfx_plugin.git.command import as_text, git, stream_git
from tfx_plugin.git.landing import BaseRef
from tfx_plugin.git.worktrees import Worktree
from tfx_plugin.runs import branch_runs
from tfx_plugin.runs.records import BRANCH_FLOW, Branch, RunRecord, decode
from tfx_plugin.runs.store import Store
from tfx_plugin.snapshots import Snapshots
from tfx_plugin.state.text import one_line

# `git apply` passes over any text before or between patches.
NOT_SHOWN, KEPT_ON = "# changed, not shown (", "# not landed, but kept on "


def write_diff(record: RunRecord, out: IO[bytes]) -> None:
    """For a run that is still going, what has changed so far. Models read this, so ignored files are only named."""
    if record.flow == BRANCH_FLOW:
        _write_own_branch(record, out)
        return
    _write_tree(record, out)
    with Store() as store:
        kept = branch_runs.waiting_branches(store, record)
    for branch in kept:
        _write_kept(record, branch, out)


def _write_tree(record: RunRecord, out: IO[bytes]) -> None:
    unshown, after = set(record.changed), record.after
    snapshots = Snapshots(Path(record.root))
    if record.before:
        after = after or snapshots.take(f"{record.id}/glance", since=record.before).id
        unshown -= set(snapshots.changed(record.before, after))
    _write_names(unshown, "ignored by git, or too large" if record.before else "a read-only run keeps no copy", out)
    if record.before and after:
        snapshots.write_diff(record.before, after, out)


def _write_own_branch(record: RunRecord, out: IO[bytes]) -> None:
    with Store() as store:
        start = branch_runs.params_of(store.request(record.id)).start
        record = branch_runs.latest_of(store, record)
        saved = store.step(record.id, branch_runs.COMMIT)
    root = Path(record.root)
    tip = f"refs/heads/{record.branches[0].name}" if record.branches else saved and decode(str, saved)
    if tip and commits.resolve(root, tip):
        _write_commits(root, start, tip, out)


def _write_kept(record: RunRecord, branch: Branch, out: IO[bytes]) -> None:
    """What the branch adds to the user's tree as the run last saw it."""
    root = Path(record.root)
    worktree, base = Worktree(root, Path(branch.worktree), branch.name), BaseRef(root, record.id).tip()
    if not (root.is_dir() and (tip := worktree.tip())):
        return
    start = as_text(git(root, "merge-base", base or "HEAD", tip, ok=(0, 1))) or tip
    # An untracked file of the user's that the worker edited would otherwise look new.
    start = commits.with_originals(root, start, commits.originals_in(root, [tip], since=start))
    uncommitted = worktree.uncommitted()
    if uncommitted or commits.differing(root, start, tip):
        out.write(f"{KEPT_ON}{one_line(branch.name, 4096)}\n".encode())
        _write_names(uncommitted, "not committed yet", out)
        _write_commits(root, start, tip, out)


def _write_commits(root: Path, start: str, tip: str, out: IO[bytes]) -> None:
    plain = ("--no-ext-diff", "--no-textconv", "--no-color", "--src-prefix=a/", "--dst-prefix=b/")
    stream_git(root, "diff-tree", "--patch", "--binary", *plain, start, tip, out=out)


def _write_names(names: Iterable[str], why: str, out: IO[bytes]) -> None:
    out.writelines(f"{NOT_SHOWN}{why}): {one_line(name, 4096)}\n".encode() for name in sorted(names))
