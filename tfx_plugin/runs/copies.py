"""A disposable copy of the tree, for a reader whose CLI has no read-only mode."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from tfx_plugin.git.command import find_root
from tfx_plugin.runs.run import Run
from tfx_plugin.snapshots import Snapshots


@contextlib.contextmanager
def disposable_copy(run: Run, cwd: Path) -> Iterator[Path]:
    """The folder of the copy that matches `cwd`."""
    root = find_root(cwd)
    snapshots = Snapshots(root)
    copy = run.record.folder / run.qualified("copy")
    shutil.rmtree(copy, ignore_errors=True)
    snapshots.export(snapshots.take(f"{run.id}/{copy.name}").id, copy)
    inside = copy / cwd.relative_to(root)
    inside.mkdir(parents=True, exist_ok=True)
    stamps = _stamps(copy)
    try:
        yield inside
        if _stamps(copy) != stamps:
            run.notice("a reader edited its disposable copy; those edits were dropped")
    finally:
        shutil.rmtree(copy, ignore_errors=True)
        if root != run.root:
            snapshots.forget([run.id])


def _stamps(folder: Path) -> dict[Path, int]:
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}
