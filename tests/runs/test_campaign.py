"""A few cases of the fault campaign, and proof that each of its invariants can fail."""

import subprocess

import pytest

from bench.faults import campaign, invariants
from bench.faults.environment import Environment
from bench.faults.scenarios import SCENARIOS

# A team's supervisor is killed, the state disk fills, a debate's stream is cut, and the real Codex gets a 500.
SEEDS = (5, 32, 74, 112)


@pytest.mark.slow
def test_a_slice_of_the_campaign():
    results = list(campaign(SEEDS))
    assert [str(result) for result in results if result.broken or not result.injected] == []
    assert len({result.fault for result in results}) == len(SEEDS)


@pytest.fixture
def env(tfx, home, models):
    env = Environment(home, models, SCENARIOS["quick"])
    env.write("notes.txt", "mine")
    return env


def violation(check, *args):
    with pytest.raises(invariants.Violation) as caught:
        check(*args)
    return caught.value.invariant


def test_a_violation_of_each_invariant_is_detected(env, home, monkeypatch):
    claim = {"status": "done", "verified": True, "answer": "", "jobs": []}
    assert violation(invariants.done_is_true, env, claim) == invariants.NO_FALSE_DONE
    assert violation(invariants.work_is_finished, env, {"status": "lost"}) == invariants.RESUME_WORKS

    (home.repo / "notes.txt").write_text("")
    assert violation(invariants.files_are_kept, env) == invariants.NO_FILE_LOST

    monkeypatch.setattr(invariants, "_EXIT_SECONDS", 0)
    home.stand_in("codex", "import time; time.sleep(600)")
    env.tfx("auto", "fix it", "--async")
    assert violation(invariants.nothing_is_running, env) == invariants.NO_DEAD_RUNNING

    env.tfx("cancel")
    with subprocess.Popen(["sleep", "600"], env=home.env) as stray:
        assert violation(invariants.nothing_is_running, env) == invariants.NO_PROCESS_LEFT
        stray.kill()

    (home.state / "runs.db").write_text("junk" * 100)
    assert violation(invariants.nothing_is_running, env) == invariants.STORE_INTACT
