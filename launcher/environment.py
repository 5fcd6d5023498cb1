"""Builds a virtual environment from a hash-locked requirements file."""

import contextlib
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from tfx_plugin.state import locks, programs, system
from tfx_plugin.state.errors import TfxError

# Through its links: the user may delete the virtualenv that it was found in, and an upgrade of the
# system points `python3` at a version that cannot load what was installed.
BASE_PYTHON = os.path.realpath(sys.executable)
PYTHON = "Scripts/python.exe" if system.IS_WINDOWS else "bin/python"
HUB_PACKAGES = ("mcp", "starlette", "uvicorn")
FOR_HUB = "for-hub.txt"
"""The whole lock, kept in an environment that does not have the hub's packages yet. bin/tfx looks for it."""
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
    with _locked(folder) as lock:
        if not is_whole(folder):
            (folder / "ready").unlink(missing_ok=True)
            everything, first = requirements.read_text("utf-8"), Path(f"{folder}.txt")
            first.write_text(without_hub(everything), "utf-8")
            build(folder, first, lock)
            first.unlink()
            (folder / FOR_HUB).write_text(everything, "utf-8")
            (folder / "ready").touch()


def add_hub(folder: Path) -> None:
    """Install what `ensure` left out. Runs that use the environment meanwhile are not disturbed."""
    with _locked(folder) as lock:
        if (folder / FOR_HUB).exists():
            say("adding the packages that the hub needs (once)")
            _install(folder, folder / FOR_HUB, lock)
            (folder / FOR_HUB).unlink()


def without_hub(lock_text: str) -> str:
    """The lock without the hub's packages, and without those that its `# via` comments trace only to them."""
    entries = re.split(r"(?m)^(?=\w)", lock_text)
    left_out = set(HUB_PACKAGES)

    def is_for_hub(entry: str) -> bool:
        users = set(re.findall(r"(?m)^ +#(?: via | {2,})(\S+)", entry))
        return entry.partition("==")[0] in left_out or (bool(users) and users <= left_out)

    while more := {entry.partition("==")[0] for entry in entries if is_for_hub(entry)} - left_out:
        left_out |= more
    return "".join(entry for entry in entries if not is_for_hub(entry))


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[BinaryIO]:
    lock_path = f"{folder}.lock"
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        if locks.is_held(lock_path):
            say("waiting for another tfx to finish setting up")
        with locks.hold(lock_path) as lock:
            yield lock
    except OSError as error:
        raise TfxError(
            f"cannot set up {folder}: {error.strerror}",
            fix="make that place writable, or set XDG_DATA_HOME to one that is",
        ) from error


def build(folder: Path, requirements: Path, lock: BinaryIO) -> None:
    """Replace `folder` with a new environment. The caller holds `lock`."""
    say(f"setting up a Python environment in {folder} (once)")
    _run_logged([BASE_PYTHON, "-I", "-m", "venv", "--clear", "--without-pip", folder], Path(f"{folder}.log"), lock)
    _install(folder, requirements, lock)


def _install(folder: Path, requirements: Path, lock: BinaryIO) -> None:
    started, python, log = time.monotonic(), folder / PYTHON, Path(f"{folder}.log")
    log.write_bytes(b"")

    def run(*argv: str | Path) -> None:
        _run_logged(argv, log, lock)

    locked: list[str | Path] = ["--require-hashes", "--requirement", requirements]
    if uv := programs.find_trusted("uv"):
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
