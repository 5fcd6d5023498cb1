"""What bin/tfx does in sh elsewhere: choosing the interpreter, and running tfx with it."""

import hashlib
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from launcher import environment
from tfx_plugin.state import paths


def run(root: Path, arguments: Sequence[str]) -> int:
    # Without UTF-8 mode, pipes would speak the system's code page.
    start = [_interpreter(root, arguments), "-I", "-X", "utf8", str(root / "launcher/start.py")]
    # Windows has no exec, so this process stays, and leaves Ctrl-C to the one that it waits for.
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call([*start, "run", os.environ.get("LC_CTYPE", ""), *arguments])


def _interpreter(root: Path, arguments: Sequence[str]) -> str:
    if os.environ.get("TFX_PYTHON"):
        return sys.executable
    if (named := root / "interpreter").is_file() and os.path.isfile(python := named.read_text("utf-8").strip()):
        return python
    with_fleet = Path(paths.data_dir(), "with-fleet").is_file() or list(arguments[:2]) == ["fleet", "install"]
    requirements = root / "requirements" / ("fleet.txt" if with_fleet else "runtime.txt")
    folder = Path(paths.data_dir(), "environments", hashlib.sha256(requirements.read_bytes()).hexdigest()[:16])
    if not environment.is_whole(folder):
        environment.ensure(folder, requirements)
    if list(arguments[:2]) in (["hub", "start"], ["hub", "stdio"], ["hub", "open"]):
        environment.add_hub(folder)
    return str(folder / environment.PYTHON)
