import json

import pytest

from rig.home import until
from rig.replies import Hang, Refuse, Shell
from rig.reviews import finding, review
from rig.tfx import CHECK, FIXED

TWO = ("--cli-set", "no-antigravity", "--check", CHECK)
SOURCE = f"def unused():\n    return None\n\n\n# Subtracts.\n{FIXED}"
DEAD = finding("unused() is dead code", severity="medium", file="calc.py", line=1, quote="def unused():")
WRONG = finding("The comment on add misleads", severity="low", file="calc.py", line=5, quote="# Subtracts.")
TEST = finding("The assertion runs at import", severity="low", file="test_calc.py", line=3, quote="assert add(2, 3)")


def plan(title, number, effort="small", **more):
    return {"title": title, "steps": "Do so.", "findings": [number], "files": ["calc.py"], "effort": effort} | more


@pytest.fixture
def script(tfx, home, models):
    """Both vendors report `findings`, and the worker of each plan acts out its entry in `edits`."""
    home.commit({"calc.py": SOURCE})

    def write(findings, plans, edits):
        for lane in ("codex", "claude"):
            models[lane].answers(review(*findings), when="<region>")
            models[lane].answers(json.dumps({"plans": plans}), when="role of planner")
        for title, replies in edits.items():
            models.codex.answers(*replies, "Done.", when=f"\n{title}\nDo so.")

    return write


def plan_statuses(run):
    return [(each["title"], each["status"]) for each in run["plans"]]


def subjects(home, run):
    return home.git("log", "--format=%s", f"HEAD..{run['branch']}").splitlines()


def test_one_plan_lands_and_one_is_rolled_back(tfx, home, models, script):
    edits = {"Break add": [Shell("sed -i s/+/-/ calc.py; touch leftover")], "Reword": [Shell("sed -i /^#/d calc.py")]}
    script([DEAD], [plan("Reword", 2, "medium"), plan("Break add", 1)], edits)
    models.codex.answers(review(DEAD, WRONG), when="<region>")

    def confirm(request):
        (claim,) = json.loads(request.prompt.partition("<claims>")[2].partition("</claims>")[0])
        ruling = {"id": claim["id"], "ruling": "confirm", "evidence": "It adds.", "quote": "return a + b"}
        return json.dumps({"rulings": [ruling]})

    models.claude.answers(confirm, when="<claims>")

    done = tfx.text("refine", "code", *TWO, "--json")

    run = json.loads(done.stdout)
    assert done.stderr.startswith("expect 2 to 15 jobs")
    assert (run["status"], run["verified"], run["check"]["exit_code"], len(run["jobs"])) == ("done", True, 0, 7)
    assert plan_statuses(run) == [("Break add", "rolled back"), ("Reword", "applied")]
    assert "the check failed" in run["plans"][0]["reason"]
    assert (subjects(home, run), len(run["branches"]), home.git("status", "--porcelain")) == (["Reword"], 1, "")
    assert "plan 2 of 2 applied" in tfx.text("logs").stdout
    merged = tfx("merge", run["id"])
    assert (merged["verified"], merged["changed"]) == (True, ["calc.py"])
    assert (home.repo / "calc.py").read_text() == SOURCE.replace("# Subtracts.\n", "")


@pytest.mark.extended
def test_docs_rejects_a_change_to_code_and_reports_a_defect_of_the_code(tfx, home, script):
    plans = [plan("Drop", 1), plan("Reword", 2), plan("Wrap the test", 3, is_code_defect=True)]
    edits = {"Drop": [Shell("sed -i 1,4d calc.py")], "Reword": [Shell("sed -i s/Subtracts/Adds/ calc.py")]}
    script([DEAD, WRONG, TEST], [{"is_code_defect": False} | each for each in plans], edits)

    run = tfx("refine", "docs", "calc.py", "test_calc.py", "--cli", "codex", *TWO)

    assert plan_statuses(run) == [("Drop", "rolled back"), ("Reword", "applied"), ("Wrap the test", "reported")]
    assert "executable code, in calc.py" in run["plans"][0]["reason"]
    assert home.git("show", f"{run['branch']}:calc.py") == SOURCE.replace("Subtracts", "Adds")


