"""Running a short command on this machine."""

import subprocess
from collections.abc import Mapping, Sequence

from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import one_line

_PATIENCE_SECONDS = 20


def run_here(
    argv: Sequence[str], *, stdin: str = "", cwd: str | None = None, env: Mapping[str, str] | None = None
) -> str:
    try:
        done = subprocess.run(
            argv,
            cwd=cwd,
            env=env,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_PATIENCE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise TfxError(f"{argv[0]} did not run: {error}", fix="check that it is installed") from error
    if done.returncode:
        raise TfxError(f"{argv[0]} failed: {one_line(done.stderr or done.stdout, 200)}", fix="try it by hand")
    return done.stdout
