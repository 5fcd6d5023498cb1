"""Running the short commands that the installation needs."""

import os
import re
import shlex
import subprocess
from collections.abc import Mapping

from tfx_plugin.runs import environment
from tfx_plugin.state import programs
from tfx_plugin.state.errors import TfxError


def run(*argv: str, env: Mapping[str, str] | None = None, cwd: str = "/", stdin: str = "", seconds: float = 600) -> str:
    """What the command printed. It starts in no project, so that none has a say."""
    command = shlex.join([os.path.basename(argv[0]), *argv[1:]])
    fix = "mend that, and run this again"
    try:
        done = programs.capture(argv, cwd, environment.inherited() | dict(env or {}), stdin, seconds)
    except subprocess.TimeoutExpired:
        raise TfxError(f"`{command}` did not end in {seconds:.0f} s", fix=fix) from None
    except OSError as error:
        raise TfxError(f"`{command}` cannot start: {error.strerror}", fix=fix) from None
    if done.returncode:
        raise TfxError(f"`{command}` failed: {(done.stderr or done.stdout).strip()[-500:]}", fix=fix)
    return done.stdout


def version(program: str, env: Mapping[str, str] | None = None, *, flag: str = "--version") -> str:
    found = re.search(r"\d+(\.\d+)+", run(program, flag, env=env, seconds=30))
    return found[0] if found else "of unknown version"


def is_at_least(program: str, *wanted: int) -> bool:
    try:
        return tuple(map(int, version(program).split("."))) >= wanted
    except (TfxError, ValueError):
        return False
