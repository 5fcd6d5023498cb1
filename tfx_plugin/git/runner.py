"""Starting git, and the read-only calls that hooks make. Other code uses `command`, which builds on this.

Since hooks import this module, it must run on Python 3.9, and it imports `subprocess` only when it must.
"""

from __future__ import annotations

import io
import os

from tfx_plugin.state import paths, system
from tfx_plugin.state.errors import TfxError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from pathlib import Path
    from subprocess import Popen
    from typing import IO

# Git sets these for its hooks, and they would point any git that we start at that hook's repository.
REPOSITORY_VARIABLES = frozenset({
    "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_COMMON_DIR", "GIT_CONFIG", "GIT_DIR", "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_INTERNAL_SUPER_PREFIX", "GIT_NAMESPACE",
    "GIT_NO_REPLACE_OBJECTS", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX", "GIT_QUARANTINE_PATH",
    "GIT_REPLACE_REF_BASE", "GIT_SHALLOW_FILE", "GIT_WORK_TREE",
})  # fmt: skip
_NO_SIDE_EFFECTS = ("--no-optional-locks", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")


class GitFailed(TfxError):
    """Git ran and refused."""


def start_git(
    folder: Path | str,
    args: Sequence[str],
    *,
    stdin: IO[bytes] | int,
    stderr: IO[bytes] | int,
    index: Path | None = None,
    objects: Path | None = None,
    hooks: bool = False,
) -> Popen[bytes]:
    import subprocess

    argv, env = _command(os.fspath(folder), args, hooks=hooks)
    places = {"GIT_INDEX_FILE": index, "GIT_OBJECT_DIRECTORY": objects}
    return subprocess.Popen(
        argv,
        env=env | {name: str(place) for name, place in places.items() if place},
        stdin=stdin,
        stdout=stderr if hooks else subprocess.PIPE,  # A hook may give its reason on either.
        stderr=stderr,
    )


def _command(folder: str, args: Sequence[str], *, hooks: bool = False) -> tuple[list[str], dict[str, str]]:
    """Git starts ssh, git-lfs and filters by name, so on its PATH the folders that workers write come last."""
    safe, writable = paths.split_search_path(folder)
    if not (program := paths.find_program("git", safe)):
        raise TfxError("git is not on PATH", fix="install git, then try again")
    env = {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}
    env["PATH"] = os.pathsep.join([*safe, *writable])
    return [program, "-C", folder, *(() if hooks else _NO_SIDE_EFFECTS), *args], env


def git_failure(folder: Path | str, errors: bytes) -> GitFailed:
    message = f"git failed in {folder}: {errors.decode(errors='replace').strip()}"
    return GitFailed(message, fix="fix the error that git reports, then try again")


def read_git(folder: str, *args: str, stdin: bytes = b"") -> bytes:
    """Run a local, read-only git command. This is for hooks: it uses pipes, since `tempfile` is slow to import."""
    from subprocess import PIPE

    with start_git(folder, args, stdin=PIPE, stderr=PIPE) as process:
        output, errors = process.communicate(stdin)
    if process.returncode:
        raise git_failure(folder, errors)
    return output


def try_read_git(folder: str, *args: str, stdin: bytes = b"") -> bytes | None:
    """Like `read_git`, but returns None if git exits with an error."""
    return ask_git(folder, *args)(stdin)


def ask_git(folder: str, *args: str) -> Callable[[bytes], bytes | None]:
    """`try_read_git` in two steps, so that other work goes on meanwhile. The second step takes the input."""
    return system.ask(*_command(folder, args))


def read_blobs(folder: str, names: list[str]) -> dict[str, bytes]:
    """The content of each name, such as `HEAD:README.md`, that is a file."""
    # Before git 2.38, a line break always ends a name.
    asked = [name for name in names if "\n" not in name]
    lines = os.fsencode("".join(f"{name}\n" for name in asked))
    answers = io.BytesIO(try_read_git(folder, "cat-file", "--batch=%(objecttype) %(objectsize)", stdin=lines) or b"")
    found = {}
    for name in asked:
        kind, _, size = answers.readline().rstrip().rpartition(b" ")
        if size.isdigit():  # Otherwise it is the word `missing`.
            content = answers.read(int(size) + 1)[:-1]
            if kind == b"blob":
                found[name] = content
    return found


def repository_top(path: str) -> str | None:
    """The top of the working tree around a real path, found without starting git."""
    while not os.path.lexists(os.path.join(path, ".git")):
        if path == os.path.dirname(path):
            return None
        path = os.path.dirname(path)
    return path
