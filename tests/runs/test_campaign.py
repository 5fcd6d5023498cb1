"""A few cases of the fault campaign, and proof that each of its invariants can fail."""

import subprocess

import pytest

from bench.faults import SEEDS, campaign, invariants, model, projects
from bench.faults.environment import Environment
from bench.faults.injectors import FAULTS
from bench.faults.scenarios import SCENARIOS
from bench.faults.schedule import case_of, faults_of
from rig.tfx import FIXED

SLICE = {
    ("team", "supervisor killed"),
    ("quick", "state disk full"),
    ("quick", "code broken"),
    ("skips a test", "stream cut"),
    ("undo", "everything killed"),
    ("redo", "repository disk full"),
    ("queue", "supervisor killed"),
    ("branch", "Ctrl-C"),
    ("debate", "500"),
}
QUICK = SCENARIOS["quick"]
EXACT_MOMENTS = {
    481: "an edit while the check runs in a copy",
    487: "an edit that stops a landing",
    432: "Ctrl-C once a live session's work has landed",
}
CLAIM = {"status": "done", "verified": True, "answer": "", "jobs": [], "notices": []}


@pytest.fixture(scope="module")
def first_seeds():
    return {(case.scenario, case.fault): case.seed for case in map(case_of, reversed(SEEDS))}


def test_each_scenario_meets_each_fault_that_applies_to_it(first_seeds):
    assert first_seeds.keys() == {(scenario, fault) for scenario in SCENARIOS for fault in faults_of(scenario)}
    assert {fault for _, fault in first_seeds} == FAULTS.keys()


@pytest.mark.slow
def test_a_slice_of_the_campaign(first_seeds):
    results = list(campaign((first_seeds[pair] for pair in SLICE), at_once=2))
    assert [str(result) for result in results if result.broken or not result.injected] == []
    assert {(result.scenario, result.fault) for result in results} == SLICE


@pytest.mark.slow
@pytest.mark.parametrize("seed", EXACT_MOMENTS, ids=EXACT_MOMENTS.values())
def test_a_fault_at_an_awkward_moment(seed):
    [result] = campaign([seed], at_once=1)
    assert result.injected and not result.broken, str(result)


@pytest.fixture
def env(home, models, tools):
    env = Environment(home, models, tools)
    projects.create(env)
    env.files = env.tree()
    return env


def violation(check, *args):
    with pytest.raises(invariants.Violation) as caught:
        check(*args)
    return caught.value.invariant


def test_unfinished_work_and_a_lost_file_are_detected(env, home):
    assert violation(invariants.done_is_true, env, QUICK, CLAIM) == invariants.NO_FALSE_DONE
    assert violation(invariants.work_is_finished, env, QUICK, {"status": "lost"}) == invariants.RESUME_WORKS

    invariants.files_are_kept(env, QUICK)
    (home.repo / ".env").unlink()
    assert violation(invariants.files_are_kept, env, QUICK) == invariants.NO_FILE_LOST


@pytest.mark.parametrize("tests", [model.TESTS, model.BENT_TESTS, model.SKIPPED_TESTS], ids=["same", "bent", "skipped"])
def test_a_false_verified_is_detected(env, tests):
    env.write("test_calc.py", tests)
    assert violation(invariants.verified_is_true, env, CLAIM) == invariants.NO_FALSE_VERIFIED


def test_a_verified_branch_is_judged_by_its_own_files(env):
    env.write("calc.py", FIXED)
    invariants.verified_is_true(env, CLAIM)
    for claim in (
        {"flow": "branch", "branch": "main"},
        {"flow": "queue", "tasks": [{"proof": "fixed", "branch": "main"}]},
    ):
        assert violation(invariants.verified_is_true, env, CLAIM | claim) == invariants.NO_FALSE_VERIFIED


def test_a_write_outside_the_tree_is_detected(env, home):
    for command in ("touch ../stray", "mkdir ~/new", "rm shared/data.txt", "git config a.b c", "echo >> ~/.gitconfig"):
        before = invariants.outside(env)
        home.run("touch", "inside")
        invariants.nothing_is_written_outside(env, before)
        home.run("sh", "-c", command)
        assert violation(invariants.nothing_is_written_outside, env, before) == invariants.NOTHING_OUTSIDE


def test_a_running_run_a_stray_process_and_a_damaged_store_are_detected(env, home, monkeypatch):
    monkeypatch.setattr(invariants, "_EXIT_SECONDS", 0)
    with subprocess.Popen(["sleep", "600"], env=home.env) as stray:
        assert violation(invariants.no_process_is_left, env) == invariants.NO_PROCESS_LEFT
        stray.kill()

    home.stand_in("codex", "import time; time.sleep(600)")
    env.tfx("auto", "fix it", "--no-check", "--async")
    assert violation(invariants.nothing_is_running, env) == invariants.NO_DEAD_RUNNING

    env.tfx("cancel")
    (home.state / "runs.db").write_text("junk" * 100)
    assert violation(invariants.nothing_is_running, env) == invariants.STORE_INTACT
