"""A transaction that the release left midway."""

import pytest

from rig.released import CHANGE, losses
from rig.replies import Write
from rig.tfx import CHECK, FIXED, approval, rejection

TASKS = "- [x] 1.1 Mend add\n"


@pytest.mark.extended
def test_a_transaction_that_was_turned_down_keeps_its_goal_check_and_objection(old, tfx, home, models):
    old.open_transaction(CHECK, tasks=TASKS, files={"calc.py": FIXED})
    models.codex.answers(rejection("It lacks a note."))
    assert old("tx", "verify", "--cli", "codex")["verified"] is False

    assert losses(old("tx", "status"), tfx("tx", "status")) == []
    models.codex.answers(Write("note.md", "It adds.\n"), "Noted.")
    run = tfx("tx", "apply")

    assert (run["status"], run["check"]["command"], run["changed"]) == ("done", CHECK, ["note.md"])
    assert all(words in models.codex.requests[-1].prompt for words in ("mend the sum", "It lacks a note."))


def test_a_verified_transaction_is_closed_without_another_review(old, tfx, home, models):
    old.open_transaction(CHECK, tasks=TASKS, files={"calc.py": FIXED})
    models.codex.answers(approval())
    verified = old("tx", "verify", "--cli", "codex")

    assert losses(old("tx", "status"), tfx("tx", "status")) == []
    assert losses(verified, tfx("result", verified["id"])) == []
    assert (tfx("tx", "close")["status"], len(models.codex.requests)) == ("done", 1)

    assert home.git("log", "--format=%s", "main").splitlines() == ["fix: mend the sum", "work"]
    assert "codex" in home.git("log", "-1", "--format=%b", "main")
    assert (home.git("show", "main:calc.py"), (home.repo / CHANGE).exists()) == (FIXED, False)
