"""Proof for races and teams, whose work is judged in worktrees and then again in the user's tree."""

import json
import threading

import pytest

from rig import shop
from rig.replies import Shell, Write
from rig.reviews import finding, review
from rig.shop import CHECK, FIX, SOURCE, TOTAL
from rig.tfx import approval

RACE = ("--race", "--agents", "codex,claude", "--retry", "0")
ADD_TAX = f"printf '\\n\\ndef tax(price):\\n    return price / 10\\n' >> {SOURCE}"
TEST_TAX = "printf 'import shop\\n\\n\\ndef test_tax():\\n    assert shop.tax(20) == 2\\n' > tests/test_tax.py"


def source(home):
    return (home.repo / SOURCE).read_text()


def after(tfx, lane):
    """A reply that comes once the other racer has ended."""

    def reply(_):
        while {w["name"]: w["status"] for w in tfx("result")["workers"]}[lane] in ("pending", "running"):
            threading.Event().wait(0.3)
        return "Done."

    return reply


def test_an_editable_install_imports_the_worktrees_code_for_the_worker_and_the_check(tfx, home, models, buggy):
    home.env["VIRTUAL_ENV"] = str(home.repo / ".venv")
    models.claude.answers(Shell(f"echo 'import nothing' >> {SOURCE}"), "Done.")
    models.codex.answers(FIX, Shell(f"{CHECK} -p no:cacheprovider"), after(tfx, "claude"))

    run = tfx("auto", "fix the total", *RACE, "--check", CHECK)

    assert (run["status"], run["proof"]["level"], run["proof"]["fixed"]) == ("done", "fixed", [TOTAL])
    assert (source(home), run["changed"]) == (shop.RIGHT, [SOURCE])
    assert "2 passed" in models.codex.requests[-1].text


def test_a_racer_that_gives_up_or_proves_less_does_not_win(tfx, home, models, green):
    models.claude.answers("I could not do this.")
    models.codex.answers(Shell(f"{ADD_TAX}; {TEST_TAX}"), after(tfx, "claude"))
    run = tfx("auto", "add tax", *RACE)
    assert (run["proof"]["level"], run.noticed("codex won")) == ("tested", True)

    tfx("undo")
    models.claude.answers(Shell(ADD_TAX), "Added.")
    models.codex.answers(Shell(f"{ADD_TAX}; {TEST_TAX}"), after(tfx, "claude"))
    assert tfx("auto", "add tax", *RACE).noticed("codex won")


@pytest.mark.extended
def test_an_approved_edit_to_a_test_competes_equally(tfx, home, models, buggy):
    models.codex.answers(Shell("sed -i 's/== 3/== 2/' tests/test_shop.py"), "The test was wrong.")
    models.claude.answers(FIX, after(tfx, "codex"))
    models.claude.answers(approval(), when="<changes_to_the_tests>")

    run = tfx("auto", "make the total agree with its test", *RACE, "--check", CHECK)

    assert (run["proof"]["level"], run["changed"]) == ("reviewed", ["tests/test_shop.py"])


def test_a_team_lands_all_but_the_worker_that_broke_the_check(tfx, home, models, green):
    models.codex.answers(Write("a.txt", "a\n"), "Made a.", when="<task>\nmake a")
    models.codex.answers(Shell(f"sed -i s/sum/min/ {SOURCE}"), "Made b.", when="<task>\nmake b")
    models.codex.answers(Write("c.txt", "c\n"), "Made c.", when="<task>\nmake c")
    assign = [word for name in "abc" for word in ("--assign", f"codex:make {name}")]

    run = tfx("multi", *assign, "--teammate-mode", "headless", "--retry", "0")

    assert (run["status"], run["changed"], source(home)) == ("partial", ["a.txt", "c.txt"], shop.RIGHT)
    assert "worker-2 breaks the check" in run["error"]["message"]
    assert [branch["name"].rpartition("/")[2] for branch in run["branches"]] == ["worker-2"]


