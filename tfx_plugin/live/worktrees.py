"""A live session's git worktree, which is removed only after all its work has been merged."""

import contextlib
import glob
import time
from collections.abc import Sequence
from pathlib import Path

from tfx_plugin.checks import dependencies
from tfx_plugin.git import commits
from tfx_plugin.git.command import is_repository, list_ignored
from tfx_plugin.git.worktrees import Worktree, free_branch_name
from tfx_plugin.live import records
from tfx_plugin.live.records import Merge, SessionWorktree
from tfx_plugin.runs.lookup import undone_by
from tfx_plugin.runs.store import Store
from tfx_plugin.state import paths
from tfx_plugin.state.errors import Misuse, TfxError


def create(root: Path, name: str, copy: Sequence[str]) -> SessionWorktree:
    """Create a worktree from the user's working tree, including uncommitted work."""
    if not is_repository(root):
        raise Misuse(
            f"a worktree needs a git repository, and {root} is not one", fix="run `git init`, or drop --worktree"
        )
    commits.require_merging(root)
    head = commits.resolve(root, "HEAD")
    tree = commits.working_tree(root)
    base = commits.commit(root, tree, [head] if head else [], "The working tree, with its uncommitted work")
    unique = f"{name}-{records.new_id()[:6]}"
    folder = Path(paths.private_state_dir("worktrees")).resolve() / f"live-{unique}"
    checkout = Worktree(root, folder, free_branch_name(root, f"live/{unique}"))
    copy = [*copy, *map(glob.escape, dependencies.included(root))]
    with checkout.creating(base, copy, lambda: dependencies.link(root, folder), ignored=list_ignored(root)):
        return SessionWorktree(str(root), str(folder), checkout.branch, base, time.time())


def git_worktree(worktree: SessionWorktree) -> Worktree:
    return Worktree(Path(worktree.root), Path(worktree.path), worktree.branch)


def common_base(worktree: SessionWorktree) -> str:
    """The latest commit that the worktree shares with the user's tree. A merge that was undone does not count."""
    with Store() as store:
        standing = (merge.base for merge in reversed(worktree.merges) if _still_stands(store, worktree, merge))
        return next(standing, worktree.base)


def _still_stands(store: Store, worktree: SessionWorktree, merge: Merge) -> bool:
    """Once `tfx gc` has removed its run, nothing says whether it was undone, except the user's files."""
    with contextlib.suppress(TfxError):
        return not undone_by(store, store.get(merge.run).id)
    root = Path(worktree.root)
    tree = commits.working_tree(root, including=set(commits.differing(root, worktree.base, merge.base)))
    parents = [worktree.base, *commits.originals_in(root, [merge.base], since=worktree.base)]
    now = commits.commit(root, tree, parents, "The working tree, with its uncommitted work")
    again = commits.merge(root, now, merge.base, "Merge again").commit
    return again is not None and not commits.changes(root, now, again)


def unmerged(worktree: SessionWorktree) -> list[str]:
    """The files with changes that exist only in the worktree."""
    checkout, base = git_worktree(worktree), common_base(worktree)
    # The session may have left its branch.
    tips = {checkout.tip(), commits.resolve(checkout.path, "HEAD") if checkout.is_ready else None}
    ahead = [tip for tip in tips if tip and not commits.contains(checkout.root, base, tip)]
    committed = (name for tip in ahead for name in commits.differing(checkout.root, base, tip) or [f"commit {tip[:8]}"])
    return sorted({*committed, *checkout.uncommitted()})


def unsaved_files(worktree: SessionWorktree) -> list[str]:
    """The files that removing the worktree would lose, including those that git ignores."""
    return sorted({*unmerged(worktree), *git_worktree(worktree).ignored_since(worktree.made)})
