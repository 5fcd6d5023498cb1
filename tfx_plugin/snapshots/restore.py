"""Writing out what a snapshot holds: into the working tree, into a copy, or as a patch."""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

from tfx_plugin.git.command import git, scratch_repository, stream_git
from tfx_plugin.snapshots.tree import File, Tree, changed_files, folders_above
from tfx_plugin.state.errors import TfxError

MAX_NAMED = 20

_OPTIONS = (
    "--git-dir=.", "-c", "core.ignoreCase=false", "-c", "core.quotePath=false",
    "-c", f"core.attributesFile={os.devnull}",
)  # fmt: skip


def revert(root: Path, before: Tree, after: Tree, now: Tree) -> list[str]:
    paths = [path for path in changed_files(before, after) if now.hides(path) or now.file(path) != before.file(path)]
    writes = {path: file for path in paths if (file := before.file(path))}
    removals = set(paths) - writes.keys()

    edited = {path for path in paths if now.hides(path) or now.file(path) != after.file(path)}
    if conflicts := edited | (_blocking_paths(now, set(writes)) - removals):
        raise TfxError(
            f"nothing was undone, because it would overwrite later work: {_format_paths(conflicts)}",
            fix="put these back as the run left them or move them aside, then undo again",
        )
    if locked := {path for path in paths if not _can_replace(root / path)}:
        raise TfxError(
            f"nothing was undone, because these are in a read-only folder: {_format_paths(locked)}",
            fix="make their folders writable, then undo again",
        )
    for file in writes.values():
        before.store.get(file.digest)  # Raises if it is damaged, before anything is changed.

    for path in removals:
        (root / path).unlink(missing_ok=True)
    _remove_new_folders(root, before, after, now, writes)
    made = _make_lost_folders(root, before, after, now, writes)
    for path, file in writes.items():
        _replace(root / path, file, before.store.get(file.digest))
    for folder in reversed(made):
        (root / folder).chmod(stat.S_IMODE(before.folders[folder].mode))
    return paths


def export(root: Path, tree: Tree, copy: Path) -> None:
    copy.mkdir(mode=0o700, parents=True, exist_ok=True)
    copy = copy.resolve()
    for folder in tree.folders:
        (copy / folder).mkdir(parents=True, exist_ok=True)
    links = []
    for path, file in tree.files():
        content = tree.store.get(file.digest)
        if file.is_link:
            links.append(copy / path)
            if (target := Path(os.fsdecode(content))).is_relative_to(root):
                content = os.fsencode(copy / target.relative_to(root))
        _create(copy / path, file, content)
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
    """Make the folders that `writes` need and the empty ones that the run removed, private at first."""
    needed = {folder for path in writes for folder in folders_above(path)}
    lost = {folder for folder in before.folders.keys() - after.folders.keys() if not after.hides(folder)}
    present = set(now.folders)
    made = []
    for folder in sorted((needed | lost) - present):
        if present.issuperset(folders_above(folder)):
            with suppress(FileExistsError):
                (root / folder).mkdir(mode=0o700)
                present.add(folder)
                made.append(folder)
    return made


def _replace(path: Path, file: File, content: bytes) -> None:
    with tempfile.TemporaryDirectory(prefix=".tfx-", dir=path.parent) as private:
        _create(Path(private, "file"), file, content)
        os.replace(Path(private, "file"), path)


def _create(path: Path, file: File, content: bytes) -> None:
    if file.is_link:
        path.symlink_to(os.fsdecode(content))
    else:
        with path.open("xb") as out:
            path.chmod(stat.S_IMODE(file.mode))
            out.write(content)


def _format_paths(paths: set[str]) -> str:
    names = [path if path.isprintable() else repr(path) for path in sorted(paths)[:MAX_NAMED]]
    return ", ".join(names) + (f" and {len(paths) - MAX_NAMED:,} more" if len(paths) > MAX_NAMED else "")


def write_patch(before: Tree, after: Tree, out: IO[bytes]) -> None:
    if not (paths := changed_files(before, after)):
        return
    with scratch_repository() as repository, open(repository / "import", "w+b") as commits:
        _write_commit(commits, b"refs/heads/before", before, paths)
        _write_commit(commits, b"refs/heads/after", after, paths)
        commits.seek(0)
        git(repository, *_OPTIONS, "fast-import", "--quiet", stdin=commits)
        stream_git(repository, *_OPTIONS, "diff-tree", "--patch", "--find-renames", "before", "after", out=out)


def _write_commit(stream: IO[bytes], ref: bytes, tree: Tree, paths: list[str]) -> None:
    stream.write(b"commit %s\ncommitter tfx <> 0 +0000\ndata 0\n" % ref)
    for path in paths:
        if file := tree.file(path):
            content = tree.store.get(file.digest)
            quoted = b"".join(b"\\%03o" % byte for byte in os.fsencode(path))
            stream.write(b'M %o inline "%s"\ndata %d\n' % (_git_mode(file), quoted, len(content)))
            stream.writelines((content, b"\n"))


def _git_mode(file: File) -> int:
    if file.is_link:
        return stat.S_IFLNK
    return stat.S_IFREG | (0o755 if file.mode & stat.S_IXUSR else 0o644)
