"""A worker's own worktree and branch. Nothing here removes work that exists nowhere else."""

import contextlib
import itertools
import math
import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tfx_plugin.git import commits
from tfx_plugin.git.checkout import copy_file, fingerprint, is_file, originals_of
from tfx_plugin.git.command import (
    TOOL_CACHES,
    as_text,
    feed_git,
    folders_above,
    git,
    is_repository,
    join_paths,
    list_ignored,
    split_paths,
)
from tfx_plugin.state import files, locks, paths

_ON_EVERY_CORE = ("-c", "checkout.workers=0", "-c", "checkout.thresholdForParallelism=2000")


def free_branch_name(root: Path, name: str) -> str:
    """Below tfx/, unless the user has a branch called tfx: git cannot have both."""
    folders = itertools.chain(["tfx"], (f"tfx-{number}" for number in itertools.count(2)))
    return next(f"{folder}/{name}" for folder in folders if not commits.resolve(root, f"refs/heads/{folder}"))


def worktrees_locked(root: Path) -> contextlib.AbstractContextManager[object]:
    """`git worktree add` reads the other worktrees' records, and dies on one that is half written."""
    name = paths.key_of(_records_folder(root).resolve())
    return locks.hold(os.path.join(paths.private_state_dir("trees"), f"{name}.worktrees"))


def _records_folder(root: Path) -> Path:
    return root / as_text(git(root, "rev-parse", "--git-common-dir")) / "worktrees"


