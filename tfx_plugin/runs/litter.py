"""Clearing the empty files that a CLI's sandbox leaves in a tree, even after its supervisor has died."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from tfx_plugin.state.files import read_json, write_json

_RECORD = "litter.json"


def expect(job_folder: Path, paths: Sequence[Path]) -> None:
    if absent := [str(path) for path in paths if not os.path.lexists(path)]:
        write_json(str(job_folder / _RECORD), {"absent": absent})


def clear(job_folder: Path) -> None:
    """Remove what was absent before the job and is empty now."""
    for path in read_json(str(job_folder / _RECORD)).get("absent", ()):
        with contextlib.suppress(OSError):
            if os.path.isdir(path):
                os.rmdir(path)
            elif os.path.getsize(path) == 0:
                os.remove(path)
