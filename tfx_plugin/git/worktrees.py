"""A worker's own worktree and branch. Nothing here removes work that exists nowhere else."""

import contextlib
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tfx_plugin.git import commits
from tfx_plugin.git.command import TOOL_CACHES, as_text, git, is_repository, join_paths, split_paths
from tfx_plugin.state import files, locks, paths


@dataclass(frozen=True)
class Worktree:
    root: Path
    path: Path
    branch: str

    @cached_property
    def _git_dir(self) -> Path:
        common = as_text(git(self.root, "rev-parse", "--git-common-dir"))
        return self.root / common / "worktrees" / self.path.name

    @property
    def git_options(self) -> tuple[str, str]:
        # The worktree's .git file is not used, because a worker could point it at another repository.
        return f"--git-dir={self._git_dir}", "--work-tree=."

    @property
    def _unfinished(self) -> Path:
        return self.path.with_name(f"{self.path.name}.unfinished")

    @property
    def provided(self) -> list[str]:
        """The ignored files that it was given. They are never committed, even if a worker rewrites .gitignore."""
        listing = self._git_dir / "copied"
        return split_paths(listing.read_bytes()) if listing.exists() else []

    @property
    def is_ready(self) -> bool:
        """Whether the worktree is complete. In a half-made one, missing files would look like a worker's deletions."""
        return self.path.is_dir() and not self._unfinished.exists()

    @property
    def ready_since(self) -> float:
        return files.modified(str(self._git_dir / "copied"))

    @contextlib.contextmanager
    def creating(self, start: str, copy: Sequence[str], link: Callable[[], list[str]] = list) -> Iterator[None]:
        """Check `start` out, with the user's ignored files that `copy` matches and those that `link` adds.

        The worktree is ready once the block has run.
        """
        self._unfinished.touch()
        with self._repository_locked():
            self._delete_files()
            git(self.root, "update-ref", f"refs/heads/{self.branch}", start)
            git(self.root, "worktree", "add", "--quiet", "--no-checkout", str(self.path), self.branch)
        git(self.path, *self.git_options, "read-tree", "--reset", "-u", "--no-recurse-submodules", "HEAD")
        _clone_submodules(self.root, self.path)
        copied = (name for pattern in copy for source in self.root.glob(pattern) for name in self._copy(source))
        (self._git_dir / "copied").write_bytes(join_paths([*copied, *link()]))
        yield
        (self._git_dir / "copied").touch()
        self._unfinished.unlink()

    def tip(self) -> str | None:
        return commits.resolve(self.root, f"refs/heads/{self.branch}")

    def commit(self, message: str) -> str:
        """Commit for the worker, whose sandbox does not let it. This also concludes a merge."""
        tree = commits.stage_all(self.path, *self.git_options, leaving=self.provided)
        heads = (commits.resolve(self.path, name, *self.git_options) for name in ("HEAD", "MERGE_HEAD"))
        made = commits.commit(self.root, tree, list(filter(None, heads)), message)
        git(self.root, "update-ref", f"refs/heads/{self.branch}", made)
        (self._git_dir / "MERGE_HEAD").unlink(missing_ok=True)
        return made

    def uncommitted(self) -> list[str]:
        """After `commit`, what a branch cannot hold: changes in a submodule, or a nested repository."""
        if not self.is_ready:
            return []
        edited = git(
            self.path, *self.git_options, "diff", "-z", "--name-only", "--ignore-submodules=dirty", "HEAD", "--"
        )
        in_submodules = [
            f"{folder}/{name}"
            for folder in _submodules(self.path)
            if is_repository(self.path / folder)
            for name in _dirty(self.path / folder)
        ]
        return (
            split_paths(edited) + commits.untracked(self.path, *self.git_options, leaving=self.provided) + in_submodules
        )

    def ignored_since(self, moment: float) -> list[str]:
        """The files written since that time that are in no commit, except caches."""
        if not self.is_ready:
            return []
        caches = (f"--exclude={name}" for name in TOOL_CACHES)
        others = split_paths(git(self.path, *self.git_options, "ls-files", "-z", "--others", *caches))
        tagged = tuple(name.removesuffix("CACHEDIR.TAG") for name in others if name.endswith("/CACHEDIR.TAG"))
        # Not mtime, which a file keeps when it is moved or unpacked here.
        return [name for name in others if not name.startswith(tagged) and os.lstat(self.path / name).st_ctime > moment]

    def begin_merge(self, other: str) -> None:
        """Leave the conflicts with `other` in the files, for a person to resolve."""
        git(self.path, *self.git_options, *commits.IDENTITY, "merge", "--no-commit", "--no-ff", other, ok=(0, 1))

    def unresolved(self) -> list[str]:
        """The files of a merge that still have conflict markers."""
        if not (self._git_dir / "MERGE_HEAD").exists():
            return []
        marked = git(self.path, *self.git_options, "grep", "-lzE", "^(<{7} HEAD|>{7} [0-9a-f]{40,})$", ok=(0, 1))
        return split_paths(marked)

    def unlock(self) -> None:
        """Remove the lock that a git killed with its supervisor has left."""
        (self._git_dir / "index.lock").unlink(missing_ok=True)

    def remove(self) -> None:
        """Delete the worktree and its branch. The caller must check that all of its work is committed and merged."""
        with self._repository_locked():
            self._delete_files()
            git(self.root, "update-ref", "-d", f"refs/heads/{self.branch}")
        self._unfinished.unlink(missing_ok=True)

    def _delete_files(self) -> None:
        # Renamed first, or a removal that is cut short would look like a worker's deletions.
        renamed = self.path.with_name(f"{self.path.name}.removed")
        shutil.rmtree(renamed, ignore_errors=True)
        if self.path.exists():
            shutil.rmtree(self.path.rename(renamed), ignore_errors=True)
        shutil.rmtree(self._git_dir, ignore_errors=True)

    def _repository_locked(self) -> contextlib.AbstractContextManager[object]:
        # `git worktree add` reads the other worktrees' records, and dies on one that is half written.
        name = hashlib.sha256(os.fsencode(self._git_dir.parent.resolve())).hexdigest()[:16]
        return locks.hold(os.path.join(paths.private_state_dir("trees"), f"{name}.worktrees"))

    def _copy(self, source: Path) -> Iterator[Path]:
        """Copy the matching files that the worktree lacks, and yield their names."""
        name = source.relative_to(self.root)
        target, is_folder = self.path / name, source.is_dir() and not source.is_symlink()
        if ".git" in name.parts or not source.parent.resolve().is_relative_to(self.root):
            return
        if not os.path.lexists(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            if is_folder:
                shutil.copytree(source, target, symlinks=True)
            else:
                shutil.copy2(source, target, follow_symlinks=False)
            yield name
        elif is_folder and not target.is_symlink():
            for child in source.iterdir():
                yield from self._copy(child)


def _submodules(top: Path) -> list[str]:
    if not (top / ".gitmodules").is_file():
        return []
    listing = git(top, "config", "-z", "--file=.gitmodules", "--get-regexp", r"^submodule\..*\.path$", ok=(0, 1))
    folders = (entry.partition("\n")[2] for entry in split_paths(listing))
    return [folder for folder in folders if top.resolve() in (top / folder).resolve().parents]


def _clone_submodules(source: Path, target: Path) -> None:
    """Clone the submodules from the user's own checkout, so that nothing is fetched."""
    for folder in _submodules(target):
        if is_repository(source / folder) and (head := commits.resolve(source / folder, "HEAD")):
            git(target, "clone", "--quiet", "--shared", "--no-checkout", "--", str(source / folder), folder)
            git(target / folder, "checkout", "--quiet", "--detach", head)
            _clone_submodules(source / folder, target / folder)


def _dirty(top: Path) -> list[str]:
    return split_paths(git(top, "diff", "-z", "--name-only", "HEAD", "--")) + commits.untracked(top)
