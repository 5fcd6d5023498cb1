"""A worker's worktree and the landing of its work, without a run, a model or a `tfx` process."""

import itertools
import os
import stat
from pathlib import Path

from tfx_plugin.git import commits
from tfx_plugin.git.command import list_ignored
from tfx_plugin.git.landing import BaseRef
from tfx_plugin.git.worktrees import Worktree, free_branch_name
from tfx_plugin.state import paths

_NUMBERS = itertools.count(1)


class Team:
    """Edit the files in `team.worker().path`, then call `team.land()`. Needs the `home` fixture."""

    def __init__(self, root):
        self.root, self.worktrees = root, []
        self.base_ref = BaseRef(root, f"team{next(_NUMBERS)}")
        self.base = self.base_ref.catch_up()

    def worker(self, start=None):
        name = f"{self.base_ref.run_id}-{len(self.worktrees)}"
        folder = Path(paths.private_state_dir("worktrees"), name)
        worktree = Worktree(self.root, folder, free_branch_name(self.root, name))
        with worktree.creating(start or self.base, [], ignored=list_ignored(self.root)):
            self.worktrees.append(worktree)
        return worktree

    def land(self):
        """Returns the conflicts. If there are none, the worktrees and branches are gone."""
        tips = [worktree.commit("Work") for worktree in self.worktrees]
        commit = self.base_ref.catch_up(tips)
        for tip in tips:
            merged = commits.merge(self.root, commit, tip, "Merge")
            if not (commit := merged.commit):
                return merged.conflicts
        if conflicts := self.base_ref.land(commit, [worktree.path for worktree in self.worktrees]).conflicts:
            return conflicts
        for worktree in self.worktrees:
            assert self.base_ref.has(worktree.tip()) and not worktree.uncommitted()
            worktree.remove()
        self.base_ref.forget()
        return []


def files_in(top):
    """A link's target, or a file's permissions and bytes, for everything outside .git."""
    found = {}
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = [name for name in subfolders if name != ".git"]
        for path in (Path(folder, name) for name in subfolders + names if name != ".git"):
            name = path.relative_to(top).as_posix()
            if path.is_symlink():
                found[name] = os.readlink(path)
            elif path.is_file():
                found[name] = (stat.S_IMODE(path.stat().st_mode), path.read_bytes())
    return found


def is_in_git(home, text, cwd=None):
    """Whether any object has this text, reachable or not. Trees count, so it may be a file's name."""
    from tfx_plugin.git.command import git

    return text.encode() in git(cwd or home.repo, "cat-file", "--batch-all-objects", "--batch")
