"""Watching the user's working tree across a run, so that what changed can be listed and undone."""

import contextlib
import hashlib
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from tfx_plugin.git.snapshots import Snapshots
from tfx_plugin.runs import environment
from tfx_plugin.runs.run import Run
from tfx_plugin.state import locks, paths
from tfx_plugin.state.errors import TfxError


def try_to_own(root: Path) -> BinaryIO | None:
    """The right to write in a tree, which one run has at a time."""
    name = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
    return locks.try_hold(os.path.join(paths.private_state_dir("trees"), name))


@contextlib.contextmanager
def watched_tree(run: Run) -> Iterator[None]:
    writes = run.request.access != "read"
    with _wait_to_own(run) if writes else contextlib.nullcontext():
        try:
            note_start(run)
        except TfxError:
            # A reader has nothing to undo, so it may work in a folder that is too big to snapshot.
            if writes:
                raise
        try:
            yield
        finally:
            note_changes(run)


def note_start(run: Run, *, since: str | None = None) -> str:
    snapshot = Snapshots(run.root).take(f"{run.id}/before", since=since)
    run.update(before=snapshot.id)
    if snapshot.skipped and run.request.access != "read":
        run.notice(f"too big or unreadable, so `tfx undo` does not cover: {some_of(snapshot.skipped)}")
    return snapshot.id


def note_changes(run: Run) -> None:
    if before := run.record.before:
        snapshots = Snapshots(run.root)
        after = snapshots.take(f"{run.id}/after", since=before).id
        run.update(after=after, changed=snapshots.changed(before, after))


def some_of(files: Sequence[str], limit: int = 8) -> str:
    return ", ".join(files[:limit]) + (f" and {len(files) - limit} more" if len(files) > limit else "")


def _wait_to_own(run: Run) -> contextlib.AbstractContextManager[object]:
    callers = [caller for job in environment.lineage() for caller in run.store.with_prefix(job.partition(".")[0])]
    if any(caller.root == run.record.root and caller.access != "read" for caller in callers):
        return contextlib.nullcontext()  # The run that waits for us owns the tree.
    owned = try_to_own(run.root)
    if owned is None:
        run.log("waiting for another run that is writing in this tree")
    while owned is None:
        run.stop_if_cancelled()
        time.sleep(0.05)
        owned = try_to_own(run.root)
    return owned
