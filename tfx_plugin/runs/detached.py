"""Starting a process that no terminal or shell owns."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable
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


def fork(main: Callable[[Callable[[], None]], None], log_path: Path) -> None:
    """Returns once `main`, in the new process, has called its argument."""
    if sys.platform == "win32":  # For mypy.
        raise NotImplementedError
    ready, announce = os.pipe()
    if child := os.fork():
        os.close(announce)
        os.waitpid(child, 0)
        os.read(ready, 1)
        os.close(ready)
        return
    try:
        os.setsid()
        # The second fork makes it nobody's child, out of reach of whoever kills the caller's process tree.
        if os.fork() == 0:
            _leave_caller(log_path)
            main(lambda: os.close(announce))
    except BaseException:
        log_traceback()
    finally:
        os._exit(0)


def log_traceback() -> None:
    import traceback

    traceback.print_exc()


def _leave_caller(log_path: Path) -> None:
    """Let go of the caller's streams, or whoever reads them would wait for the run's end."""
    with open(os.devnull, "rb") as nothing, log_path.open("ab") as log:
        for source, stream in ((nothing, 0), (log, 1), (log, 2)):
            os.dup2(source.fileno(), stream)
    for descriptor in map(int, os.listdir("/dev/fd")):
        # What Python opens is not inheritable, so the inheritable ones came from the caller.
        with contextlib.suppress(OSError):
            if descriptor > 2 and os.get_inheritable(descriptor):
                os.close(descriptor)
