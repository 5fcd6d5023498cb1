"""Messages for a member of a team. A headless CLI cannot be interrupted, so they wait for the end of its turn."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from tfx_plugin.runs.records import RunRecord
from tfx_plugin.runs.run import Run
from tfx_plugin.state import locks
from tfx_plugin.state.errors import TfxError


def send(record: RunRecord, worker: str, text: str) -> None:
    """Once this returns, the message will be read unless the worker fails first."""
    folder = _folder(record, worker)
    with locks.hold(str(folder / "lock")):
        if (folder / "closed").exists():
            raise TfxError(
                f"{worker} has finished", fix=f"continue its conversation with `tfx reply`, once {record.id} ends"
            )
        (folder / f"{len(list(folder.glob('*.txt'))) + 1}.txt").write_text(text, encoding="utf-8")


def messages(run: Run) -> Iterator[tuple[int, str]]:
    """Each message with its number, those that arrive meanwhile too. After the last, no more are taken."""
    assert run.worker
    folder = _folder(run.record, run.worker)
    for number in itertools.count(1):
        with locks.hold(str(folder / "lock")):
            if not (path := folder / f"{number}.txt").exists():
                (folder / "closed").touch()
                return
        yield number, path.read_text(encoding="utf-8")


def _folder(record: RunRecord, worker: str) -> Path:
    folder = record.folder / f"inbox-{worker}"
    folder.mkdir(exist_ok=True)
    return folder
