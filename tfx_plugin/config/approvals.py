"""The commands from a project's file that the user has approved, each for one repository and one text."""

import hashlib
import os
from pathlib import Path

from tfx_plugin.state import paths


def is_approved(root: Path, command: str) -> bool:
    return _record(root, command).exists()


def approve(root: Path, command: str) -> None:
    paths.private_state_dir("approved")
    _record(root, command).write_bytes(os.fsencode(f"{root}\n{command}\n"))


def _record(root: Path, command: str) -> Path:
    return Path(paths.state_dir(), "approved", hashlib.sha256(os.fsencode(f"{root}\0{command}")).hexdigest())
