"""Writing out what a snapshot holds: into the working tree, into a copy, or as a patch."""

import os
import shutil
import stat
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from tfx_plugin.git.command import folders_above, git, scratch_repository, stream_git
from tfx_plugin.snapshots.tree import (
    HALF_WRITTEN,
    MAX_FILE_BYTES,
    ContentStore,
    File,
    Tree,
    changed_files,
)
from tfx_plugin.state import system
from tfx_plugin.state.errors import TfxError

MAX_NAMED = 20
_SQLITE_SUFFIXES = ("", "-wal", "-shm", "-journal")

_OPTIONS = (
    "--git-dir=.", "-c", "core.ignoreCase=false", "-c", "core.quotePath=false",
    "-c", "core.bigFileThreshold=20m", "-c", f"core.attributesFile={os.devnull}",
)  # fmt: skip


class Reverted(NamedTuple):
    paths: list[str]
    edited: list[str]
    """Left as they are, since others have written them too."""
    uncopied: list[str]
    """Left as they are, for want of a copy."""


def revert(root: Path, before: Tree, after: Tree, now: Tree, shared: Collection[str] = ()) -> Reverted:
    """Each step can be repeated, so a revert that was cut short is finished by the next."""
    public = (before, after)
    before, after, now = before.whole(), after.whole(), now.whole()
    changed = changed_files(before, after)
    paths = {path for path in changed if now.hides(path) or now.file(path) != before.file(path)}
    edited = {path for path in paths if now.hides(path) or now.file(path) not in (after.file(path), None)}

    # A server goes on writing its log and database, which must not stand in the way of undoing the code.
    ignored = {path for path in paths if not any(tree.file(path) for tree in public)}
    left = (ignored & edited) | {path for path in shared if path in paths and now.file(path)}
    left |= {path for path in ignored if _is_part_of_used_database(path, before, after, now)}
    uncopied = without_copy(paths - left, before, now)
    _write(root, before, after, now, paths - left - uncopied, edited - left - uncopied, changed)
    return Reverted(sorted(paths - left - uncopied), sorted(left), sorted(uncopied))


def without_copy(paths: Collection[str], before: Tree, now: Tree) -> set[str]:
    """The paths that cannot be put back. An uncopied file can, if it was only moved or has been set aside."""
    uncopied = {path: file.digest for path in paths if (file := now.file(path)) and not file.is_copied}
    moved = set(uncopied.values())
    lost = {
        path
        for path in paths
        if (file := before.file(path))
        and not (file.is_copied or file.digest in moved or os.path.exists(before.store.path(file.digest)))
    }
    if any(now.file(path) is None for path in lost):
        # A new large file may be all that is left of the lost one: renamed and edited, or compressed.
        wanted = {file.digest for path in paths if (file := before.file(path))}
        lost |= {path for path, digest in uncopied.items() if not before.file(path) and digest not in wanted}
    return lost


def _is_part_of_used_database(path: str, before: Tree, after: Tree, now: Tree) -> bool:
    """SQLite's files only make sense together."""
    stem = next((path.removesuffix(suffix) for suffix in _SQLITE_SUFFIXES[1:] if path.endswith(suffix)), path)
    parts = [stem + suffix for suffix in _SQLITE_SUFFIXES]
    return any(now.file(part) not in (before.file(part), after.file(part), None) for part in parts)


