"""The patch between two snapshots, made by git in a scratch repository that gets only the changed files."""

import os
import stat
from typing import IO

from tfx_plugin.git.command import git, scratch_repository, stream_git
from tfx_plugin.git.tree import File, Tree, changed_files

_OPTIONS = (
    "--git-dir=.", "-c", "core.ignoreCase=false", "-c", "core.quotePath=false",
    "-c", f"core.attributesFile={os.devnull}",
)  # fmt: skip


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
