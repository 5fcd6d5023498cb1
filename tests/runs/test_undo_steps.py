"""What undo and redo cover, and what they leave alone."""

import io
import os
import shutil

import pytest

from rig.runs import killed_after, running
from tfx_plugin.runs import diffs, gc, lookup
from tfx_plugin.runs.context import TreeWatch
from tfx_plugin.runs.run import Run
from tfx_plugin.runs.store import Store
from tfx_plugin.runs.undo import redo, undo
from tfx_plugin.snapshots import Snapshots, private, tree
from tfx_plugin.state import authorship
from tfx_plugin.state.errors import TfxError

LINES = "".join(f"{number}\n" for number in range(20))


@pytest.fixture
def root(home):
    home.commit({".gitignore": ".env\n*.db*\n*.log\ndata/\nbuild/\n", "a": LINES, "b": LINES})
    return home.repo


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(tree, "MAX_FILE_BYTES", 100)
    for name, value in {"MAX_FILE_BYTES": 50, "MAX_BYTES": 60, "MAX_ENTRIES": 6, "ALWAYS_COPIED_BYTES": 3}.items():
        monkeypatch.setattr(private, name, value)


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def texts(root):
    paths = (path for path in root.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(path.relative_to(root)): path.read_text() for path in paths}


def test_an_ignored_file_that_was_moved_or_unignored_goes_back_and_stays_private(root, home):
    write(root, {"data/labels.csv": "SECRET", "data/other": "o", ".env": "SECRET", "build/out": "1"})
    original = texts(root)
    with running(root) as run:
        os.renames(root / "data/labels.csv", root / "fixtures/labels.csv")
        write(root, {".gitignore": "", ".env": "SECRET 2", "build/out": "2"})

    before, after, snapshots, diff = run.record.before, run.record.after, Snapshots(root), io.BytesIO()
    assert run.record.changed == [".env", ".gitignore", "data/labels.csv", "fixtures/labels.csv"]
    assert snapshots.changed(before, after) == [".gitignore"]
    assert list(snapshots.contents(after, [".env", "fixtures/labels.csv"])) == [None, None]
    snapshots.export(after, home.root / "copy")
    diffs.write_diff(run.record, diff)
    assert "SECRET" not in f"{texts(home.root / 'copy')}{diff.getvalue()}"
    undo(None, root)
    assert texts(root) == original | {"build/out": "2"}
    assert not (root / "fixtures").exists()


def test_a_huge_file_written_over_a_small_one_is_set_aside(root):
    write(root, {"a": "uncommitted"})
    with running(root) as run:
        os.truncate(root / "a", 101_000_000)

    assert run.record.changed == undo(None, root).changed == ["a"]
    assert (root / "a").read_text() == "uncommitted"
    Snapshots(root).forget(["another"])
    redo(None, root)
    assert (root / "a").stat().st_size == 101_000_000


def test_files_without_a_copy_are_named_and_moved_back_but_never_deleted(root, small_limits):
    write(root, {"data/moved": "m" * 51, "data/edited": "e" * 51, "data/packed": "p" * 51})
    with running(root) as run:
        (root / "data/moved").rename(root / "moved")
        write(root, {"data/edited": "E" * 52, "data/packed.gz": "z" * 51})
        (root / "data/packed").unlink()

    assert run.record.notices[0].endswith("cannot restore: data/edited, data/packed, data/packed.gz")
    assert undo(None, root).changed == ["data/moved", "moved"]
    assert texts(root / "data") == {"moved": "m" * 51, "edited": "E" * 52, "packed.gz": "z" * 51}


def test_a_huge_ignored_folder_is_bounded_and_crowds_nothing_out(root, home, small_limits):
    write(root, {f"data/many/{number}": "m" for number in range(7)} | {"data/deep/.env": "key"})
    write(root, {f"data/{number}": str(number) * 30 for number in range(3)})
    with running(root) as run:
        write(root, {"data/deep/.env": "new"})

    assert run.record.changed == ["data/deep/.env"] and run.record.notices[0].endswith("not cover: data/many/")
    assert (
        sum(
            path.read_text().isdigit() and path.stat().st_size == 30
            for path in home.state.glob("snapshots/*/contents/*")
        )
        == 2
    )
    undo(None, root)
    assert (root / "data/deep/.env").read_text() == "key"


def test_a_log_or_database_still_in_use_is_left_and_does_not_stop_the_undo(root):
    write(root, {"server.log": "1", "dev.db": "1"})
    with running(root) as run:
        write(root, {"a": "worker", "server.log": "12", "dev.db": "2"})
    write(root, {"server.log": "123", "dev.db-wal": "3"})

    undone = undo(None, root)

    assert undone.changed == ["a"] and "dev.db, server.log" in undone.notices[0]
    (root / "server.log").unlink()
    assert undo(run.id, root).changed == ["server.log"]


def test_undo_steps_back_and_redo_forward(root):
    for text in "123":
        with running(root):
            write(root, {"a": text})
    seen = [step(None, root) and (root / "a").read_text() for step in (undo, undo, redo, undo, undo)]
    assert seen == ["2", "1", "2", "1", LINES]
    with pytest.raises(TfxError, match="undone already"):
        undo(None, root)
    last = [redo(None, root) for _ in range(3)][-1]
    with pytest.raises(TfxError, match="nothing to redo"):
        redo(None, root)
    assert undo(last.id, root) and (root / "a").read_text() == "2"
    assert redo(None, root) and (root / "a").read_text() == "3"


