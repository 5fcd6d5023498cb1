"""A disposable copy of the work with some files replaced, in which the check can run."""

import contextlib
import os
import shutil
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from tfx_plugin.checks import dependencies
from tfx_plugin.git.checkout import copy_file
from tfx_plugin.git.command import as_text, git, is_repository
from tfx_plugin.state import paths
from tfx_plugin.steps.proof.work import Versions, Work

MAX_IGNORED_BYTES = 200_000_000
"""Ignored files are copied up to this total. Beyond it, build folders are left out and the rest is linked."""
_OWN_GIT_FILES = ("HEAD", "index", "sharedindex.*", "reftable/*")


@contextlib.contextmanager
def copy_of(work: Work, copy: Path, versions: Versions, *, without: Collection[str] = ()) -> Iterator[Path]:
    """`without` names ignored files to leave out."""
    shutil.rmtree(copy, ignore_errors=True)
    try:
        copy.mkdir(mode=0o700, parents=True)
        linked, left_out = _sort_ignored(work)
        _copy_tree(work.folder, copy, linked, {*left_out, *versions, *without})
        for name, file in versions.items():
            if file:
                _write(copy, name, file.mode, file.content)
        if is_repository(work.folder):
            _link_repository(work, copy / ".git")
        dependencies.link(work.folder, copy)
        yield copy
    finally:
        shutil.rmtree(copy, ignore_errors=True)


def _link_repository(work: Work, dot_git: Path) -> None:
    git_dir = Path(as_text(git(work.folder, *work.git_options, "rev-parse", "--absolute-git-dir")))
    names_its_tree = git(work.folder, *work.git_options, "config", "--get", "core.worktree", ok=(0, 1))
    if not names_its_tree or (git_dir / "commondir").exists():
        dot_git.write_bytes(os.fsencode(f"gitdir: {git_dir}\n"))
        return
    # A submodule's settings would send git to the real tree. Git passes over that setting in a linked worktree.
    dot_git.mkdir()
    (dot_git / "commondir").write_bytes(os.fsencode(f"{git_dir}\n"))
    for pattern in _OWN_GIT_FILES:
        for file in git_dir.glob(pattern):
            copy_file(file, dot_git / file.relative_to(git_dir))


def _sort_ignored(work: Work) -> tuple[set[str], set[str]]:
    """The ignored paths to link to, and those to leave out."""
    linked, left_out = set(), set()
    sizes = {name: _size(work.folder / name) for name, kind in work.ignored.items() if kind in ("build", "other")}
    room = MAX_IGNORED_BYTES
    for name, kind in sorted(work.ignored.items(), key=lambda item: sizes.get(item[0], 0)):
        room -= sizes.get(name, 0)
        if kind in ("dependency", "cache") or (room < 0 and kind == "build"):
            left_out.add(name.rstrip("/"))
        elif room < 0:
            linked.add(name.rstrip("/"))
    return linked, left_out


def _size(path: Path) -> int:
    total = 0
    with contextlib.suppress(OSError):
        for file in path.rglob("*") if path.is_dir() and not path.is_symlink() else [path]:
            if (total := total + file.lstat().st_size) > MAX_IGNORED_BYTES:
                break
    return total


def _copy_tree(source: Path, target: Path, linked: Collection[str], left_out: Collection[str]) -> None:
    pending, state = [""], os.path.realpath(paths.state_dir())
    while pending:
        folder = pending.pop()
        for entry in os.scandir(source / folder):
            name = folder + entry.name
            if entry.name == ".git" or name in left_out or entry.path == state:
                continue
            with contextlib.suppress(FileNotFoundError, PermissionError):
                if name in linked:
                    (target / name).symlink_to(entry.path)
                elif entry.is_symlink():
                    (target / name).symlink_to(os.readlink(entry.path).replace(f"{source}/", f"{target}/", 1))
                elif entry.is_dir() and os.access(entry.path, os.R_OK | os.X_OK):
                    (target / name).mkdir()
                    pending.append(f"{name}/")
                elif entry.is_file():
                    shutil.copy2(entry.path, target / name)


def _write(copy: Path, name: str, mode: int, content: bytes) -> None:
    path = copy / name
    # The work may have put a link where a folder was, and nothing may be written through it.
    for folder in reversed(Path(name).parents):
        if (copy / folder).is_symlink() or (copy / folder).is_file():
            (copy / folder).unlink()
        (copy / folder).mkdir(exist_ok=True)
    if stat.S_ISLNK(mode):
        path.symlink_to(os.fsdecode(content))
    else:
        path.write_bytes(content)
        path.chmod(stat.S_IMODE(mode))
