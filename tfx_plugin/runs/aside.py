"""Asking the fleet from a process of its own. Temporal's client starts threads, and the asker may yet fork."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from tfx_plugin.state.errors import TfxError


def ask(verb: str, *arguments: str) -> Any:
    argv = [sys.executable, "-E", "-s", "-m", "tfx_plugin.fleet", verb, *arguments]
    done = subprocess.run(argv, cwd=Path(__file__).parents[2], input="", capture_output=True, errors="replace")
    if not done.stdout:
        raise RuntimeError(done.stderr)
    said = json.loads(done.stdout.splitlines()[-1])
    if error := said.get("error"):
        raise TfxError(error["message"], fix=error["fix"])
    return said["answer"]
