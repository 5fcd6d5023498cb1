"""Watching the user's working tree across a run, so that what changed can be listed and undone."""

import contextlib
import hashlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from tfx_plugin.runs import environment, lookup
from tfx_plugin.runs.run import Run
from tfx_plugin.runs.store import Store
from tfx_plugin.snapshots import Snapshots
from tfx_plugin.state import locks, paths
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import some_of


def try_to_own(store: Store, root: Path) -> BinaryIO | None:
    """The right to write in a tree, which one run has at a time."""
    name = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
    owned = locks.try_hold(os.path.join(paths.private_state_dir("trees"), name))
    # A run that lost its supervisor has let go of the lock, but its worker writes on until it is settled.
    for record in store.live(root) if owned else ():
        lookup.current(store, record)
    return owned


class TreeWatch:
    """What changes while it is open counts as the run's doing. It may be opened many times."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._open: contextlib.ExitStack | None = None
        self.is_unproven = run.record.resumes > 0
        """The tree may have changed since the last check ran, by another's hand or in an earlier life of the run."""

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        if self._open:
            yield
            return
        self._begin()
        try:
            yield
        finally:
            self._end()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Hand the tree back to the user and to other runs."""
        was_open = self._open is not None
        self._end()
        yield
        if was_open:
            self._begin()

    def _begin(self) -> None:
        run, writes = self._run, self._run.request.access != "read"
        with contextlib.ExitStack() as stack:
            if writes:
                stack.enter_context(_wait_to_own(run))
            try:
                self._note_start()
            except TfxError:
                # A reader has nothing to undo, so it may work in a folder that is too big to snapshot.
                if writes:
                    raise
            stack.callback(note_changes, run)
            self._open = stack.pop_all()

    def _end(self) -> None:
        if stack := self._open:
            self._open = None
            stack.close()

    def _note_start(self) -> None:
        run, before, after = self._run, self._run.record.before, self._run.record.after
        if not (before and after):
            note_start(run)
            return
        snapshots = Snapshots(run.root)
        now = snapshots.take(f"{run.id}/again", since=after).id
        if snapshots.changed(after, now):
            self.is_unproven = True
            before = snapshots.rebase(f"{run.id}/before-{now[:8]}", before, after, now)
        run.update(before=before, after=None)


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


def _wait_to_own(run: Run) -> contextlib.AbstractContextManager[object]:
    callers = [caller for job in environment.lineage() for caller in run.store.with_prefix(job.partition(".")[0])]
    if any(caller.root == run.record.root and caller.access != "read" for caller in callers):
        return contextlib.nullcontext()  # The run that waits for us owns the tree.
    owned = try_to_own(run.store, run.root)
    if owned is None:
        run.log("waiting for another run that is writing in this tree")
    while owned is None:
        run.sleep_until(time.time() + 0.05)
        owned = try_to_own(run.store, run.root)
    return owned
