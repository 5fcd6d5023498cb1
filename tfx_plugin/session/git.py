"""Asking git from a hook, which cannot import `tfx_plugin.git`."""

from __future__ import annotations

import os

from tfx_plugin.state.errors import TfxError


def read(folder: str, *args: str) -> bytes:
    import subprocess

    # The monitor is a command from the repository's own settings.
    argv = ["git", "-C", folder, "--no-optional-locks", "-c", "core.fsmonitor=", *args]
    env = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    done = subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode:
        message = f"git cannot read {folder}: {done.stderr.decode(errors='replace').strip()}"
        raise TfxError(message, fix="run `git init` if there is no repository, or repair what git reports")
    return done.stdout


def try_read(folder: str, *args: str) -> bytes | None:
    """None where git refuses, as for a file that a commit does not have."""
    try:
        return read(folder, *args)
    except TfxError:
        return None