def test_a_team_workers_question_reaches_the_user(tfx, models):
    models.codex.answers(Write("a.txt", "a\n"), "Made a.", when="<task>\nmake a")
    models.codex.answers("NEEDS INPUT: which b?", when="<task>\nmake b")

    run = tfx("multi", "--assign", "codex:make a", "--assign", "codex:make b", "--teammate-mode", "headless")

    assert (run["status"], run["changed"]) == ("needs_input", ["a.txt"]) and "which b?" in run["error"]["message"]


def test_work_that_fails_in_the_users_tree_is_taken_out_again_and_kept(tfx, home, models):
    home.commit({".gitignore": "*.local\n"})
    local = home.write(home.repo / "strict.local", "")
    models.codex.answers(Write("a.txt", "a\n"), "Made a.")
    check = "! test -f strict.local || ! test -f a.txt"

    run = tfx("auto", "add a", "--race", "--agents", "codex", "--check", check)

    assert (run["status"], run["verified"], run["changed"]) == ("failed", False, [])
    assert "taken out again" in run["error"]["message"] and not (home.repo / "a.txt").exists()
    local.unlink()
    merged = tfx("merge", run["id"], "--branch", "codex")
    assert (merged["verified"], merged["changed"]) == (True, ["a.txt"])


def test_a_worktree_that_lacks_a_file_fails_before_any_job_until_it_is_included(tfx, home, models):
    home.commit({".gitignore": "*.local\n"})
    home.write(home.repo / "db.local", "")
    race = ("auto", "add a", "--race", "--agents", "codex", "--check", "cat db.local")
    run = tfx(*race)
    assert (run["status"], run["jobs"], run["branches"]) == ("failed", [], []) and ".worktreeinclude" in run["error"][
        "fix"
    ]

    home.commit({".worktreeinclude": "*.local\n"})
    models.codex.answers(Write("a.txt", "a\n"), "Made a.")
    assert tfx(*race)["changed"] == ["a.txt"]


def test_a_package_that_is_built_only_in_the_users_tree_is_no_failure_for_a_worker_to_fix(tfx, home):
    home.commit({".gitignore": "dist\n"})
    home.write(home.repo / "dist/index.js", "")
    check = """test -d dist || { echo 'Error: Failed to resolve entry for package "a".'; false; }"""

    run = tfx("auto", "add a", "--branch", "--check", check)

    assert (run["status"], run["jobs"]) == ("failed", []) and "a worktree lacks" in run["error"]["message"]


def test_a_racer_cannot_win_by_emptying_a_test_that_git_does_not_track(tfx, home, models):
    test = home.write(home.repo / "test_new.py", "assert False\n")
    models.codex.answers(Write("test_new.py", "pass\n"), "Fixed.")

    run = tfx("auto", "fix it", "--race", "--agents", "codex", "--retry", "0", "--check", "python3 test_new.py")

    assert (run["status"], test.read_text()) == ("needs_input", "assert False\n")
    assert "edits to test_new.py" in run["error"]["message"]


@pytest.mark.extended
def test_refine_reads_changes_and_lands_a_file_that_git_does_not_track(tfx, home, models):
    draft = home.write(home.repo / "draft.py", "def unused():\n    return None\nused = 1\n")
    dead = finding("unused() is dead code", severity="medium", file="draft.py", line=1, quote="def unused():")
    plan = {"title": "Drop it", "steps": "Do so.", "findings": [1], "files": ["draft.py"], "effort": "small"}
    for lane in ("codex", "claude"):
        models[lane].answers(review(dead), when="<region>")
        models[lane].answers(json.dumps({"plans": [plan]}), when="role of planner")
    models.codex.answers(Shell("sed -i 1,2d draft.py"), "Done.", when="\nDrop it\nDo so.")

    run = tfx("refine", "code", "draft.py", "--cli-set", "no-antigravity", "--check", "python3 draft.py")

    assert [each["status"] for each in run["plans"]] == ["applied"]
    assert (tfx("merge", run["id"])["changed"], draft.read_text()) == (["draft.py"], "used = 1\n")
