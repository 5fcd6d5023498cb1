import os
import time

import pytest

from rig import faulty
from rig.home import until
from rig.replies import Shell
from rig.session import hook
from rig.tfx import BROKEN, FIXED, fix
from tfx_plugin.runs.store import Store


@pytest.fixture
def run(tfx, home, models):
    """A run that overwrote staged work, removed an untracked file and added another."""
    home.write(home.repo / "calc.py", BROKEN + "# mine\n")
    home.git("add", "calc.py")
    home.write(home.repo / "notes.txt", "unsaved thoughts\r\n")
    models.codex.answers(fix(home), Shell("rm notes.txt; echo new > new.txt"), "Done.")
    return tfx("auto", "fix it")


def test_undo_brings_back_uncommitted_work_and_can_be_undone(tfx, home, run):
    index = (home.repo / ".git/index").read_bytes()
    home.write(home.repo / "later.txt", "written since")
    assert "+    return a + b" in tfx.text("diff").stdout

    undone = tfx("undo")

    assert undone["changed"] == run["changed"] == ["calc.py", "new.txt", "notes.txt"]
    assert (home.repo / "calc.py").read_text() == BROKEN + "# mine\n"
    assert (home.repo / "notes.txt").read_bytes() == b"unsaved thoughts\r\n"
    assert (home.repo / "later.txt").exists() and not (home.repo / "new.txt").exists()
    assert (home.repo / ".git/index").read_bytes() == index
    assert "already" in tfx("undo", run["id"])["error"]["message"]
    assert tfx("undo", undone["id"])["status"] == "done"
    assert (home.repo / "calc.py").read_text() == FIXED


def test_undo_refuses_whole_where_a_file_was_edited_since(tfx, home, run):
    home.write(home.repo / "new.txt", "mine now")
    refusal = tfx("undo", run["id"][:4])
    assert refusal.exit_code == 1 and "new.txt" in refusal["error"]["message"]
    assert (home.repo / "calc.py").read_text() == FIXED
    assert [listed["id"] for listed in tfx("status")["runs"]] == [run["id"]]


def test_ignored_files_are_listed_restored_and_never_shown(tfx, home):
    home.commit({".gitignore": ".env\n*.db\n"})
    home.write(home.repo / ".env", "KEY=made-up")
    home.write(home.repo / "dev.db", "rows")
    faulty.codex(home, "open('.env', 'w').write('KEY=other'); os.remove('dev.db'); finish()")

    assert tfx("auto", "fix it", "--no-check")["changed"] == [".env", "dev.db"]
    diff = tfx.text("diff").stdout
    assert ".env" in diff and "dev.db" in diff and "KEY" not in diff and "rows" not in diff
    assert tfx("undo")["changed"] == [".env", "dev.db"]
    assert [(home.repo / name).read_text() for name in (".env", "dev.db")] == ["KEY=made-up", "rows"]
    assert [run["undone"] for run in tfx("status")["runs"]] == [False, True]
    assert "done, undone" in tfx.text("status").stdout
    assert "redid" in tfx.text("redo").stdout and not (home.repo / "dev.db").exists()


def test_what_another_session_wrote_during_a_run_is_left_alone(tfx, home):
    faulty.codex(home, "open('new', 'w').close()\nwhile not os.path.exists('../go'): time.sleep(0.02)\nfinish()")
    tfx("auto", "fix it", "--no-check", "--async")
    until((home.repo / "new").exists)
    notes = home.write(home.repo / "notes.md", "theirs")
    edit = {"tool_input": {"file_path": str(notes)}, "tool_response": {"type": "create"}}
    hook(home, "PostToolUse", "other", tool_name="Write", **edit)
    (home.root / "go").touch()

    assert tfx("wait")["changed"] == tfx("undo")["changed"] == ["new"]
    assert notes.read_text() == "theirs"


def test_a_reader_copies_nothing_and_old_runs_go_unasked(tfx, home):
    home.write(home.repo / "grows.db", "1")
    faulty.codex(home, "open('grows.db', 'a').write('2'); finish()")
    old = tfx("auto", "explain it")
    assert old["changed"] == ["grows.db"] and not (home.state / "snapshots").exists()
    assert "read-only" in tfx("undo", old["id"])["error"]["message"]

    long_ago = time.time() - 31 * 86400
    with Store() as store:
        store.query("UPDATE runs SET started = ?1, record = json_set(record, '$.ended', ?1)", long_ago)
    os.utime(home.state / "gc.log", (long_ago, long_ago))
    new = tfx("auto", "explain it")

    assert tfx.leaves_no_process()
    assert [run["id"] for run in tfx("status")["runs"]] == [new["id"]]


def test_gc_takes_only_old_runs_and_their_files(tfx, home, run):
    assert tfx("gc")["removed"] == []
    assert tfx("gc", "--older-than", "0", "--dry-run")["removed"] == [run["id"]]
    assert tfx("gc", "--older-than", "0")["removed"] == [run["id"]]
    assert tfx("status")["runs"] == []
    assert not any((home.state / "runs").iterdir())
    assert (home.repo / "calc.py").read_text() == FIXED
