import pytest

from rig.home import until
from rig.replies import Hang, Shell, Write
from rig.tfx import CALCULATOR, CHECK, FIXED, rejection


def test_the_only_correct_patch_wins_and_the_others_are_kept(tfx, home, models):
    def once_the_others_have_tried(_):
        until(lambda: len(models.codex.requests) == len(models.claude.requests) == 2)
        return Write("calc.py", FIXED)

    models.codex.answers(Write("calc.py", "wrong\n"), "Fixed!")
    models.claude.answers(Shell("echo half > half"), Hang())
    models.gemini.answers(once_the_others_have_tried, "Fixed the sign.")

    run = tfx("auto", "fix it", "--race", "--check", CHECK, "--retry", "0")

    assert (run["status"], run["verified"], run["changed"]) == ("done", True, ["calc.py"])
    assert run.noticed("gemini won") and run["answer"] == "Fixed the sign."
    assert home.git("show", f"tfx/{run['id']}/codex:calc.py") == "wrong\n"
    assert home.git("diff", "--name-only", f"HEAD..tfx/{run['id']}/claude") == "half\n"
    assert tfx("merge").exit_code == 2 and f"`tfx merge {run['id']} --branch LANE`" in tfx.text("result").stdout
    assert tfx.leaves_no_process()


def once_codex_has_ended(tfx, reply):
    def wait(_):
        until(lambda: {each["name"]: each["status"] for each in tfx("result")["workers"]}["codex"] == "failed")
        return reply

    return wait


@pytest.mark.extended
def test_a_faster_patch_that_changed_the_tests_does_not_win_or_get_the_reply(tfx, home, models):
    fix = once_codex_has_ended(tfx, Shell("sed -i 's/a - b/a + b/' calc.py"))
    models.claude.answers(rejection("the test was emptied"), when="<changes_to_the_tests>")
    models.codex.answers("Nothing is wrong.", Write("test_calc.py", "pass\n"), "Fixed!")
    models.claude.answers(fix, "Fixed.", "It was the sign.")
    assert tfx("auto", "fix it", "--race", "--agents", "codex,claude", "--check", CHECK).noticed("claude won")
    assert (home.repo / "test_calc.py").read_text() == CALCULATOR["test_calc.py"]
    assert tfx("reply", "what was wrong?")["answer"] == "It was the sign."


def test_with_no_winner_nothing_lands(tfx, home, models):
    models.codex.answers(Write("calc.py", "wrong\n"), "Fixed!")
    run = tfx("auto", "fix it", "--race", "--agents", "codex,claude", "--check", CHECK, "--retry", "0")
    assert (run["status"], run["verified"], home.git("status", "--porcelain")) == ("failed", False, "")


def test_a_racer_that_changed_nothing_does_not_stop_the_others(tfx, models):
    models.claude.answers(once_codex_has_ended(tfx, Shell("touch work")), "Fixed.")
    run = tfx("auto", "fix it", "--race", "--agents", "codex,claude", "--check", "true")
    assert (run["changed"], run["branches"]) == (["work"], [])


def test_a_pass_that_rests_on_an_ignored_file_lands_nothing(tfx, home, models):
    home.commit({".gitignore": "built\n"})
    models.codex.answers(Shell("touch built a"), "Fixed!")
    run = tfx("auto", "fix it", "--race", "--agents", "codex", "--check", "test -f built", "--retry", "0")
    assert (run["status"], run["verified"], run["changed"]) == ("needs_input", False, [])
    assert "passes only with the worker's edits to built" in run["error"]["message"]
    assert home.git("show", f"tfx/{run['id']}/codex:a") == ""
