"""The supervisor as Windows starts it, with the real Codex behind an npm shim."""

import psutil
import pytest

from rig.home import PINNED_CLIS, until
from rig.replies import Hang
from rig.tfx import CHECK, FIXED, fix
from tfx_plugin.runs.process import start_detached
from tfx_plugin.runs.store import Store
from tfx_plugin.state import locks


@pytest.fixture
def shim(tfx, home):
    home.env["TFX_NO_FORK"] = "1"
    home.uninstall("codex", "claude", "gemini")
    text = 'SET "_prog=%dp0%\\node.exe"\r\n"%_prog%"  "%dp0%\\node_modules\\@openai\\codex\\bin\\codex.js" %*\r\n'
    path = home.write("Jo & Al 100%/npm/codex.cmd", text)
    path.chmod(0o755)
    (path.parent / "node_modules").symlink_to(PINNED_CLIS.parent)
    tfx.configure(f'[lanes.codex]\nbinary = "{path}"\n')
    return path


def supervisor_of(run):
    with Store() as store:
        return psutil.Process(store.get(run["id"]).pid)


def test_a_run_is_owned_from_its_start_then_lost_resumed_and_proved(tfx, home, models, shim):
    models.codex.answers(Hang())
    run = tfx("auto", 'fix "add" & %PATH%', "--cli", "codex", "--check", CHECK, "--async")
    assert run["status"] == tfx("status", run["id"])["status"] == "running"
    until(lambda: models.codex.requests)
    supervisor = supervisor_of(run)
    assert supervisor.cmdline()[-2:] == ["-m", "tfx_plugin.runs.supervisor"]

    supervisor.kill()
    assert tfx("wait", run["id"])["status"] == "lost"
    models.codex.answers(fix(home), "Fixed.")
    resumed = tfx("resume", run["id"])

    assert (resumed["status"], resumed["changed"]) == ("done", ["calc.py"])
    assert (home.repo / "calc.py").read_text() == FIXED
    assert 'fix "add" & %PATH%' in models.codex.requests[0].text.replace('\\"', '"')
    assert tfx.leaves_no_process()


def test_cancel_ends_the_whole_tree(tfx, models, shim):
    models.codex.answers(Hang())
    run = tfx("auto", "fix it", "--cli", "codex", "--async")
    until(lambda: models.codex.requests)

    assert tfx("cancel", run["id"])["status"] == "cancelled"
    assert tfx.leaves_no_process()


def test_doctor_finds_what_a_launch_runs(tfx, shim):
    found = next(finding for finding in tfx("doctor")["findings"] if finding["subject"] == "codex")
    assert found["level"] == "ok" and "codex.cmd" in found["message"]


def test_the_lock_is_held_before_the_process_has_run_a_line_and_until_it_ends(home, monkeypatch):
    monkeypatch.setenv("TFX_NO_FORK", "1")
    path = str(home.root / "lock")
    with locks.hold(path) as lock, (home.root / "log").open("ab") as log:
        start_detached("timeit", "import time; time.sleep(600)", lock=lock, log=log)
    assert locks.is_held(path)

    [process] = until(lambda: [process for process in home.processes() if "timeit" in process.cmdline()])
    assert process not in psutil.Process().children(recursive=True)
    process.kill()
    until(lambda: not locks.is_held(path))
