import os
import signal
import time

import pytest

from rig import codex_account, faulty
from rig.home import until
from rig.replies import Hang, Write
from rig.tfx import BROKEN, CHECK, fix


@pytest.mark.extended
def test_a_cancelled_run_goes_on_and_what_the_user_did_meanwhile_stays_theirs(tfx, home, models):
    models.codex.answers(Write("new/first.txt", "1\n"), "Tried.", Hang(), fix(home), "Fixed.")
    tfx("auto", "fix it", "--check", CHECK, "--async")
    until(lambda: len(models.codex.requests) == 3)
    assert tfx("resume").exit_code == 75
    tfx("cancel")
    home.write(home.repo / "mine.txt", "mine")

    run = tfx("resume")

    assert (run["status"], run["verified"], run["changed"]) == ("done", True, ["calc.py", "new/first.txt"])
    assert run.jobs("outcome") == ["ok", "cancelled", "ok"]
    assert tfx("resume").exit_code == 2
    tfx("undo")
    assert home.git("status", "--porcelain") == "?? mine.txt\n"


def test_a_job_that_finished_after_its_supervisor_died_is_not_repeated(tfx, home):
    faulty.codex(home, "os.kill(os.getppid(), 9); finish('all done'); open('../ended', 'w').close()")
    tfx("auto", "fix it", "--async")
    until((home.root / "ended").exists)
    run = tfx("resume")
    assert (run["status"], run["answer"], run.jobs("outcome")) == ("done", "all done", ["ok"])


def test_a_pass_from_before_the_loss_does_not_vouch_for_a_tree_that_changed(tfx, home, models):
    models.codex.answers(fix(home), "Fixed.", when="role of executor")
    models.claude.answers('{"approve": true, "reasons": ""}', Hang(), '{"approve": true, "reasons": ""}')
    started = tfx("auto", "fix it", "--mode", "deep", "--check", CHECK, "--async")
    until(lambda: len(models.claude.requests) == 2)
    os.kill(started["pid"], signal.SIGKILL)
    assert tfx("wait")["verified"]
    home.write(home.repo / "calc.py", BROKEN)
    run = tfx("resume")
    assert (run["status"], run["verified"]) == ("failed", False)


def test_a_resumed_escalation_does_not_go_back_to_a_lane_that_it_left_at_a_limit(tfx, home, models):
    models.codex.answers(codex_account.usage_limit(int(time.time()) + 7200), "Back.")
    models.claude.answers(fix(home), "Fixed.")
    check = f"{CHECK} && {{ test -e ../died || {{ touch ../died; kill -9 $PPID; }}; }}"
    assert (
        tfx("auto", "fix it", "--retry", "auto-escalate", "--check", check, "--check-access", "full")["status"]
        == "lost"
    )
    run = tfx("resume")
    assert (run["verified"], run.jobs("lane", "outcome")) == (True, [("codex", "quota"), ("claude", "ok")])
