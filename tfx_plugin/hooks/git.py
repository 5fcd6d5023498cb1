"""Asking git from a hook, which cannot import `tfx_plugin.git`."""

from __future__ import annotations

import io
import os

from tfx_plugin.state.errors import TfxError


def top(path: str) -> str | None:
    """The top of the working tree around a real path, found without starting git."""
    while not os.path.lexists(os.path.join(path, ".git")):
        if path == os.path.dirname(path):
            return None
        path = os.path.dirname(path)
    return path


def read(folder: str, *args: str, stdin: bytes = b"") -> bytes:
    import subprocess

    # The monitor is a command from the repository's own settings.
    argv = ["git", "-C", folder, "--no-optional-locks", "-c", "core.fsmonitor=", *args]
    env = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    done = subprocess.run(argv, env=env, input=stdin, capture_output=True, check=False)
    if done.returncode:
        message = f"git cannot read {folder}: {done.stderr.decode(errors='replace').strip()}"
        raise TfxError(message, fix="run `git init` if there is no repository, or repair what git reports")
    return done.stdout


def try_read(folder: str, *args: str, stdin: bytes = b"") -> bytes | None:
    """None where git refuses."""
    try:
        return read(folder, *args, stdin=stdin)
    except TfxError:
        return None


def blobs(folder: str, names: list[str]) -> dict[str, bytes]:
    """The content of each name, such as `HEAD:README.md`, that is a file."""
    # Before git 2.38, a line break always ends a name.
    asked = [name for name in names if "\n" not in name]
    lines = os.fsencode("".join(f"{name}\n" for name in asked))
    answers = io.BytesIO(try_read(folder, "cat-file", "--batch=%(objecttype) %(objectsize)", stdin=lines) or b"")
    found = {}
    for name in asked:
        kind, _, size = answers.readline().rstrip().rpartition(b" ")
        if size.isdigit():  # Else it is the word `missing`.
            content = answers.read(int(size) + 1)[:-1]
            if kind == b"blob":
                found[name] = content
    return found
