"""Builds a virtual environment from a hash-locked requirements file."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from tfx_plugin.state import locks, programs, system
from tfx_plugin.state.errors import TfxError

# Through its links: the user may delete the virtualenv that it was found in, and an upgrade of the
# system points `python3` at a version that cannot load what was installed.
BASE_PYTHON = os.path.realpath(sys.executable)
PYTHON = "Scripts/python.exe" if system.IS_WINDOWS else "bin/python"
# These would put the packages somewhere else, or make them seem to be there already.
MISLEADING = (
    "PYTHON",
    "VIRTUAL_ENV",
    "PIP_TARGET",
    "PIP_PREFIX",
    "PIP_ROOT",
    "PIP_CONSTRAINT",
    "UV_CONSTRAINT",
)


def is_whole(folder: Path) -> bool:
    return (folder / "ready").exists() and (folder / PYTHON).exists()


def ensure(folder: Path, requirements: Path) -> None:
    """Build `folder` unless it is whole. `ready` comes last, so an interrupted build is begun again."""
    lock_path = f"{folder}.lock"
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        if locks.is_held(lock_path):
            say("waiting for another tfx to finish setting up")
        with locks.hold(lock_path) as lock:
            if not is_whole(folder):
                (folder / "ready").unlink(missing_ok=True)
                build(folder, requirements, lock)
                (folder / "ready").touch()
    except OSError as error:
        raise TfxError(
            f"cannot set up {folder}: {error.strerror}",
            fix="make that place writable, or set XDG_DATA_HOME to one that is",
        ) from error


def build(folder: Path, requirements: Path, lock: BinaryIO) -> None:
    """Replace `folder` with a new environment. The caller holds `lock`."""
    started = time.monotonic()
    say(f"setting up a Python environment in {folder} (once)")
    log = Path(f"{folder}.log")
    log.write_bytes(b"")

    def run(*argv: str | Path) -> None:
        _run_logged(argv, log, lock)

    python = folder / PYTHON
    run(BASE_PYTHON, "-I", "-m", "venv", "--clear", "--without-pip", folder)
    locked: list[str | Path] = ["--require-hashes", "--requirement", requirements]
    if uv := programs.find("uv"):
        say("installing the requirements with uv")
        run(uv, "pip", "install", "--python", python, "--compile-bytecode", *locked)
    elif _has("pip"):
        say("installing the requirements with pip")
        run(BASE_PYTHON, "-I", "-m", "pip", "--python", python, "install", *locked)
    elif _has("ensurepip"):
        say("installing pip, then the requirements")
        run(python, "-I", "-m", "ensurepip")
        run(python, "-I", "-m", "pip", "install", *locked)
    else:
        raise TfxError(
            f"{BASE_PYTHON} has neither pip nor ensurepip, so it cannot install packages",
            fix="install uv, or on Debian and Ubuntu run: sudo apt install python3-venv",
        )
    log.unlink()
    say(f"ready in {time.monotonic() - started:.0f} s")


def say(progress: str) -> None:
    print(f"tfx: {progress}", file=sys.stderr)


def _has(module: str) -> bool:
    return subprocess.run([BASE_PYTHON, "-I", "-m", module, "--version"], capture_output=True).returncode == 0


def _run_logged(argv: Sequence[str | Path], log: Path, lock: BinaryIO) -> None:
    env = {name: value for name, value in os.environ.items() if not name.startswith(MISLEADING)}
    with log.open("ab") as output:
        done = subprocess.run(
            argv,
            cwd=log.parent,  # uv obeys the settings of the project that it is started in.
            env=env | {"PIP_USER": "0", "PIP_REQUIRE_VIRTUALENV": "0", "PIP_DISABLE_PIP_VERSION_CHECK": "1"},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            **system.sharing(lock),  # An installer that outlives us still keeps the next build out.
        )
    if done.returncode:
        raise TfxError(
            f"could not install the Python requirements; the installer's output is in {log}",
            fix="check the network and run this again; for a mirror, set PIP_INDEX_URL or UV_DEFAULT_INDEX",
        )
