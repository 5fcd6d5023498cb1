"""Running other tools during installation, outside any project, and reading their versions."""

import re
from collections.abc import Mapping

from tfx_plugin.runs import process
from tfx_plugin.state import programs
from tfx_plugin.state.errors import TfxError


def run(*argv: str, env: Mapping[str, str] | None = None, cwd: str = "/", stdin: str = "", seconds: float = 600) -> str:
    """Run a command and return its output. It runs outside any project, so that project settings cannot affect it."""
    return programs.output(argv, cwd=cwd, env=process.inherited_env() | dict(env or {}), stdin=stdin, seconds=seconds)


def version(program: str, env: Mapping[str, str] | None = None, *, flag: str = "--version") -> str:
    found = re.search(r"\d+(\.\d+)+", run(program, flag, env=env, seconds=30))
    return found[0] if found else "of unknown version"


def is_at_least(program: str, *wanted: int) -> bool:
    try:
        return tuple(map(int, version(program).split("."))) >= wanted
    except (TfxError, ValueError):
        return False