def _write(
    root: Path, before: Tree, after: Tree, now: Tree, paths: set[str], edited: set[str], changed: list[str]
) -> None:
    store = before.store
    writes = {path: file for path in sorted(paths) if (file := before.file(path))}
    removals = paths - writes.keys()
    if conflicts := edited | (_blocking_paths(now, set(writes)) - removals):
        raise TfxError(
            f"nothing was undone, because it would overwrite later work: {_format_paths(conflicts)}",
            fix="put these back as the run left them or move them aside, then try again",
        )
    if locked := {path for path in paths if not _can_replace(root / path)}:
        raise TfxError(
            f"nothing was undone, because these are in a read-only folder: {_format_paths(locked)}",
            fix="make their folders writable, then try again",
        )
    for digest in {file.digest for file in writes.values() if file.is_copied}:
        for _ in store.pieces(digest):  # Raises if it is damaged, before anything is changed.
            pass

    for folder in {path[: path.rfind("/") + 1] for path in changed} & now.folders.keys():
        with suppress(OSError):
            (root / folder / HALF_WRITTEN).unlink()
    for path in paths:
        if (file := now.file(path)) and not file.is_copied:
            _move(root / path, Path(store.path(file.digest)), keep=False)
        elif file and path in removals:
            (root / path).unlink(missing_ok=True)
    _remove_new_folders(root, before, after, now, writes)
    made = _make_lost_folders(root, before, after, now, writes)
    uses = Counter(file.digest for file in writes.values())
    for path, file in writes.items():
        uses[file.digest] -= 1
        if file.is_copied:
            _replace(root / path, file, store)
        else:
            _move(Path(store.path(file.digest)), root / path, keep=uses[file.digest] > 0)
            (root / path).chmod(stat.S_IMODE(file.mode))
    for folder in reversed(made):
        (root / folder).chmod(stat.S_IMODE(before.folders[folder].mode))


def _move(source: Path, target: Path, *, keep: bool) -> None:
    """A file that has no copy is never deleted: it moves into the store, and out again."""
    half = target.with_name(HALF_WRITTEN)
    half.unlink(missing_ok=True)
    try:
        os.link(source, half)
    except OSError:
        shutil.copy2(source, half)
    os.replace(half, target)
    half.unlink(missing_ok=True)  # Renaming a file onto another name of its own does nothing.
    if not keep:
        source.unlink()


def stored_files(tree: Tree) -> Iterator[tuple[str, int, Iterable[bytes]]]:
    return ((path, file.mode, tree.store.pieces(file.digest)) for path, file in tree.files())


def present_files(root: Path, paths: Iterable[str]) -> Iterator[tuple[str, int, Iterable[bytes]]]:
    """Those that a snapshot would hold, straight from the working tree."""
    for path in paths:
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            status = (root / path).lstat()
            if stat.S_ISLNK(status.st_mode):
                yield path, stat.S_IFLNK, [os.fsencode(os.readlink(root / path))]
            elif stat.S_ISREG(status.st_mode) and status.st_size <= MAX_FILE_BYTES:
                with open(os.open(root / path, system.OPEN_PLAIN_FILE), "rb") as file:
                    yield path, status.st_mode, iter(partial(file.read, 2**20), b"")


def export(root: Path, folders: Iterable[str], files: Iterable[tuple[str, int, Iterable[bytes]]], copy: Path) -> None:
    copy.mkdir(mode=0o700, parents=True, exist_ok=True)
    copy = copy.resolve()
    for folder in folders:
        (copy / folder).mkdir(parents=True, exist_ok=True)
    links = []
    for path, mode, pieces in files:
        if stat.S_ISLNK(mode):
            links.append(copy / path)
            pieces = [b"".join(pieces)]
            if (target := Path(os.fsdecode(pieces[0]))).is_relative_to(root):
                pieces = [os.fsencode(copy / target.relative_to(root))]
        _create(copy / path, mode, pieces)
    # A link that leaves the copy becomes a file naming its target, as git writes it where links cannot be.
    for link in links:
        if not Path(os.path.realpath(link)).is_relative_to(copy):
            content = os.fsencode(os.readlink(link))
            link.unlink()
            link.write_bytes(content)


def _blocking_paths(now: Tree, writes: set[str]) -> set[str]:
    """The paths that block `writes`: the contents of a folder where a file must go, and files where a folder must."""
    needed = {folder[:-1] for path in writes for folder in folders_above(path)}
    found = {path for path in needed if now.file(path) or path in now.unseen}
    replaced = {f"{path}/" for path in writes}
    for folder in now.folders:
        if not replaced.isdisjoint((folder, *folders_above(folder))):
            found.update(folder + name for name in now.files_in(folder))
    return found | {path for path in now.unseen if not replaced.isdisjoint((path, *folders_above(path)))}


