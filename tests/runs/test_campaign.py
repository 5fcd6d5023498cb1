"""A slice of the fault campaign, and proof that its judges can find fault."""

import subprocess

import pytest

from bench.faults import campaign, promises
from bench.faults.scenes import SCENES
from bench.faults.stage import Stage

# A team's supervisor is killed, the state disk fills, a debate's stream is cut, and the real Codex gets a 500.
SEEDS = (5, 32, 74, 112)


def test_a_slice_of_the_campaign():
    reports = list(campaign(SEEDS))
    assert [str(report) for report in reports if report.broken or not report.struck] == []
    assert len({report.fault for report in reports}) == len(SEEDS)


@pytest.fixture
def stage(tfx, home, models):
    stage = Stage(home, models, SCENES["quick"])
    stage.write("notes.txt", "mine")
    return stage


def breach(judge, *args):
    with pytest.raises(promises.Breach) as caught:
        judge(*args)
    return caught.value.promise


def test_each_promise_can_be_seen_broken(stage, home, monkeypatch):
    claim = {"status": "done", "verified": True, "answer": "", "jobs": []}
    assert breach(promises.done_is_true, stage, claim) == promises.NO_FALSE_DONE
    assert breach(promises.work_is_finished, stage, {"status": "lost"}) == promises.RESUME_WORKS

    (home.repo / "notes.txt").write_text("")
    assert breach(promises.files_are_kept, stage) == promises.NO_FILE_LOST

    monkeypatch.setattr(promises, "_LINGERING_SECONDS", 0)
    home.stand_in("codex", "import time; time.sleep(600)")
    stage.tfx("auto", "fix it", "--async")
    assert breach(promises.all_is_at_rest, stage) == promises.NO_DEAD_RUNNING

    stage.tfx("cancel")
    with subprocess.Popen(["sleep", "600"], env=home.env) as stray:
        assert breach(promises.all_is_at_rest, stage) == promises.NO_PROCESS_LEFT
        stray.kill()

    (home.state / "runs.db").write_text("junk" * 100)
    assert breach(promises.all_is_at_rest, stage) == promises.STORE_INTACT
