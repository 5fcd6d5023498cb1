"""Writing the difference between two commits into a working tree: all of it or none, and nothing else.

Git's own checkout will not do. It skips what is outside a sparse checkout, overwrites ignored files, resets
permissions, and drops whatever a clean filter or a line-ending rule hides from it.
"""

import contextlib
import hashlib
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from tfx_plugin.git import commits
from tfx_plugin.git.command import as_text, feed_git, folders_above, git, join_paths
from tfx_plugin.git.commits import ABSENT, SUBMODULE, Change
from tfx_plugin.state.errors import TfxError

MAX_FILTERED_BYTES = 50_000_000
"""Above this size, an edit is not fitted into a file that differs from what git has of it."""


def write_changes(root: Path, old: str, new: str, worktrees: Sequence[Path] = ()) -> list[str]:
    """`old` is the working tree as git sees it. Returns the files that stand in the way; then nothing is written."""
    changes = commits.changes(root, old, new)
    if submodules := [name for name, change in changes.items() if SUBMODULE in (change.old.mode, change.new.mode)]:
        return submodules
    # In the git folder, so that a file gets to its place by a rename, which a full disk or a kill cannot cut short.
    git_dir = as_text(git(root, "rev-parse", "--absolute-git-dir"))
    try:
        with tempfile.TemporaryDirectory(prefix="tfx-landing-", dir=git_dir) as folder:
            landing = _Landing(root, Path(folder), changes)
            return landing.prepare(old, new, worktrees) or landing.write(commits.entries(root, old).keys() - changes)
    except OSError as error:
        raise TfxError(f"the work could not be written: {error}", fix="correct that, then try again") from None


def originals_of(worktree: Path) -> Path:
    return worktree.with_name(f"{worktree.name}.originals")


def fingerprint(top: Path, name: str) -> tuple[bool, bool, bytes] | None:
    """Whether it is a link, whether it is executable, and its content. None unless it is a file or link in `top`."""
    if not is_file(top, name):
        return None
    path = top / name
    if path.is_symlink():
        return True, False, os.fsencode(os.readlink(path))
    with path.open("rb") as file:
        return False, bool(path.stat().st_mode & stat.S_IXUSR), hashlib.file_digest(file, "sha256").digest()


def is_file(top: Path, name: str) -> bool:
    """A link counts, but not what lies behind one."""
    if any(os.path.islink(top / folder) for folder in folders_above(name)):
        return False
    return os.path.islink(top / name) or os.path.isfile(top / name)