def _can_replace(path: Path) -> bool:
    return os.access(next(folder for folder in path.parents if os.path.isdir(folder)), os.W_OK)


def _remove_new_folders(root: Path, before: Tree, after: Tree, now: Tree, writes: dict[str, File]) -> None:
    """Remove the empty folders that the run made, or that stand where a file is to go."""
    for folder in sorted(now.folders.keys() - before.folders.keys(), reverse=True):
        is_new = folder in after.folders and not before.hides(folder)
        if is_new or any(path[:-1] in writes for path in (folder, *folders_above(folder))):
            with suppress(OSError):
                (root / folder).rmdir()


def _make_lost_folders(root: Path, before: Tree, after: Tree, now: Tree, writes: dict[str, File]) -> list[str]:
    """Make the folders that `writes` need and the empty ones that the run removed, writable at first."""
    needed = {folder for path in writes for folder in folders_above(path)}
    lost = {folder for folder in before.folders.keys() - after.folders.keys() if not after.hides(folder)}
    present = set(now.folders)
    made = []
    for folder in sorted((needed | lost) - present):
        if present.issuperset(folders_above(folder)):
            with suppress(FileExistsError):
                (root / folder).mkdir(mode=0o700)
                (root / folder).chmod(stat.S_IMODE(before.folders[folder].mode) | 0o700)
                present.add(folder)
                made.append(folder)
    return made


def _replace(path: Path, file: File, store: ContentStore) -> None:
    half = path.with_name(HALF_WRITTEN)
    try:
        _create(half, file.mode, store.pieces(file.digest))
        os.replace(half, path)
    finally:
        half.unlink(missing_ok=True)


def _create(path: Path, mode: int, pieces: Iterable[bytes]) -> None:
    if stat.S_ISLNK(mode):
        path.symlink_to(os.fsdecode(b"".join(pieces)))
    else:
        with open(path, "xb", opener=partial(os.open, mode=0o600)) as out:
            path.chmod(stat.S_IMODE(mode))
            out.writelines(pieces)


def _format_paths(paths: set[str]) -> str:
    names = [path if path.isprintable() else repr(path) for path in sorted(paths)[:MAX_NAMED]]
    return ", ".join(names) + (f" and {len(paths) - MAX_NAMED:,} more" if len(paths) > MAX_NAMED else "")


def write_patch(before: Tree, after: Tree, out: IO[bytes], *, binary: bool = False) -> None:
    if not (paths := changed_files(before, after)):
        return
    with scratch_repository() as repository, open(repository / "import", "w+b") as commits:
        _write_commit(commits, b"refs/heads/before", before, paths)
        _write_commit(commits, b"refs/heads/after", after, paths)
        commits.seek(0)
        git(repository, *_OPTIONS, "fast-import", "--quiet", stdin=commits)
        form = "--binary" if binary else "--patch"
        stream_git(repository, *_OPTIONS, "diff-tree", form, "--find-renames", "before", "after", out=out)


def _write_commit(stream: IO[bytes], ref: bytes, tree: Tree, paths: list[str]) -> None:
    stream.write(b"commit %s\ncommitter tfx <> 0 +0000\ndata 0\n" % ref)
    for path in paths:
        if file := tree.file(path):
            quoted = b"".join(b"\\%03o" % byte for byte in os.fsencode(path))
            stream.write(b'M %o inline "%s"\ndata %d\n' % (_git_mode(file), quoted, tree.store.size(file.digest)))
            stream.writelines(tree.store.pieces(file.digest))
            stream.write(b"\n")


def _git_mode(file: File) -> int:
    if file.is_link:
        return stat.S_IFLNK
    return stat.S_IFREG | (0o755 if file.mode & stat.S_IXUSR else 0o644)