@dataclass(frozen=True)
class Worktree:
    """It has copies of the user's untracked files, each of which stays out of git until it is changed here."""

    root: Path
    path: Path
    branch: str

    @cached_property
    def _git_dir(self) -> Path:
        return _records_folder(self.root) / self.path.name

    @property
    def git_options(self) -> tuple[str, str]:
        # The worktree's .git file is not used, because a worker could point it at another repository.
        return f"--git-dir={self._git_dir}", "--work-tree=."

    @property
    def _unfinished(self) -> Path:
        return self.path.with_name(f"{self.path.name}.unfinished")

    @property
    def originals(self) -> Path:
        """The folder with the user's untracked files as they were when the worktree was made."""
        return originals_of(self.path)

    @property
    def provided(self) -> list[str]:
        """What git ignored at the start. It is never committed, even if a worker rewrites .gitignore."""
        return self._read_list("copied")

    @property
    def _borrowed(self) -> list[str]:
        """The user's untracked files that are in no commit yet."""
        return self._read_list("borrowed")

    @property
    def is_ready(self) -> bool:
        """Whether the worktree is complete. In a half-made one, missing files would look like a worker's deletions."""
        return self.path.is_dir() and not self._unfinished.exists()

    @property
    def is_merging(self) -> bool:
        return (self._git_dir / "MERGE_HEAD").exists()

    @property
    def is_in_use(self) -> bool:
        """Whether the user has its branch checked out somewhere else."""
        return commits.checked_out_in(self.root, self.branch) not in (None, self.path.resolve())

    @property
    def ready_since(self) -> float:
        return files.modified(str(self._git_dir / "copied"))

    @contextlib.contextmanager
    def creating(
        self,
        start: str,
        copy: Sequence[str],
        link: Callable[[], list[str]] = list,
        ignored: Collection[str] = (),
        *,
        borrows: bool = True,
    ) -> Iterator[None]:
        """Check `start` out, with the user's ignored files that `copy` matches and those that `link` adds.

        `ignored` is what git ignored in the user's tree when the work began. The worktree is ready after the block.
        Without `borrows` it gets none of the user's uncommitted work.
        """
        self._unfinished.touch()
        with worktrees_locked(self.root):
            self._delete_files()
            git(self.root, "update-ref", f"refs/heads/{self.branch}", start)
            git(self.root, "worktree", "add", "--quiet", "--no-checkout", str(self.path), self.branch)
        self._git(*_ON_EVERY_CORE, "read-tree", "--reset", "-u", "--no-recurse-submodules", "HEAD")
        _clone_submodules(self.root, self.path)
        if borrows and is_repository(self.root):  # A fleet worker's is bare.
            self._widen_sparse_checkout(start)
            self._borrow_untracked(start, ignored)
            self._borrow_edits_in_submodules()
        copied = (name for pattern in copy for source in self.root.glob(pattern) for name in self._copy(source))
        provided = [*(name.as_posix() for name in copied), *link(), *ignored]
        self._write_list("copied", provided)
        yield
        self._write_list("copied", [*provided, *list_ignored(self.path, *self.git_options)])
        self._unfinished.unlink()

    def tip(self) -> str | None:
        return commits.resolve(self.root, f"refs/heads/{self.branch}")

    def commit(self, message: str) -> str:
        """Commit for the worker, whose sandbox does not let it. This also concludes a merge."""
        found = (commits.resolve(self.path, name, *self.git_options) for name in ("HEAD", "MERGE_HEAD"))
        heads, borrowed = list(filter(None, found)), self._borrowed
        committed = {name for head in heads for name in commits.entries(self.root, head)}
        changed = {*self._changed(borrowed), *(committed.intersection(borrowed))}
        unchanged = [name for name in borrowed if name not in changed]
        if changed:
            heads[0] = commits.with_originals(self.root, heads[0], self._commit_originals(changed))
        leaving = [*self.provided, *unchanged]
        # A worker with full access may have staged them.
        staged = set(split_paths(self._git("ls-files", "-z"))) - committed
        if private := staged.difference(commits.outside(staged, leaving)):
            self._feed_git(private, "update-index", "--force-remove")
        # By name, since the worker may have had git ignore them.
        commits.stage(self.path, (name for name in changed if is_file(self.path, name)), *self.git_options)
        made = commits.commit(
            self.root, commits.stage_all(self.path, *self.git_options, leaving=leaving), heads, message
        )
        git(self.root, "update-ref", f"refs/heads/{self.branch}", made)
        self._write_list("borrowed", unchanged)
        (self._git_dir / "MERGE_HEAD").unlink(missing_ok=True)
        return made

    def fast_forward(self, commit: str) -> None:
        self._make_room_for(commit)
        self._git("merge", "--quiet", "--ff-only", "--no-verify-signatures", commit)

    def uncommitted(self) -> list[str]:
        """After `commit`, what a branch cannot hold: changes in a submodule, or a nested repository."""
        if not self.is_ready:
            return []
        edited = git(
            self.path, *self.git_options, "diff", "-z", "--name-only", "--ignore-submodules=dirty", "HEAD", "--"
        )
        users_edits = self._read_list("submodule-edits")
        in_submodules = {*_dirty_in_submodules(self.path)}.difference(users_edits).union(self._changed(users_edits))
        borrowed = self._borrowed
        new = set(commits.untracked(self.path, *self.git_options, leaving=self.provided)).difference(borrowed)
        return sorted({*split_paths(edited), *new, *self._changed(borrowed), *in_submodules})

    def ignored_since(self, moment: float) -> list[str]:
        """The files written since that time that are in no commit, except caches."""
        if not self.is_ready:
            return []
        caches = (f"--exclude={name}" for name in TOOL_CACHES)
        others = split_paths(git(self.path, *self.git_options, "ls-files", "-z", "--others", *caches))
        others = sorted(set(others).difference(self._borrowed))
        tagged = tuple(name.removesuffix("CACHEDIR.TAG") for name in others if name.endswith("/CACHEDIR.TAG"))
        # Not mtime, which a file keeps when it is moved or unpacked here.
        return [name for name in others if not name.startswith(tagged) and os.lstat(self.path / name).st_ctime > moment]

    def filtered_since(self, moment: float) -> list[str]:
        """The files written since that time that hold something which a filter kept from both git and the user."""
        found = []
        for name in split_paths(self._git("ls-files", "-z")) if self.is_ready and moment < math.inf else ():
            if not _is_written_since(f"{self.path}/{name}", moment):
                continue
            is_new = is_file(self.path, name) and fingerprint(self.path, name) != fingerprint(self.root, name)
            if is_new and self._git("cat-file", "--filters", f":0:{name}") != (self.path / name).read_bytes():
                found.append(name)
        return found

    def begin_merge(self, other: str) -> None:
        """Leave the conflicts with `other` in the files, for a person to resolve."""
        self._make_room_for(other)
        merge = ("merge", "--no-commit", "--no-ff", "--no-verify-signatures", other)
        git(self.path, *self.git_options, *commits.IDENTITY, *merge, ok=(0, 1))

    def unresolved(self) -> list[str]:
        """The files of a merge that still have conflict markers."""
        if not self.is_merging:
            return []
        marked = git(self.path, *self.git_options, "grep", "-lzE", "^(<{7} HEAD|>{7} [0-9a-f]{40,})$", ok=(0, 1))
        return split_paths(marked)

    def unlock(self) -> None:
        """Remove the lock that a git killed with its supervisor has left."""
        (self._git_dir / "index.lock").unlink(missing_ok=True)

    def remove(self) -> None:
        """Delete the worktree and its branch. The caller must check that all of its work is committed and merged."""
        with worktrees_locked(self.root):
            self._delete_files()
            if not self.is_in_use:
                git(self.root, "update-ref", "-d", f"refs/heads/{self.branch}")
        self._unfinished.unlink(missing_ok=True)

    def close(self) -> None:
        """Delete the worktree, whose work must be committed, and keep its branch."""
        with worktrees_locked(self.root):
            self._delete_files()

    def _git(self, *args: str) -> bytes:
        return git(self.path, *self.git_options, *args)

    def _feed_git(self, names: Collection[str], *args: str) -> None:
        feed_git(self.path, join_paths(names), *self.git_options, *args, "-z", "--stdin")

    def _read_list(self, name: str) -> list[str]:
        listing = self._git_dir / name
        return split_paths(listing.read_bytes()) if listing.exists() else []

    def _write_list(self, name: str, names: Collection[str]) -> None:
        (draft := self._git_dir / f"{name}.new").write_bytes(join_paths(names))
        draft.replace(self._git_dir / name)

    def _widen_sparse_checkout(self, start: str) -> None:
        """It has the user's patterns, and also needs what they, or earlier workers, have written outside those."""
        skipped = {row[2:] for row in split_paths(self._git("ls-files", "-z", "-t")) if row[0] == "S"}
        if skipped and (head := commits.resolve(self.root, "HEAD")):
            changed = commits.changes(self.root, head, start)
            if wanted := [name for name in skipped if name in changed or os.path.lexists(self.root / name)]:
                self._feed_git(wanted, "update-index", "--no-skip-worktree")
                self._feed_git(wanted, "checkout-index", "--index")

    def _borrow_untracked(self, start: str, ignored: Collection[str]) -> None:
        originals = commits.originals_in(self.root, [start], since=commits.resolve(self.root, "HEAD"))
        changed_earlier, borrowed = commits.files_of(self.root, originals), []
        for name in commits.untracked(self.root, leaving=ignored):
            is_free = not os.path.lexists(self.path / name)
            is_blocked = any(is_file(self.path, folder) for folder in folders_above(name))
            if is_blocked or (is_free and name in changed_earlier) or not is_file(self.root, name):
                continue
            with contextlib.suppress(FileNotFoundError, PermissionError):
                copy_file(self.root / name, self.originals / name)
                if is_free:
                    copy_file(self.originals / name, self.path / name)
                    borrowed.append(name)
        self._write_list("borrowed", borrowed)

    def _borrow_edits_in_submodules(self) -> None:
        edits = []
        for name in _dirty_in_submodules(self.root):
            if any(is_file(self.path, folder) for folder in folders_above(name)):
                continue
            if is_file(self.path, name):
                (self.path / name).unlink()
            if is_file(self.root, name) and not (self.path / name).exists():
                copy_file(self.root / name, self.originals / name)
                copy_file(self.originals / name, self.path / name)
            if not (self.path / name).is_dir() or is_file(self.path, name):
                edits.append(name)
        self._write_list("submodule-edits", edits)

    def _changed(self, borrowed: Collection[str]) -> list[str]:
        return [name for name in borrowed if fingerprint(self.path, name) != fingerprint(self.originals, name)]

    def _commit_originals(self, names: Collection[str]) -> list[str]:
        # Git falls back on the index for .gitattributes, which that folder lacks.
        with commits.index_of(self.root, str(self.tip())) as index:
            commits.stage(self.originals, names, *self.git_options, index=index)
            staged = commits.entries(self.root, as_text(git(self.root, "write-tree", index=index)))
        written = {name: (self.originals / name).lstat().st_mtime for name in names}
        return commits.commit_originals(self.root, {name: staged[name] for name in sorted(names)}, written)

    def _make_room_for(self, commit: str) -> None:
        """Git will not merge over an untracked file, so give up the copies of those that `commit` has changed."""
        originals = commits.originals_in(self.root, [commit], since=self.tip())
        borrowed = set(self._borrowed)
        coming = borrowed & {*commits.entries(self.root, commit), *commits.files_of(self.root, originals)}
        coming.difference_update(self._changed(coming))
        self._write_list("borrowed", borrowed - coming)
        for name in coming:
            (self.path / name).unlink()

    def _delete_files(self) -> None:
        # Renamed first, or a removal that is cut short would look like a worker's deletions.
        renamed = self.path.with_name(f"{self.path.name}.removed")
        shutil.rmtree(renamed, ignore_errors=True)
        if self.path.exists():
            shutil.rmtree(self.path.rename(renamed), ignore_errors=True)
        shutil.rmtree(self._git_dir, ignore_errors=True)
        shutil.rmtree(self.originals, ignore_errors=True)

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


def _is_written_since(path: str, moment: float) -> bool:
    try:
        status = os.lstat(path)
    except OSError:
        return False
    return stat.S_ISREG(status.st_mode) and status.st_ctime > moment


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


def _dirty_in_submodules(top: Path) -> Iterator[str]:
    for folder in _submodules(top):
        if is_repository(inner := top / folder) and commits.resolve(inner, "HEAD"):
            edited = git(inner, "diff", "-z", "--name-only", "--no-renames", "--ignore-submodules=dirty", "HEAD", "--")
            for name in (*split_paths(edited), *commits.untracked(inner), *_dirty_in_submodules(inner)):
                yield f"{folder}/{name}"
