"""Querying the fleet from a child process, because Temporal's client starts threads and the caller may still fork."""

import json
import sys
from pathlib import Path
from typing import Any

from tfx_plugin.state import programs
from tfx_plugin.state.errors import TfxError

_SECONDS = 600


def ask(verb: str, *arguments: str) -> Any:
    argv = [sys.executable, "-E", "-s", "-m", "tfx_plugin.fleet", verb, *arguments]
    done = programs.run(argv, cwd=Path(__file__).parents[2], seconds=_SECONDS, fix="see `tfx fleet status`")
    if not done.stdout:
        raise RuntimeError(done.stderr)
    printed = json.loads(done.stdout.splitlines()[-1])
    if error := printed.get("error"):
        raise TfxError(error["message"], fix=error["fix"])
    return printed["answer"]
