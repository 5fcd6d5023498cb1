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

from rig.landing import Team
from rig.runs import killed_after, running
from tfx_plugin.git import commits
from tfx_plugin.git.command import git
from tfx_plugin.runs import gc, lookup
from tfx_plugin.runs.store import Store
from tfx_plugin.runs.undo import redo, undo
from tfx_plugin.state.errors import TfxError

paths = st.lists(st.sampled_from(["a", "한 b", "data", ".env"]), min_size=1, max_size=2).map("/".join)
kinds = st.sampled_from([0o644, 0o600, 0o755, "link", "remove", "move", "chmod", "rules"])
edits = st.lists(st.tuples(kinds, paths, paths), min_size=1, max_size=4)
attributes = st.sampled_from(["text filter=loud", "filter=strip", "text=auto", "text eol=crlf", "-text"])
kills = st.none() | st.integers(0, 2)


class History(RuleBasedStateMachine):
    """`done` and `undone` have each run's id, with the files before it and after it."""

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

    @initialize(tracked=edits, untracked=edits, attributes=attributes)
    def start(self, tracked, untracked, attributes):
        git(self.root, "init", "--template=")
        git(self.root, "config", "filter.loud.clean", "tr a-z A-Z")
        git(self.root, "config", "filter.strip.clean", "sed /^hidden/d")
        (self.root / ".gitattributes").write_text(f"[!.]* {attributes}\n")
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
        assert self.record(run.id).changed == sorted(differing(before, after))
        if before != after:
            self.done.append((run.id, before, after))

    @rule(changes=edits, dies=st.booleans())
    def run(self, changes, dies):
        with self.a_run(dies=dies):
            self.edit(changes)

    @rule(changes=edits, meanwhile=st.just([]) | edits)
    def land(self, changes, meanwhile):
        """All of the work lands or none, and whatever the worker left alone stays as the user has it."""
        team = Team(self.root)
        top = (worktree := team.worker()).path
        given = self.files(top)
        self.edit(changes, top)
        made, start = self.files(top), self.files()
        self.edit(meanwhile)
        before, touched, kept_out = self.files(), differing(given, made), worktree.provided
        with self.a_run():
            worktree.commit("Work")
            unlanded = {*worktree.ignored_since(0), *kept_out}
            conflicts = team.land()
        after = self.files()
        if conflicts:
            assert after == before and self.files(top) == made
            return
        if before == start:
            assert differing(before, after) <= touched
            for path in commits.outside(touched & made.keys(), unlanded):
                if made[path][1] != given.get(path, (0, None))[1] and made[path][1] not in contents(given):
                    assert words(made[path][1]) <= words(after[path][1])
        for path in before.keys() - touched:
            assert before[path][1] in contents(after)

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
        ended, files = self.record(oldest[0]).ended, self.files()
        with mock.patch.object(gc, "time", time=lambda: ended + 1e-6):
            assert oldest[0] in gc.collect(0, dry_run=False).removed
        (self.done if oldest in self.done else self.undone).remove(oldest)
        assert self.files() == files

    def order(self, run):
        return self.record(run[0]).started

    def record(self, run_id):
        with Store() as store:
            return lookup.find(store, run_id, self.root)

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

    def files(self, top=None):
        found, top = {}, top or self.root
        for folder, subfolders, names in os.walk(top):
            subfolders[:] = [name for name in subfolders if name != ".git"]
            for path in (Path(folder, name) for name in names if name != ".git"):
                content = os.readlink(path) if path.is_symlink() else path.read_bytes()
                found[str(path.relative_to(top))] = (path.lstat().st_mode, content)
        return found

    def edit(self, changes, top=None):
        top = top or self.root
        for kind, name, other in changes:
            path, text = top / name, "text-{0}\r\nhidden-{0}\r\n".format(next(self.serial))
            if kind == "rules":
                (top / ".gitignore").write_text(f"{name}\n")
            elif kind == "chmod":
                if path.is_file():
                    path.chmod(stat.S_IMODE(path.stat().st_mode) ^ 0o100)
            elif kind == "move":
                if os.path.lexists(path):
                    path.rename(self.root.parent / "moving")
                    (self.root.parent / "moving").rename(self.clear(top / other))
            elif kind == "link":
                self.clear(path).symlink_to(text)
            elif kind == "remove":
                self.clear(path)
            else:
                self.clear(path).write_bytes(text.encode())
                path.chmod(kind)

    def clear(self, path):
        if not path.parent.is_dir():
            path.parent.unlink(missing_ok=True)
            path.parent.mkdir()
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        return path


def contents(files):
    return {content for _, content in files.values()}


def words(content):
    """Those that every filter lets through."""
    return {word for word in os.fsdecode(content).lower().split() if not word.startswith("hidden")}


def differing(one, other):
    return {path for path, _ in one.items() ^ other.items()}


@pytest.mark.slow
def test_no_history_loses_any_content():
    run_state_machine_as_test(History, settings=settings(max_examples=15, stateful_step_count=14))
