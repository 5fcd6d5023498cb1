"""A live session's git worktree, which is removed only after all its work has been merged."""

import time
from collections.abc import Sequence
from pathlib import Path

from tfx_plugin.git import commits
from tfx_plugin.git.command import is_repository
from tfx_plugin.git.worktrees import Worktree
from tfx_plugin.live import records
from tfx_plugin.live.records import SessionWorktree
from tfx_plugin.runs.store import Store
from tfx_plugin.runs.undo import undone_by
from tfx_plugin.state import paths
from tfx_plugin.state.errors import Misuse


def create(root: Path, name: str, copy: Sequence[str]) -> SessionWorktree:
    """Create a worktree from the user's working tree, including uncommitted work."""
    if not is_repository(root):
        raise Misuse(
            f"a worktree needs a git repository, and {root} is not one", fix="run `git init`, or drop --worktree"
        )
    commits.require_merging(root)
    head = commits.resolve(root, "HEAD")
    with commits.staged_working_tree(root) as (tree, _):
        base = commits.commit(root, tree, [head] if head else [], "The working tree, with its uncommitted work")
    unique = f"{name}-{records.new_id()[:6]}"
    folder = Path(paths.private_state_dir("worktrees")).resolve() / f"live-{unique}"
    checkout = Worktree(root, folder, f"tfx/live/{unique}")
    with checkout.creating(base, copy):
        return SessionWorktree(str(root), str(folder), checkout.branch, base, time.time())


def git_worktree(worktree: SessionWorktree) -> Worktree:
    return Worktree(Path(worktree.root), Path(worktree.path), worktree.branch)


def common_base(worktree: SessionWorktree) -> str:
    """The latest commit that the worktree shares with the user's tree. A merge that was undone does not count."""
    with Store() as store:
        return next(
            (merge.base for merge in reversed(worktree.merges) if not undone_by(store, merge.run)), worktree.base
        )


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
