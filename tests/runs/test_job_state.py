"""A run's state is true, and its processes end with it."""

import json
import os
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rig import faulty
from rig.home import until
from rig.replies import Hang
from rig.session import hook
from rig.tfx import BROKEN, fix

# One deaf to TERM, one in a session of its own, and one that has shed our environment and its parent too.
STRAYS = """
subprocess.Popen(["sh", "-c", "trap '' TERM; sleep 600"])
subprocess.Popen(["sleep", "600"], start_new_session=True)
subprocess.run(["sh", "-c", "setsid sleep 600 &"], env={key: os.environ[key] for key in ("PATH", "TMUX_TMPDIR")})
open("started", "w").close()
say("half way")
"""


@pytest.fixture
def hung(tfx, home, models):
    """Starts a run in the foreground whose real Codex has made its edit and now waits for the model."""
    models.codex.answers(fix(home), Hang())
    with tfx.spawn("auto", "fix it") as foreground:
        until(lambda: len(models.codex.requests) == 2)
        yield foreground
        foreground.kill()


@pytest.mark.parametrize(("ending", "outcome"), [("finish", "ok"), ("cancel", "cancelled"), ("ceiling", "timeout")])
def test_no_process_of_a_job_outlives_it(tfx, home, ending, outcome):
    faulty.codex(home, STRAYS + ("finish()" if ending == "finish" else "time.sleep(600)"))
    tfx("auto", "fix it", "--async", env={"TFX_HARD_CEILING_SEC": "2" if ending == "ceiling" else "0"})
    until((home.repo / "started").exists)
    assert tfx("cancel" if ending == "cancel" else "wait").jobs("outcome") == [outcome]
    assert home.processes() == []


def test_a_killed_supervisor_is_lost_at_once_and_its_work_can_be_undone(tfx, home, hung):
    running = tfx("result")
    assert (running["status"], running.exit_code) == ("running", 75)
    os.kill(running["pid"], signal.SIGKILL)

    lost = json.loads(hung.communicate()[0])

    assert (lost["status"], lost["changed"], hung.returncode) == ("lost", ["calc.py"], 1)
    assert "codex starts" in Path(lost["log_path"]).read_text()
    assert tfx.leaves_no_process()
    tfx("undo")
    assert (home.repo / "calc.py").read_text() == BROKEN


def test_a_reused_pid_is_neither_trusted_nor_signalled(tfx, home, hung):
    hung.kill()
    os.kill(tfx("result")["pid"], signal.SIGKILL)
    with sqlite3.connect(home.state / "runs.db") as store:
        store.execute("UPDATE runs SET record = json_set(record, '$.pid', ?)", [os.getpid()])
    assert until(lambda: tfx("status")["runs"][0]["status"] != "running", seconds=10)
    assert tfx("cancel")["status"] == "lost"


def test_a_new_writer_first_ends_the_worker_of_a_lost_run(tfx, home):
    faulty.codex(
        home, "while 'first' in prompt: open('first', 'a').write('x'); time.sleep(0.01)\ntime.sleep(0.3); finish()"
    )
    lost = tfx("auto", "fix the first thing", "--async")
    until((home.repo / "first").exists)
    os.kill(lost["pid"], signal.SIGKILL)
    assert tfx("auto", "fix the other thing")["changed"] == []


def test_ctrl_c_cancels(tfx, hung):
    os.killpg(hung.pid, signal.SIGINT)
    run = json.loads(hung.communicate()[0])
    assert (run["status"], run["changed"]) == ("cancelled", ["calc.py"])
    assert tfx.leaves_no_process()


@pytest.mark.parametrize("loss", [signal.SIGHUP, signal.SIGKILL])
def test_losing_the_shell_does_not(tfx, home, hung, loss):
    os.killpg(hung.pid, loss)
    hung.wait()
    waited = tfx("wait", "--timeout", "0.3")
    assert (waited["status"], waited.exit_code) == ("running", 75)
    assert tfx("undo").exit_code == 75
    assert tfx("gc", "--older-than", "0")["removed"] == []
    assert tfx("cancel", waited["id"], cwd=home.path)["status"] == "cancelled"


