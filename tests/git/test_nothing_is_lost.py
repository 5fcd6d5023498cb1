"""Random trees and random histories, in which no content that existed is ever out of reach."""

import contextlib
import itertools
import os
import shutil
import stat
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from rig.runs import killed_after, running
from tfx_plugin.git.command import git
from tfx_plugin.runs import gc, lookup
from tfx_plugin.runs.undo import redo, undo
from tfx_plugin.state.errors import TfxError

paths = st.lists(st.sampled_from(["a", "한 b", "data", ".env"]), min_size=1, max_size=2).map("/".join)
kinds = st.sampled_from([0o644, 0o600, 0o755, "link", "remove", "move", "chmod", "rules"])
edits = st.lists(st.tuples(kinds, paths, paths), min_size=1, max_size=4)
kills = st.none() | st.integers(0, 2)


class History(RuleBasedStateMachine):
    """`done` and `undone` have each run's id, with the files before it and after it.

    A rule for another way of changing the tree, such as a landing, makes its change inside `self.a_run()`.
    """

    def __init__(self):
        super().__init__()
        self.stack = contextlib.ExitStack()
        top = Path(self.stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        self.stack.enter_context(mock.patch.dict(os.environ, XDG_STATE_HOME=str(top / "state")))
        self.root, self.serial = top / "repo", itertools.count()
        self.root.mkdir()
        self.done, self.undone = [], []

    def teardown(self):
        self.stack.close()

    @initialize(tracked=edits, untracked=edits)
    def start(self, tracked, untracked):
        git(self.root, "init", "--template=")
        git(self.root, "config", "filter.loud.clean", "tr a-z A-Z")
        (self.root / ".gitattributes").write_text("* text filter=loud\n")
        self.edit(tracked)
        git(self.root, "add", "--all")
        (self.root / ".gitignore").write_text("data/\n.env\n")
        self.edit(untracked)

    @contextlib.contextmanager
    def a_run(self, *, dies=False):
        before = self.files()
        with running(self.root, dies=dies) as run:
            yield run
        after = self.files()
        assert lookup.find_run(run.id, self.root).changed == sorted(differing(before, after))
        if before != after:
            self.done.append((run.id, before, after))

    @rule(changes=edits, dies=st.booleans())
    def run(self, changes, dies):
        with self.a_run(dies=dies):
            self.edit(changes)

    @rule(changes=edits)
    def user_edits(self, changes):
        self.edit(changes)

    @precondition(lambda self: self.done)
    @rule(kill=kills)
    def undo(self, kill):
        latest = max(self.done, key=self.order)
        if self.step(undo, kill, latest[0], leave=latest[2], reach=latest[1]):
            self.done.remove(latest)
            self.undone.append(latest)

    @precondition(lambda self: self.undone)
    @rule(kill=kills)
    def redo(self, kill):
        run_id, before, after = self.undone[-1]
        if self.step(redo, kill, run_id, leave=before, reach=after):
            self.done.append(self.undone.pop())

    @precondition(lambda self: self.done or self.undone)
    @rule()
    def collect_the_oldest_run(self):
        oldest = min(self.done + self.undone, key=self.order)
        ended, files = lookup.find_run(oldest[0], self.root).ended, self.files()
        with mock.patch.object(gc, "time", time=lambda: ended + 1e-6):
            assert oldest[0] in gc.collect(0, dry_run=False).removed
        (self.done if oldest in self.done else self.undone).remove(oldest)
        assert self.files() == files

    def order(self, run):
        return lookup.find_run(run[0], self.root).started

    def step(self, command, kill, run_id, *, leave, reach):
        """Only what the run's own snapshots hold may go, and where nobody has interfered, all of it must."""
        start, touched, cut = self.files(), differing(leave, reach), []
        is_clear = start == leave
        try:
            with killed_after(kill, self.root) as cut:
                receipt = command(None, self.root)
            if cut:
                receipt = command(None, self.root)
        except TfxError as refusal:
            assert "later work" in refusal.message and not (is_clear or cut) and self.files() == start
            return False
        end = self.files()
        assert run_id in receipt.title
        for path in differing(start, end):
            assert path in touched and start.get(path) in (leave.get(path), None) and end.get(path) == reach.get(path)
        for path in touched:
            assert end.get(path) == reach.get(path) or (not is_clear and path in receipt.notices[0])
        return True

    def files(self):
        found = {}
        for folder, subfolders, names in os.walk(self.root):
            subfolders[:] = [name for name in subfolders if name != ".git"]
            for path in (Path(folder, name) for name in names):
                content = os.readlink(path) if path.is_symlink() else path.read_bytes()
                found[str(path.relative_to(self.root))] = (path.lstat().st_mode, content)
        return found

    def edit(self, changes):
        for kind, name, other in changes:
            path, text = self.root / name, f"text {next(self.serial)}\r\n"
            if kind == "rules":
                (self.root / ".gitignore").write_text(f"{name}\n")
            elif kind == "chmod":
                if path.is_file():
                    path.chmod(stat.S_IMODE(path.stat().st_mode) ^ 0o100)
            elif kind == "move":
                if os.path.lexists(path):
                    path.rename(self.root.parent / "moving")
                    (self.root.parent / "moving").rename(self.clear(other))
            elif kind == "link":
                self.clear(name).symlink_to(text)
            elif kind == "remove":
                self.clear(name)
            else:
                self.clear(name).write_bytes(text.encode())
                path.chmod(kind)

    def clear(self, name):
        path = self.root / name
        if not path.parent.is_dir():
            path.parent.unlink(missing_ok=True)
            path.parent.mkdir()
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        return path


def differing(one, other):
    return {path for path, _ in one.items() ^ other.items()}


@pytest.mark.slow
def test_no_history_loses_any_content():
    run_state_machine_as_test(History, settings=settings(max_examples=40, stateful_step_count=14))
