"""What differs on macOS, as far as Linux can show it. tests/windows/under_wine.py has a disk that ignores case."""

import os
import subprocess
import sys
import unicodedata

import psutil
import pytest

from rig.home import until
from rig.replies import Shell
from rig.tfx import CHECK, FIXED
from tfx_plugin.lanes import gemini_guard
from tfx_plugin.runs import orphans, process
from tfx_plugin.runs.run import PARENT_JOBS

COMPOSED = "한글 café.txt"
DECOMPOSED = unicodedata.normalize("NFD", COMPOSED)
BINDS = "python3 -c \"import os, socket; socket.socket(socket.AF_UNIX).bind(os.environ['TMPDIR'] + '/s')\""


def test_macos_never_forks(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert not process.can_fork()


def test_a_process_that_psutil_cannot_describe_does_not_stop_the_clean_up(monkeypatch):
    environ = psutil.Process.environ
    with subprocess.Popen(["sleep", "30"], env=os.environ | {PARENT_JOBS: "macos0.1"}) as ours:
        # For an instant after exec, the kernel shows no variables.
        until(lambda: PARENT_JOBS in psutil.Process(ours.pid).environ())

        def only_ours(each):
            if each.pid != ours.pid:
                raise SystemError("<built-in function proc_environ> returned a result with an exception set")
            return environ(each)

        monkeypatch.setattr(psutil.Process, "environ", only_ours)
        orphans.stop_owned("macos0")
        assert ours.wait() < 0


def test_a_spawned_run_is_undone_with_such_names_and_a_long_temp_folder(tfx, home, models):
    (temp := home.root / ("t" * 110)).mkdir()
    home.env |= {"TFX_NO_FORK": "1", "TMPDIR": str(temp)}
    home.commit({DECOMPOSED: "mine", "notes.txt": "notes"})
    home.git("config", "core.ignorecase", "true")
    home.git("config", "core.precomposeunicode", "true")
    rename = f"mv '{DECOMPOSED}' '{COMPOSED}'; mv notes.txt Notes.txt; echo more >> Notes.txt"
    models.codex.answers(Shell(f"{rename}; printf '{FIXED}' > calc.py"), "Done.")

    run = tfx(
        "auto",
        "fix it",
        "--cli",
        "codex",
        "--access",
        "full",
        "--check-access",
        "write",
        "--check",
        f"{BINDS} && {CHECK}",
    )

    assert run["status"] == "done"
    assert set(run["changed"]) == {"calc.py", DECOMPOSED, COMPOSED, "notes.txt", "Notes.txt"}
    tfx("undo", run["id"])
    assert {path.name: path.read_text() for path in home.repo.glob("*.txt")} == {
        DECOMPOSED: "mine",
        "notes.txt": "notes",
    }


def test_a_socket_path_that_is_too_long_is_explained(tfx, home):
    home.env["XDG_STATE_HOME"] = str(home.root / ("s" * 110))
    error = tfx("hub", "start", "--socket")["error"]
    assert "too long" in error["message"] and "--socket" in error["message"] + error["fix"]


@pytest.mark.parametrize("name", [".GIT/config", "sub/.Gemini/settings.json", ".agent\u017f/x"])
def test_geminis_guard_knows_a_protected_folder_in_any_case(tmp_path, name):
    limits = {"tools": ["write_file"], "cwd": str(tmp_path), "added": [], "caches": [], "fixed": []}
    assert "no worker may change it" in gemini_guard.refusal("write_file", {"file_path": name}, limits)
    assert gemini_guard.refusal("write_file", {"file_path": DECOMPOSED}, limits) is None
