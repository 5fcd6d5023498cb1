"""A session's own worktree. It goes only when all that it holds has landed."""

import time
from collections.abc import Sequence
from pathlib import Path

from tfx_plugin.git import commits
from tfx_plugin.git.command import is_repository
from tfx_plugin.git.worktrees import Worktree
from tfx_plugin.live import records
from tfx_plugin.live.records import Desk
from tfx_plugin.runs.store import Store
from tfx_plugin.runs.undo import undone_by
from tfx_plugin.state import paths
from tfx_plugin.state.errors import Misuse


def make(root: Path, name: str, copy: Sequence[str]) -> Desk:
    """From the user's tree as it is, uncommitted work included."""
    if not is_repository(root):
        raise Misuse(f"a worktree needs a git repository, and {root} is none", fix="run `git init`, or drop --worktree")
    commits.require_merging(root)
    head = commits.resolve(root, "HEAD")
    with commits.staged_working_tree(root) as (tree, _):
        base = commits.commit(root, tree, [head] if head else [], "The working tree, with its uncommitted work")
    unique = f"{name}-{records.new_id()[:6]}"
    folder = Path(paths.private_state_dir("worktrees")).resolve() / f"live-{unique}"
    worktree = Worktree(root, folder, f"tfx/live/{unique}")
    with worktree.creating(base, copy):
        return Desk(str(root), str(folder), worktree.branch, base, time.time())


def worktree_of(desk: Desk) -> Worktree:
    return Worktree(Path(desk.root), Path(desk.path), desk.branch)


def common_base(desk: Desk) -> str:
    """The last commit that both it and the user's tree build on. A merge that was undone does not count."""
    with Store() as store:
        return next((merge.base for merge in reversed(desk.merges) if not undone_by(store, merge.run)), desk.base)


def unmerged(desk: Desk) -> list[str]:
    """The files whose changes are only there."""
    worktree, base = worktree_of(desk), common_base(desk)
    # The session may have left its branch.
    tips = {worktree.tip(), commits.resolve(worktree.path, "HEAD") if worktree.is_ready else None}
    ahead = [tip for tip in tips if tip and not commits.contains(worktree.root, base, tip)]
    committed = (name for tip in ahead for name in commits.differing(worktree.root, base, tip) or [f"commit {tip[:8]}"])
    return sorted({*committed, *worktree.uncommitted()})


def only_there(desk: Desk) -> list[str]:
    """What removing it would lose, files that git ignores included."""
    return sorted({*unmerged(desk), *worktree_of(desk).ignored_since(desk.made)})
