"""`tfx-headless/RUN.results.json`, in the format that scripts written for the Node triflux read."""

import contextlib
import stat
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tfx_plugin.flows.teams.board import Standing
from tfx_plugin.runs.records import RunRecord
from tfx_plugin.state import system


def index_path(record: RunRecord) -> Path:
    """In the temp folder, unless someone else got there first: anyone can plant a folder or a link in it."""
    name = f"{record.id}.results.json"
    with contextlib.suppress(OSError):
        folder = Path(tempfile.gettempdir(), "tfx-headless")
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        if stat.S_ISDIR(found.st_mode) and found.st_uid == system.user_id():
            folder.chmod(0o700)
            return folder / name
    return record.folder / name


def index(record: RunRecord, workers: Sequence[Standing]) -> dict[str, Any]:
    return {
        "version": 1,
        "sessionName": record.id,
        "startedAt": _moment(record.started),
        "finishedAt": _moment(record.ended),
        "completed": not record.is_live,
        "workers": [_entry(worker, is_lost=record.status == "lost") for worker in workers],
    }


def _entry(worker: Standing, *, is_lost: bool) -> dict[str, Any]:
    was_stopped = worker.status == "stopped"
    return {
        "paneName": worker.name,
        "displayName": worker.title,
        "cli": worker.lane,
        "role": worker.role,
        "status": "failed" if was_stopped else worker.status,
        "matched": worker.is_over and not was_stopped,
        "exitCode": int(worker.status != "completed") if worker.is_over else None,
        "sessionDead": was_stopped and is_lost,
        "startedAt": _moment(worker.started),
        "finishedAt": _moment(worker.ended),
        "resultFile": worker.answer_path,
    }


def _moment(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