def test_a_second_writer_waits_for_the_tree(tfx, models, hung):
    first = tfx("result")["id"]
    models.codex.answers("Nothing to do.", when="other thing")
    second = tfx("auto", "fix the other thing", "--async")["id"]
    assert until(lambda: "waiting for another run" in tfx("status", second)["activity"])
    tfx("cancel", first)
    assert tfx("wait", second)["changed"] == []


@pytest.mark.parametrize(
    ("body", "outcome", "said", "answer"),
    [
        ("pass", "empty", "without an answer", ""),
        ("finish('  ')", "empty", "without an answer", "  "),
        ("print('prose'); print('{\"type\": 7'); say('cut')", "malformed", "closing event", "cut"),
        ("say('so far'); time.sleep(600)", "stalled", "silent for 3 s", "so far"),
        ("time.sleep(600)", "stalled", "printed nothing", ""),
    ],
)
def test_a_worker_that_gives_no_whole_answer_has_failed(tfx, home, body, outcome, said, answer):
    faulty.codex(home, body)
    tfx.configure("[limits]\nstall_seconds = 3\nstart_seconds = 2.5")
    run = tfx("auto", "fix it", "--check", "true")
    assert (run["status"], run["verified"], run.jobs("outcome"), run["answer"]) == ("failed", None, [outcome], answer)
    assert said in run["error"]["message"]


def test_a_worker_that_keeps_printing_is_not_stalled(tfx, home):
    faulty.codex(home, "for _ in range(20): say('working'); time.sleep(0.2)\nfinish()")
    assert tfx("auto", "fix it", env={"TFX_STALL_THRESHOLD": "3"})["status"] == "done"


@pytest.mark.extended
def test_fifty_instant_failures_at_once_are_all_recorded_and_one_damaged_run_harms_no_other(tfx, home):
    faulty.codex(home, "sys.exit('no luck')")
    with ThreadPoolExecutor(30) as pool:
        started = [run["id"] for run in pool.map(lambda _: tfx("auto", "fix it"), range(50))]
    for path in filter(Path.is_file, (home.state / "runs" / started[0]).rglob("*")):
        path.write_bytes(b"")

    runs = tfx("status")["runs"]

    assert sorted(run["id"] for run in runs) == sorted(started)
    assert all(run["status"] == "failed" and "no luck" in run["error"]["message"] for run in runs)


def test_long_output_stays_in_files(tfx, home):
    faulty.codex(home, "print('x' * 7_000_000); finish('start ' + 'y' * 100_000 + ' end')")
    run = tfx("auto", "fix it")
    assert run["answer"].startswith("start") and len(json.dumps(run)) < 16_000
    assert Path(run["answer_path"]).read_text().endswith(" end")


def test_logs_can_be_followed_to_the_end(tfx, home):
    faulty.codex(home, "time.sleep(1); open('new', 'w').close(); finish()")
    tfx("auto", "fix it", "--async", "--check", "true")
    log = tfx.text("logs", "-f").stdout
    assert log.index("codex starts") < log.index("check-work-1 passed") and log.endswith("done\n")


def test_a_worker_does_not_inherit_what_is_the_callers_own(tfx, home):
    faulty.codex(home, "finish(' '.join(os.environ))")
    callers = {"CLAUDECODE": "1", "GIT_INDEX_FILE": "/none", "CLAUDE_CODE_MESSAGING_TOKEN": "made-up"}
    names = tfx("auto", "fix it", env={**callers, "MINE": "1"})["answer"].split()
    assert "MINE" in names and not callers.keys() & names


def test_a_run_and_its_result_outlive_any_session_even_their_own(tfx, home):
    faulty.codex(home, "while not os.path.exists('../go'): time.sleep(0.02)\nfinish('still here')")
    tfx("auto", "explain it", "--async", env={"CLAUDE_CODE_SESSION_ID": "A"})
    for session in "BA":
        hook(home, "SessionEnd", session, reason="clear")
    (home.root / "go").touch()
    assert tfx("wait")["answer"] == "still here"
