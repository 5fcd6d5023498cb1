"""Starting a module of ours as a process that no terminal or shell owns."""

import os
import subprocess
import sys
from pathlib import Path
from typing import BinaryIO

from tfx_plugin.state import system

_RELAY = "import subprocess, sys; subprocess.Popen(sys.argv[1:], close_fds=False)"


def can_fork() -> bool:
    """TFX_NO_FORK takes the way of Windows on any system, which is how that way is tested."""
    return not (system.IS_WINDOWS or os.environ.get("TFX_NO_FORK"))


def start(module: str, *args: str, lock: BinaryIO, log: BinaryIO, stdin: bytes = b"") -> None:
    """The process is born holding `lock`, so the lock is never free in between. `stdin` needs `not can_fork()`."""
    # The go-between leaves at once, which puts the process out of reach of whoever kills our process tree.
    go_between = ["/bin/sh", "-c", '"$@" &', "sh"] if can_fork() else [sys.executable, "-I", "-S", "-c", _RELAY]
    subprocess.run(
        [*go_between, sys.executable, "-E", "-s", "-X", f"utf8={sys.flags.utf8_mode}", "-m", module, *args],
        cwd=Path(__file__).parents[2],
        input=stdin,
        stdout=log,
        stderr=log,
        **system.sharing(lock),
        **system.apart(),
    )