@pytest.mark.parametrize("then", [undo, redo])
@pytest.mark.parametrize("cut", [undo, redo])
def test_an_interrupted_step_is_finished_or_reversed(root, cut, then):
    for text in ("old", "new"):
        with running(root):
            write(root, {f"many/{number}": text for number in range(6)})
    if cut is redo:
        undo(None, root)
    with killed_after(3, root):
        cut(None, root)
    assert set(texts(root / "many").values()) == {"old", "new", "half"}

    assert len(then(None, root).changed) == 3
    assert list(texts(root / "many").values()) == ["old" if then is undo else "new"] * 6


@pytest.mark.parametrize("command", ["merge up", "switch up", "pull . up", "rebase up"])
def test_what_head_brought_is_not_the_runs(root, home, command):
    home.git("switch", "-c", "up")
    (root / "b").unlink()
    home.commit({"a": "up\n" + LINES, "new/file": "up"})
    upstream = texts(root)
    home.git("switch", "main")
    with running(root) as run:
        home.git(*command.split())
        write(root, {"a": "worker", "made": "worker"})
        home.commit({})

    assert run.record.changed == undo(None, root).changed == ["a", "made"]
    assert texts(root) == upstream


def test_uncommitted_edits_are_kept_through_a_pull_and_restored_after_a_reset(root, home):
    home.git("config", "core.autocrlf", "true")
    home.git("switch", "-c", "up")
    home.commit({"a": "up\n" + LINES})
    home.git("switch", "main")
    (root / "a").write_bytes((root / "a").read_bytes() + b"mine\r\n")
    with running(root) as run:
        home.git("reset", "--hard", "up")

    assert run.record.changed == undo(None, root).changed == ["a"]
    assert (root / "a").read_text() == f"up\n{LINES}mine\n"


def test_a_file_that_a_session_wrote_too_is_left_and_a_workers_own_session_is_no_other(root, monkeypatch):
    def edit(name, text):
        before = authorship.content(str(root / name))
        write(root, {name: text})
        authorship.note_session_edit(str(root / name), before, text.encode())

    edit("b", "earlier")
    with running(root) as run:
        write(root, {"a": "worker"})
        edit("a", "worker and theirs")
        edit("data/notes", "theirs")
        monkeypatch.setenv("TFX_JOBS", f"{run.id}.1")
        edit("b", "worker")

    assert run.record.changed == ["a", "b"] and undo(None, root).changed == ["b"]
    assert [texts(root)[name] for name in ("a", "b", "data/notes")] == ["worker and theirs", "earlier", "theirs"]


def test_ignored_files_that_the_user_edits_in_a_pause_are_not_the_runs(root):
    write(root, {".env": "1", "data/x": "1"})
    with running(root) as run:
        shutil.rmtree(root / "data")
    write(root, {".env": "mine"})
    with Store() as store, TreeWatch(Run(store, run.record)).watching():
        write(root, {"a": "worker"})

    assert undo(None, root).changed == ["a", "data/x"]
    assert (root / ".env").read_text() == "mine"


def test_a_renamed_repository_is_explained(root):
    with running(root) as run:
        write(root, {"a": "worker"})
    moved = root.rename(root.with_name("renamed"))
    for name in (None, run.id):
        with pytest.raises(TfxError) as refusal:
            undo(name, moved)
        assert str(root) in refusal.value.fix and "git" not in refusal.value.fix
    moved.rename(root)
    assert undo(None, root).changed == ["a"]


def test_gc_removes_idle_caches_and_follows_no_link(root, home):
    outside = home.write("outside/file", "mine").parent
    outside.chmod(0o755)
    write(home.state, {"caches/old/go/mod/file": "", "caches/used/file": "", "checks/old": "", "checks/new": ""})
    (home.state / "caches/old/link").symlink_to(outside)
    (home.state / "caches/old/go/mod").chmod(0o555)
    for path in [home.state / "caches/old", home.state / "checks/old", *home.state.glob("caches/old/**/*")]:
        os.utime(path, (1e9, 1e9), follow_symlinks=False)

    gc.collect_unasked()

    assert os.listdir(home.state / "caches") == ["used"] and os.listdir(home.state / "checks") == ["new"]
    assert texts(outside) == {"file": "mine"} and outside.stat().st_mode & 0o777 == 0o755


def test_a_full_store_loses_its_older_runs_but_not_todays(root, monkeypatch):
    monkeypatch.setattr(gc, "MAX_STORE_BYTES", 0)
    for days in (2, 0):
        with running(root) as run:
            write(root, {"a": str(days)})
            run.store.query("UPDATE runs SET started = started - ? WHERE id = ?", days * 86400, run.id)
        with Store() as store:
            Run(store, run.record).update(ended=run.record.ended - days * 86400)
    gc.collect_unasked()
    assert [left.id for left in lookup.latest_receipts(root, 9)] == [run.id]
