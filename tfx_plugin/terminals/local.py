"""The Runner for this machine."""

from collections.abc import Mapping, Sequence

from tfx_plugin.state import programs

_TIMEOUT_SECONDS = 20


def run_here(
    argv: Sequence[str], *, stdin: str = "", cwd: str | None = None, env: Mapping[str, str] | None = None
) -> str:
    return programs.output(argv, cwd=cwd, env=env, stdin=stdin, seconds=_TIMEOUT_SECONDS)
