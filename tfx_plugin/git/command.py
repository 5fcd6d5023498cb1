"""The one place that runs git."""

import io
import os
import shutil
import subprocess
import tempfile
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from tfx_plugin.state.errors import TfxError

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


def git(
    folder: Path, *args: str, stdin: IO[bytes] | None = None, index: Path | None = None, ok: Container[int] = (0,)
) -> bytes:
    """`index` stands in for the repository's own; `ok` has the exit codes that are answers, not failures."""
    out = io.BytesIO()
    stream_git(folder, *args, out=out, stdin=stdin, index=index, ok=ok)
    return out.getvalue()


def stream_git(
    folder: Path,
    *args: str,
    out: IO[bytes],
    stdin: IO[bytes] | None = None,
    index: Path | None = None,
    ok: Container[int] = (0,),
) -> None:
    env = {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}
    with tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                ["git", "-C", folder, *_NO_SIDE_EFFECTS, *args],
                env=env | ({"GIT_INDEX_FILE": str(index)} if index else {}),
                stdin=stdin or subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
            )
        except FileNotFoundError:
            raise TfxError("git is not on PATH", fix="install git, then try again") from None
        with process:
            assert process.stdout
            shutil.copyfileobj(process.stdout, out)
        if process.returncode not in ok:
            errors.seek(0)
            raise GitFailed(
                f"git failed in {folder}: {errors.read().decode(errors='replace').strip()}",
                fix="repair what git reports, then try again",
            )


@contextmanager
def scratch_repository() -> Iterator[Path]:
    """An empty bare repository, for work that must not touch the user's."""
    with tempfile.TemporaryDirectory(prefix="tfx-git-") as name:
        git(Path(name), "init", "--quiet", "--bare", "--template=")
        yield Path(name)
