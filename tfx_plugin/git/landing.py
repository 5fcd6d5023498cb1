"""The user's working tree as a line of commits that branches can start from and be merged into."""

import contextlib
import os
import stat
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.git import commits
from tfx_plugin.git.command import GitFailed, feed_git, git, join_paths
from tfx_plugin.git.commits import Merged


@dataclass(frozen=True)
class BaseRef:
    """Its tip is the working tree as a run last saw or left it, which makes it the base of each later merge."""

    root: Path
    run_id: str

    @property
    def _ref(self) -> str:
        return f"refs/triflux/{self.run_id}"

    def tip(self) -> str | None:
        return commits.resolve(self.root, self._ref)

    def catch_up(self) -> str:
        """Commit the working tree as it is now to this ref, including uncommitted and untracked files."""
        with commits.staged_working_tree(self.root) as (tree, _):
            return self._advance(tree)

    def has(self, commit: str) -> bool:
        """Whether that work has landed, or the user has merged it themselves."""
        ends = filter(None, [self.tip(), commits.resolve(self.root, "HEAD")])
        return any(commits.contains(self.root, end, commit) for end in ends)

    def land(self, work: str) -> Merged:
        """Bring `work` into the working files, and nowhere else. On a conflict or a full disk nothing changes."""
        with commits.staged_working_tree(self.root) as (tree, index):
            now = self._advance(tree)
            merged = commits.merge(self.root, now, work, "Land triflux's work")
            if merged.commit is None:
                return merged
            # Git would silently overwrite an ignored file.
            if in_the_way := self._ignored_files_in_the_way(now, merged.commit):
                return Merged(None, in_the_way)
            modified = commits.differing(self.root, now, merged.commit, "--diff-filter=M")
            modes = {name: os.lstat(self.root / name).st_mode for name in modified if os.path.lexists(self.root / name)}
            try:
                self._write_files(now, merged.commit, index)
            finally:
                for name, mode in modes.items():
                    _keep_permissions(self.root / name, mode)
        git(self.root, "update-ref", self._ref, merged.commit)
        return merged

    def reset(self, commit: str) -> None:
        """After a landing has been taken back, so that its work counts as unmerged again."""
        git(self.root, "update-ref", self._ref, commit)

    def forget(self) -> None:
        git(self.root, "update-ref", "-d", self._ref)

    def _advance(self, tree: str) -> str:
        parent = self.tip() or commits.resolve(self.root, "HEAD")
        now = commits.commit(self.root, tree, [parent] if parent else [], "The working tree, with its uncommitted work")
        git(self.root, "update-ref", self._ref, now)
        return now

    def _write_files(self, now: str, landed: str, index: Path) -> None:
        switch = ("-m", "-u", "--no-recurse-submodules", now, landed)
        # The dry run is outside the `try`: if git refuses because the user just edited a file, that edit must stay.
        git(self.root, "read-tree", "--dry-run", *switch, index=index)
        try:
            git(self.root, "read-tree", *switch, index=index)
        except GitFailed:
            self._restore_files(now, landed, index)
            raise

    def _restore_files(self, now: str, landed: str, index: Path) -> None:
        """Undo a failed write. Git leaves such a file truncated, which would look like the user's own edit."""
        for name in commits.differing(self.root, now, landed, "--diff-filter=A"):
            with contextlib.suppress(OSError):
                (self.root / name).unlink()
        others = commits.differing(self.root, now, landed, "--diff-filter=a")
        feed_git(self.root, join_paths(others), "checkout-index", "--force", "-z", "--stdin", index=index)

    def _ignored_files_in_the_way(self, now: str, landed: str) -> list[str]:
        deleted = {self.root / name for name in commits.differing(self.root, now, landed, "--diff-filter=D")}
        found = []
        for name in commits.differing(self.root, now, landed, "--diff-filter=A"):
            path = self.root / name
            above = [self.root / folder for folder in Path(name).parents]
            for there in [path, *above, *(path.rglob("*") if path.is_dir() else ())]:
                if there not in deleted and (there.is_symlink() or there.is_file()) and there != self.root:
                    found.append(str(there.relative_to(self.root)))
        return found


def _keep_permissions(path: Path, old: int) -> None:
    """Git recreates a file when it writes it, which would make a private file readable by everyone."""
    new = os.lstat(path).st_mode if os.path.lexists(path) else 0
    if stat.S_ISREG(old) and stat.S_ISREG(new):
        executable = (old & 0o111 or (old & 0o444) >> 2) if new & stat.S_IXUSR else 0
        path.chmod(old & 0o666 | executable)
