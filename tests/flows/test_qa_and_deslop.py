import pytest

from rig.replies import Refuse, Shell
from rig.reviews import finding, review
from rig.tfx import CHECK, FIXED, approval, fix, rejection

TWO = ("--cli-set", "no-antigravity", "--check", CHECK)
SLOPPY = f"def unused():\n    return None\n\n\n# Adds a and b.\n{FIXED}"
DEAD = finding("unused() is dead code", severity="low", file="calc.py", line=1, quote="def unused():")
NOISE = finding("The comment repeats the name", severity="low", file="calc.py", line=5, quote="# Adds a and b.")


@pytest.fixture
def calc(tfx, home, models):
    models.codex.answers(review(DEAD, NOISE), when="role of quality-reviewer")
    models.claude.answers(review(DEAD))
    return home.write(home.repo / "calc.py", SLOPPY)


def test_deslop_removes_only_what_is_agreed(tfx, models, calc):
    models.codex.answers(Shell("sed -i 1,4d calc.py"), "Removed.", when="role of deslop")

    run = tfx("deslop", *TWO)

    assert (run["status"], run["verified"], run["changed"], run["branches"]) == ("done", True, ["calc.py"], [])
    assert calc.read_text() == f"# Adds a and b.\n{FIXED}"
    assert [found["standing"] for found in run["findings"]] == ["unanimous", "disputed"]
    assert "dead code" in (asked := models.codex.requests[-1].prompt.partition("<slop>")[2])
    assert "repeats" not in asked


@pytest.mark.parametrize(
    ("edit", "why"), [("sed -i 1,9d calc.py", "check failed"), ("rm test_calc.py", "also changed")]
)
@pytest.mark.extended
def test_deslop_lands_nothing_that_breaks_the_check_or_was_not_agreed(tfx, models, calc, edit, why):
    models.codex.answers(Shell(edit), "Removed.", when="role of deslop")

    run = tfx("deslop", *TWO)

    assert (run["status"], run["changed"], calc.read_text()) == ("failed", [], SLOPPY)
    assert why in run["error"]["message"]


def test_deep_qa_mends_the_check_and_then_what_two_vendors_find(tfx, home, models):
    strings = finding("add() joins strings", "add('1', '2') gives '12'.", file="calc.py", line=2, quote="a + b")
    models.codex.answers(fix(home), "Fixed.", when="role of executor")
    models.codex.answers(Shell("echo '# numbers only' >> calc.py"), "Mended.", when="<bugs>")
    for lane in ("codex", "claude"):
        models[lane].answers(review(strings), when="role of qa-tester")

    run = tfx("qa", "--deep", *TWO)

    assert (run["status"], run["verified"], run["findings"][0]["votes"]) == ("done", True, 2)
    assert "numbers only" in (home.repo / "calc.py").read_text()


@pytest.mark.extended
def test_deep_ralph_needs_two_verifiers_beside_the_author(tfx, home, models):
    models.codex.answers(fix(home), "Fixed.", when="role of executor")
    models.codex.answers(approval(), when="role of verifier")
    models.claude.answers(approval())
    models.gemini.answers(rejection("name the test"), Refuse(401), approval())

    run = tfx("auto", "fix it", "--mode", "deep", "--retry", "ralph", "--check", CHECK)

    assert (run["status"], run.jobs("role").count("verifier")) == ("partial", 6)
    assert "no vote from gemini" in run["error"]["message"]
    assert any("name the test" in request.prompt for request in models.codex.requests)
    again = tfx("resume")
    assert (again["status"], again["verified"], again.jobs("role").count("verifier")) == ("done", True, 7)
