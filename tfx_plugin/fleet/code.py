"""The code that travels with a job. It includes untracked files, so its objects stay out of the user's repository."""

import os
import tempfile
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.git import commits
from tfx_plugin.git.command import as_text, feed_git, git, join_paths


@dataclass(frozen=True)
class PrivateObjects:
    """A folder of git objects for one job. Git reads the repository's own through it, and writes only to it."""

    root: Path
    path: Path

    def create(self) -> None:
        shared = self.root / as_text(git(self.root, "rev-parse", "--git-path", "objects"))
        for folder in ("info", "pack"):
            (self.path / folder).mkdir(parents=True, exist_ok=True)
        (self.path / "info/alternates").write_bytes(os.fsencode(shared) + b"\n")

    def commit_with_untracked(self, top: Path, base: str, leaving: Collection[str]) -> str:
        """`base` has the tracked files of the working tree at `top`."""
        with commits.index_of(top, base) as index:
            commits.stage(top, commits.untracked(top, index=index, leaving=leaving), index=index, objects=self.path)
            tree = as_text(git(top, "write-tree", index=index, objects=self.path))
        # A remote refuses history that is cut off.
        parents = [] if as_text(git(top, "rev-parse", "--is-shallow-repository")) == "true" else [f"-p{base}"]
        message = "The working tree, with its untracked files"
        return as_text(git(top, *commits.IDENTITY, "commit-tree", tree, *parents, "-m", message, objects=self.path))

    def bring_home(self, base: str, sent: str, work: str, names: Collection[str]) -> str:
        """What `work` did to these files of `sent`, as a commit on `base` in the user's repository."""
        root, tracked = self.root, commits.entries(self.root, base)
        changes = {
            name: change for name, change in commits.changes(root, sent, work, self.path).items() if name in names
        }
        originals = {
            name: old for name, (old, _) in changes.items() if old.mode != commits.ABSENT and name not in tracked
        }
        edits = {name: change.new for name, change in changes.items()}
        entries = [*originals.values(), *edits.values()]
        self._copy_out({entry.id for entry in entries if entry.mode not in (commits.ABSENT, commits.SUBMODULE)})
        before = commits.commit_originals(root, originals, dict.fromkeys(originals, time.time()))
        base = commits.with_originals(root, base, before)
        return commits.commit(root, commits.edited_tree(root, base, edits), [base], "The work of the fleet")

    def check_out(self, commit: str, names: Collection[str], folder: Path) -> None:
        with commits.index_of(self.root, commit, self.path) as index:
            write = ("checkout-index", "--force", f"--prefix={folder.as_posix()}/", "-z", "--stdin")
            feed_git(self.root, join_paths(names), *write, index=index, objects=self.path)

    def _copy_out(self, blobs: Collection[str]) -> None:
        if not blobs:
            return
        with tempfile.TemporaryDirectory(dir=self.path) as folder:
            ids = "".join(f"{blob}\n" for blob in blobs).encode()
            feed_git(self.root, ids, "pack-objects", "--quiet", f"{folder}/work", objects=self.path)
            for path in Path(folder).glob("*.pack"):
                with path.open("rb") as pack:
                    git(self.root, "unpack-objects", "-q", stdin=pack)