def copy_file(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(source, target, follow_symlinks=False)


class _Landing:
    def __init__(self, root: Path, scratch: Path, changes: Mapping[str, Change]) -> None:
        self._root, self._scratch, self._changes = root, scratch, changes
        self._old, self._new, self._saved = scratch / "old", scratch / "new", scratch / "saved"
        self._deleted = {name for name, change in changes.items() if change.new.mode == ABSENT}

    def prepare(self, old: str, new: str, worktrees: Sequence[Path]) -> list[str]:
        """Make each file as it is to be, and a copy of the one that it replaces."""
        self._check_out(old, [name for name, change in self._changes.items() if change.old.mode != ABSENT], self._old)
        self._check_out(new, self._changes.keys() - self._deleted, self._new)
        refused: list[str] = []
        for name, change in self._changes.items():
            if is_file(self._root, name):
                copy_file(self._root / name, self._saved / name)
            if name not in self._deleted:
                self._take_workers_bytes(name, worktrees)
                refused += self._in_the_way(name)
            if not self._fit(name, change):
                refused.append(name)
        return sorted(set(refused))

    def write(self, others: Collection[str]) -> list[str]:
        """Afterwards each file must read as it was made, and `others` must be untouched, or all is put back."""
        wanted = {name: fingerprint(self._new, name) for name in self._changes}
        if edited := [name for name in wanted if fingerprint(self._root, name) != fingerprint(self._saved, name)]:
            return edited
        before = {name: _stamp(f"{self._root}/{name}") for name in others}
        try:
            self._replace(self._new)
            # On a file system that ignores case, two names may be one file.
            wrong = [name for name in wanted if not self._reads_as(name, wanted)]
            wrong += [name for name in others if before[name] not in (None, _stamp(f"{self._root}/{name}"))]
        except BaseException:
            self._replace(self._saved, is_undoing=True)
            raise
        if wrong:
            self._replace(self._saved, is_undoing=True)
        return sorted(wrong)

    def _reads_as(self, name: str, wanted: Mapping[str, object]) -> bool:
        if name in self._deleted:
            return not is_file(self._root, name) or Path(name).name not in os.listdir((self._root / name).parent)
        return fingerprint(self._root, name) == wanted[name]

    def _replace(self, source: Path, *, is_undoing: bool = False) -> None:
        present = {name for name in self._changes if is_file(source, name)}
        for name in sorted(self._changes, key=lambda name: name in present):
            path = self._root / name
            with contextlib.suppress(*[OSError] * is_undoing):
                if name in present:
                    if path.is_dir() and not path.is_symlink():
                        for folder, _, _ in os.walk(path, topdown=False):
                            os.rmdir(folder)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    _move(source / name, path)
                elif is_file(self._root, name):
                    path.unlink()
                    with contextlib.suppress(OSError):
                        for folder in reversed([*folders_above(name)]):
                            (self._root / folder).rmdir()

    def _check_out(self, commit: str, names: Collection[str], folder: Path) -> None:
        if names:
            with commits.index_of(self._root, commit) as index:
                write = ("checkout-index", f"--prefix={folder.as_posix()}/", "--ignore-skip-worktree-bits")
                feed_git(self._root, join_paths(names), *write, "-z", "--stdin", index=index)

    def _take_workers_bytes(self, name: str, worktrees: Sequence[Path]) -> None:
        """What a worker wrote may have more in it than its commit has, such as carriage returns."""
        old, new = self._changes[name]
        for worktree in worktrees if _is_regular(self._new, name) else ():
            # An untracked file reached the worker unfiltered, so that is the text that it edited.
            began_with = originals_of(worktree)
            is_borrowed = _is_regular(began_with, name) and _is_regular(self._old, name)
            if not _is_regular(worktree, name) or not (
                is_borrowed or _content(worktree, name) != _content(self._new, name)
            ):
                continue
            if self._blob(worktree, name) == new.id:
                shutil.copyfile(worktree / name, self._new / name)
                if is_borrowed and self._blob(began_with, name) == old.id:
                    shutil.copyfile(began_with / name, self._old / name)
                return

    def _in_the_way(self, name: str) -> Iterator[str]:
        for folder in (above.removesuffix("/") for above in folders_above(name)):
            if os.path.islink(self._root / folder) or os.path.isfile(self._root / folder):
                yield from {folder} - self._deleted
                return
        if (self._root / name).is_dir() and not (self._root / name).is_symlink():
            files = (path for path in (self._root / name).rglob("*") if path.is_symlink() or not path.is_dir())
            yield from {path.relative_to(self._root).as_posix() for path in files} - self._deleted

    def _fit(self, name: str, change: Change) -> bool:
        """Give the new file what git does not know about the user's. False if something would be lost."""
        mine, staged = _content(self._saved, name), self._new / name
        if mine is None:
            # A sparse checkout lacks it already, so its deletion could not be seen.
            return name not in self._deleted
        if change.old.mode == ABSENT:
            # The same file is there if an earlier landing was cut short.
            if mine != _content(self._new, name):
                return False
        elif mine != _content(self._old, name):
            is_as_committed = _is_regular(self._saved, name) and self._blob(self._saved, name) == change.old.id
            if not all(_is_regular(folder, name) for folder in (self._old, self._saved, self._new)):
                return is_as_committed
            versions = [folder / name for folder in (self._old, self._new, self._saved)]
            if any(path.stat().st_size > MAX_FILTERED_BYTES for path in versions):
                return False
            base, edited, users = (path.read_bytes() for path in versions)
            fitted = _carry_over(base, edited, users, self._scratch)
            if fitted is None:
                return False
            staged.write_bytes(fitted)
            if is_as_committed and self._blob(self._new, name) != change.new.id:
                return False
        if _is_regular(self._saved, name) and _is_regular(self._new, name):
            mode = stat.S_IMODE((self._saved / name).stat().st_mode)
            if change.old.mode != change.new.mode:
                mode = mode | (mode & 0o444) >> 2 if change.new.mode == "100755" else mode & ~0o111
            staged.chmod(mode)
        return True

    def _blob(self, top: Path, name: str) -> str:
        with (top / name).open("rb") as file:
            return as_text(git(self._root, "hash-object", f"--path={name}", "--stdin", stdin=file))


def _move(source: Path, target: Path) -> None:
    try:
        os.replace(source, target)
    except OSError:
        # The git folder may be on another disk.
        with tempfile.TemporaryDirectory(prefix=".tfx-", dir=target.parent) as folder:
            copy_file(source, Path(folder, "file"))
            os.replace(Path(folder, "file"), target)


def _is_regular(top: Path, name: str) -> bool:
    return is_file(top, name) and not os.path.islink(top / name)


def _content(top: Path, name: str) -> tuple[bool, bytes] | None:
    found = fingerprint(top, name)
    return (found[0], found[2]) if found else None


def _stamp(path: str) -> tuple[int, int, int] | None:
    with contextlib.suppress(OSError):
        status = os.lstat(path)
        return None if stat.S_ISDIR(status.st_mode) else (status.st_mode, status.st_size, status.st_mtime_ns)
    return None


def _carry_over(base: bytes, edited: bytes, mine: bytes, scratch: Path) -> bytes | None:
    """`mine` with the edits from `base` to `edited`, in its own line endings. None if both changed the same line.

    Unlike git's merge, this accepts changes in lines that are next to each other.
    """
    if base == edited:
        return mine
    if b"\0" in base + edited + mine:
        return None
    hidden, ours, theirs = _hunks(base, mine, scratch)[::-1], _lines(mine), _lines(edited)
    result, done, shift = [], 0, 0
    for old, new in _line_by_line(_hunks(base, edited, scratch)):
        while hidden and hidden[-1][0].stop <= old.start:
            passed, became = hidden.pop()
            shift = became.stop - passed.stop
        if hidden and hidden[-1][0].start < old.stop:
            return None
        start = old.start + shift
        # The last line may have no ending to go by.
        model = next((line for line in ours[max(0, start - 1) : start + bool(old)][::-1] if line[-1:] == b"\n"), mine)
        ending = b"\r\n" if b"\r\n" in model else b"\n"
        result += [*ours[done:start], *(re.sub(rb"\r?\n", ending, line) for line in theirs[new.start : new.stop])]
        done = start + len(old)
    return b"".join([*result, *ours[done:]])


def _line_by_line(hunks: Sequence[tuple[range, range]]) -> Iterator[tuple[range, range]]:
    """So that a hidden line can stay between two lines that were both replaced."""
    for old, new in hunks:
        if len(old) == len(new):
            yield from ((range(a, a + 1), range(b, b + 1)) for a, b in zip(old, new, strict=True))
        else:
            yield old, new


def _lines(text: bytes) -> list[bytes]:
    return re.findall(rb"[^\n]*\n|[^\n]+", text)


def _hunks(old: bytes, new: bytes, scratch: Path) -> list[tuple[range, range]]:
    """The lines that differ in more than their endings."""
    for name, text in (("a", old), ("b", new)):
        (scratch / name).write_bytes(text.replace(b"\r\n", b"\n"))
    form = ("--unified=0", "--inter-hunk-context=0", "--text", "--no-color", "--no-ext-diff", "--no-textconv")
    patch = git(scratch, "diff", "--no-index", *form, "a", "b", ok=(0, 1))

    def span(first: bytes, count: bytes) -> range:
        start = int(first) - (count != b"0")
        return range(start, start + int(count or 1))

    headers = re.findall(rb"(?m)^@@ -(\d+),?(\d*) \+(\d+),?(\d*) @@", patch)
    return [(span(*header[:2]), span(*header[2:])) for header in headers]