@pytest.mark.extended
def test_integrity_sends_back_a_change_whose_test_is_missing_or_proves_nothing_and_the_budget_is_hard(
    tfx, home, models, script
):
    untested, tested = Shell("echo 'LIMIT = 1' >> calc.py"), Shell("echo 'from calc import LIMIT' >> test_calc.py")
    idle = Shell("echo 'SPARE = 1' >> calc.py; echo 'assert add(0, 0) == 0' >> test_calc.py")
    plans = [plan("Guard", 1, test="zero"), plan("Idle", 2, test="one"), plan("Late", 3, "large", test="two")]
    script([DEAD, WRONG, TEST], plans, {"Guard": [untested, "Done.", tested], "Idle": [idle]})
    home.commit({f"more/{number}.py": "pass\n" for number in range(150)} | {"calc.py": SOURCE + "\n"})

    run = tfx("refine", "integrity", "--budget", "7", *TWO)

    assert (run["status"], len(run["jobs"]), subjects(home, run)) == ("partial", 7, ["Guard"])
    assert plan_statuses(run) == [("Guard", "applied"), ("Idle", "rolled back"), ("Late", "not tried")]
    assert any("it comes with no test" in request.prompt for request in models.codex.requests)
    assert "its tests pass without the change" in run["plans"][1]["reason"]
    assert len(run["branches"]) == 1
    assert run.noticed("changed tests or their settings in test_calc.py") and run["proof"]["level"] == "tested"
    assert "left undone: 'Late', reading " in run["error"]["message"]
    assert len(tfx("resume")["jobs"]) == 7


def test_integrity_wants_a_test_that_fails_on_the_old_code_and_not_one_that_cannot_load(tfx, home, models, script):
    case = "import unittest\nfrom calc import {}\nclass T(unittest.TestCase):\n    def test(self): assert {}\n"
    home.commit({"test_old.py": case.format("add", "add(1, 1) == 2")})
    unloadable = Shell(f"echo 'LIMIT = 1' >> calc.py; echo '{case.format('LIMIT', 'LIMIT')}' > test_new.py")
    real = Shell(f"sed -i s/None/0/ calc.py; echo '{case.format('unused', 'unused() == 0')}' > test_new.py")
    script([DEAD], [plan("Guard", 1, test="zero")], {"Guard": [unloadable, "Done.", real]})

    run = tfx("refine", "integrity", *TWO[:3], "python3 -B -m unittest")

    assert (plan_statuses(run), run["proof"]["level"]) == ([("Guard", "applied")], "tested")
    assert any("none of its tests runs and fails" in request.prompt for request in models.codex.requests)


@pytest.mark.extended
def test_resume_repeats_no_finished_job_and_unjudged_work_is_on_no_branch(tfx, home, models, script):
    edits = {"Drop": [Shell("sed -i 1,4d calc.py")], "Reword": [Shell("sed -i /^#/d calc.py"), Hang()]}
    script([DEAD, WRONG], [plan("Drop", 1), plan("Reword", 2)], edits)
    models.claude.answers(Refuse(401), when="<region>")
    assert tfx("refine", "code", *TWO)["status"] == "failed"
    models.claude.answers(review(DEAD, WRONG), when="<region>")
    tfx("resume", "--async")
    until(lambda: sum("\nReword\nDo so." in request.prompt for request in models.codex.requests) == 2)
    stopped = tfx("cancel")
    assert (subjects(home, stopped), len(stopped["branches"])) == (["Drop"], 1)

    run = tfx("resume")

    assert (run["status"], subjects(home, run)) == ("done", ["Reword", "Drop"])
    assert sorted(run.jobs("outcome")) == ["auth", "cancelled", *["ok"] * 5]
    assert home.git("show", f"{run['branch']}:calc.py") == FIXED


def test_nothing_is_paid_for_in_a_dry_run_or_when_the_check_fails_already(tfx, models):
    forecast = tfx("refine", "code", "--dry-run", "--max-plans", "1", *TWO)["forecast"]
    run = tfx("refine", "code", *TWO)

    assert forecast == {"fewest_jobs": 2, "most_jobs": 7, "budget": 60, "regions": 1, "regions_in_budget": 1}
    assert (run["status"], run["branches"], models.codex.requests) == ("failed", [], [])
    assert "before any change" in run["error"]["message"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("everything", *TWO), "code, docs, integrity"),
        (("code", "nowhere/", *TWO), "not in this project"),
        (("code", "--budget", "6", *TWO), "--budget 7"),
        (("code", "--lanes", "codex", "--check", CHECK), "two vendors"),
        (("code",), "needs a check"),
    ],
)
def test_a_run_that_could_apply_nothing_is_refused(tfx, words, said):
    refused = tfx("refine", *words)
    assert refused.exit_code == 2
    assert said in str(refused["error"])
