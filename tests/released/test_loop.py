"""An advisor loop that the release's hooks began, and this code's hooks go on with."""

import pytest

from rig.home import PROJECT
from rig.released import hook, losses
from rig.tfx import CHECK, FIXED, rejection


@pytest.fixture
def offered(old, home):
    """A loop that waits for the user to approve its check."""
    home.write(home.repo / "ANCHOR.md", f"---\ncheck: {CHECK}\nrounds: 7\nhours: 5\n---\nAdd up.\nKeep to cents.\n")
    type_command(home, old.root, "launch")


def type_command(home, root, words):
    return hook(home, root, "UserPromptExpansion", command_name="triflux:tfx-loop", command_args=words)


def advise(home, root, advice):
    hook(home, root, "PreToolUse", tool_name="Agent", tool_input={"subagent_type": "triflux:advisor"})
    hook(home, root, "SubagentStop", agent_type="triflux:advisor", last_assistant_message=advice)


def loop_status(tfx):
    (loop,) = tfx("loop", "status")["loops"]
    return loop["status"], loop["round"], loop["max_rounds"], loop["check"]


def test_a_loop_keeps_its_anchor_round_and_log_and_goes_on(old, tfx, home, offered):
    type_command(home, old.root, "approve")
    hook(home, old.root, "Stop")
    advise(home, old.root, "Mend the sign.\nVERDICT: CONTINUE")
    (home.repo / "ANCHOR.md").unlink()

    assert losses(old("loop", "log"), tfx("loop", "log")) == []
    assert "Mend the sign." in str(tfx("loop", "log")["log"])
    assert loop_status(tfx) == loop_status(old) == ("on", 1, 7, CHECK)
    assert hook(home, PROJECT, "Stop")["decision"] == "block"
    assert loop_status(tfx) == ("on", 2, 7, CHECK)
    assert "Keep to cents." in str(hook(home, PROJECT, "SessionStart", source="compact"))


def test_a_passed_check_and_the_advisors_verdict_still_end_the_loop(old, tfx, home, offered):
    type_command(home, old.root, "approve")
    home.write(home.repo / "calc.py", FIXED)
    hook(home, old.root, "Stop")
    assert old("loop", "check")["passed"]
    advise(home, old.root, "VERDICT: DONE")

    hook(home, PROJECT, "Stop")

    assert loop_status(tfx) == ("done", 1, 7, CHECK)


def test_a_loop_that_was_switched_off_stays_off(old, tfx, home, offered):
    type_command(home, old.root, "approve")
    old("loop", "off")

    assert "decision" not in hook(home, PROJECT, "Stop")
    assert loop_status(tfx) == ("off", 0, 7, CHECK)


def test_a_loop_that_waits_for_approval_can_be_approved(tfx, home, offered):
    type_command(home, PROJECT, "approve")

    assert loop_status(tfx) == ("on", 0, 7, CHECK)


def test_the_check_of_a_loop_without_a_saved_start_is_judged_by_the_tests_from_before_it(
    old, tfx, home, models, offered
):
    test = home.repo / "test_calc.py"
    type_command(home, old.root, "approve")
    original = test.read_text()
    test.write_text("")
    models.codex.answers(rejection("It tests nothing."))
    assert "It tests nothing." in tfx("loop", "check")["summary"]

    test.write_text(original)
    home.write(home.repo / "calc.py", FIXED)
    assert tfx("loop", "check")["proof"]["level"] == "fixed"
