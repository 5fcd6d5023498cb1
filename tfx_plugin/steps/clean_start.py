"""Taking a failed attempt out of the tree, and keeping it as a patch, so that the next model starts clean."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.git.command import find_root
from tfx_plugin.runs.records import decode, encode
from tfx_plugin.runs.run import Run, shared_files, without_work_of_others
from tfx_plugin.snapshots import Snapshots
from tfx_plugin.state.text import some_of


@dataclass(frozen=True)
class _Attempt:
    """Two snapshots."""

    before: str
    after: str


class CleanStart:
    """Each step is journalled, so a resumed run neither loses an attempt nor takes back a later one."""

    def __init__(self, run: Run, step: str, cwd: Path) -> None:
        self._run, self._step, top = run, step, find_root(cwd)
        self._snapshots, self._name = Snapshots(top), f"{run.id}/{run.qualified(step)}"
        self._is_in_worktree, self._worktree_start = top != run.root, None
        if self._is_in_worktree:
            self._worktree_start = run.step(f"{step}-clean", str, lambda: self._take("clean", None))

    def is_set_aside(self, level: int) -> bool:
        return self._saved(level) is not None

    def set_aside(self, level: int, why: str) -> None:
        run, before = self._run, self._worktree_start or str(self._run.record.before)
        run.notice(why)
        after = self._take(f"attempt-{level}", before)
        if not self._worktree_start:
            before = without_work_of_others(run, before, after)
        if self._snapshots.changed(before, after):
            patch = run.record.folder / f"{run.qualified(self._step)}-{level}.patch"
            with patch.open("wb") as out:
                self._snapshots.write_diff(before, after, out, binary=True)
            run.notice(f"the changes of attempt {level} were taken back, and are kept in {shlex.quote(str(patch))}")
        run.store.save_step(run.id, self._journal_name(level), encode(_Attempt(before, after)))

    def take_back(self, level: int) -> None:
        self._run.step(f"{self._step}-taken-back-{level}", bool, lambda: self._revert(level))

    def close(self) -> None:
        """`tfx gc` knows only the snapshots of the user's own tree."""
        if self._worktree_start:
            self._snapshots.forget([self._name])

    def _revert(self, level: int) -> bool:
        run, snapshots, attempt = self._run, self._snapshots, decode(_Attempt, str(self._saved(level)))
        before, after = attempt.before, attempt.after
        # What no patch holds, such as an .env that the user has edited, could not be brought back.
        unsaved = set(snapshots.all_changed(before, after)[0]) - set(snapshots.changed(before, after))
        result = snapshots.undo(before, after, self._take("now", after), {*unsaved, *shared_files(run.store, run.id)})
        if left := [*result.edited, *result.uncopied]:
            run.notice(f"not taken back, as they are ignored, too big, or written by others too: {some_of(left)}")
        return True

    def _take(self, name: str, since: str | None) -> str:
        return self._snapshots.take(f"{self._name}/{name}", since=since, whole=not self._is_in_worktree).id

    def _saved(self, level: int) -> str | None:
        return self._run.store.step(self._run.id, self._journal_name(level))

    def _journal_name(self, level: int) -> str:
        return self._run.qualified(f"{self._step}-set-aside-{level}")
