import pytest

from rig.replies import Shell
from rig.tfx import BROKEN, FIXED, fix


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


def test_gc_takes_only_old_runs_and_their_files(tfx, home, run):
    assert tfx("gc")["removed"] == []
    assert tfx("gc", "--older-than", "0", "--dry-run")["removed"] == [run["id"]]
    assert tfx("gc", "--older-than", "0")["removed"] == [run["id"]]
    assert tfx("status")["runs"] == []
    assert not any((home.state / "runs").iterdir())
    assert (home.repo / "calc.py").read_text() == FIXED
