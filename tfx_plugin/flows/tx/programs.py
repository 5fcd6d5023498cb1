"""Running `npx` and `gh`."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from tfx_plugin.runs import environment
from tfx_plugin.state import programs
from tfx_plugin.state.errors import TfxError

_SECONDS = 300


def require(program: str, package: str) -> None:
    if not programs.find(program):
        raise TfxError(f"{program} is not on PATH", fix=f"install {package}, then try again")


def output(name: str, argv: Sequence[str], folder: Path, *, fix: str, stdin: str = "") -> str:
    try:
        done = programs.capture(argv, str(folder), environment.inherited(), stdin, _SECONDS)
    except subprocess.TimeoutExpired:
        raise TfxError(f"{name} gave no answer in {_SECONDS} s", fix="check the network, then try again") from None
    if done.returncode:
        raise TfxError(f"{name} failed: {(done.stderr + done.stdout).strip()[:2000]}", fix=fix)
    return done.stdout
