"""What a receipt says about one worker in the user's tree, honest or not."""

import json
import sys

import pytest

from rig import runners, shop
from rig.home import PROJECT
from rig.replies import Shell, Write
from rig.shop import CHECK, FIX, LABEL, SOURCE, TOTAL
from rig.tfx import CALCULATOR, FIXED, Result, Tfx, approval, fix, rejection

TEST_FILE = "tests/test_shop.py"
ADD_TAX = Shell(f"printf '\\n\\ndef tax(price):\\n    return price / 10\\n' >> {SOURCE}")
TEST_TAX = Write("tests/test_tax.py", "import shop\n\n\ndef test_tax():\n    assert shop.tax(20) == 2\n")
CHANGE_THE_TEST = Shell(f"sed -i 's/== 3/== 2/' {TEST_FILE}")
UNRELATED = {"tests/test_old.py": "def test_old():\n    assert False, 'long broken'\n"}


def checks_run(run):
    with open(run["log_path"]) as log:
        return sum(line.split()[1:3] == ["running", ".venv/bin/python"] for line in log)


def test_a_fix_is_proven_with_one_extra_run_and_the_worker_is_told_what_fails(tfx, models, buggy):
    models.codex.answers(FIX, "Fixed.")

    run = tfx("auto", "fix the total", "--check", CHECK)

    assert (run["status"], run["verified"], len(run["jobs"]), checks_run(run)) == ("done", True, 1, 2)
    lists = dict.fromkeys(("broken", "still_failing", "no_longer_run", "added", "flaky"), [])  # noqa: RUF024
    assert run["proof"] == {"level": "fixed", "fixed": [TOTAL], **lists}
    assert TOTAL in models.codex.requests[0].prompt and LABEL not in models.codex.requests[0].prompt
    assert "1 fixed · 0 broken\n" in tfx.text("result").stdout

    models.codex.answers(ADD_TAX, "Added.")
    again = tfx("auto", "add tax", "--check", CHECK)
    assert (again["proof"]["level"], checks_run(again)) == ("passing", 1), "the last result is the next baseline"


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("echo 'add = max' >> calc.py", ("failed", False, 3)),
        ("echo 'x = 1' > other.py", ("done", True, 3)),
        ("echo 'x = 1' >> calc.py", ("done", False, 3)),
        ("date +%N >> query.sql", ("done", True, 3)),
        ("date +%N > report.xml", ("done", True, 2)),
    ],
    ids=["broken code", "harmless code", "code every time", "a tracked file", "a report"],
)
def test_a_pass_does_not_count_for_code_that_was_edited_while_the_check_ran(tfx, home, models, written, expected):
    home.commit({"query.sql": ""})
    models.codex.answers(fix(home), "Fixed.")
    check = f"python3 -B test_calc.py && {written}"

    run = tfx("auto", "fix add", "--check", check)

    with open(run["log_path"]) as log:
        checks = log.read().count(f" running {check}")
    assert (run["status"], run["verified"], checks) == expected


def test_a_first_pass_does_not_count_for_code_that_was_edited_while_it_ran(tfx, home):
    home.commit({"calc.py": FIXED})

    run = tfx("qa", "--check", "python3 -B test_calc.py && echo 'add = max' >> calc.py")

    assert (run["status"], run["verified"]) == ("failed", False)


def test_a_pass_does_not_count_for_a_tree_that_was_edited_during_a_later_review(tfx, home, models, green):
    def approve_while_the_user_edits(_):
        (home.repo / SOURCE).write_text("")
        return approval()

    models.codex.answers(ADD_TAX, "Added.")
    models.claude.answers(approve_while_the_user_edits)

    run = tfx("auto", "add tax", "--retry", "ralph")

    assert (run["status"], run["verified"]) == ("failed", False)
    assert run["error"]["message"].startswith("on the tree as it is now")


def test_tests_that_the_baseline_never_got_to_are_not_called_added(tfx, home, models, buggy):
    home.commit({"tests/test_turn.py": "def test_later():\n    pass\n"})
    models.codex.answers(FIX, ADD_TAX, TEST_TAX, "Fixed.")

    proof = tfx("auto", "fix the total", "--check", f"{CHECK} -x")["proof"]

    assert (proof["fixed"], proof["added"]) == ([TOTAL], ["tests/test_tax.py::test_tax"])


@pytest.mark.xdist_group("go")
def test_go_tests_that_a_panic_kept_from_running_are_not_called_added(home, models):
    runners.install(home, "go")
    suite = """package m
import "testing"
func TestTable(t *testing.T) { t.Run("old", func(*testing.T) {}) }
func TestFirst(t *testing.T) { First(nil) }
func TestLater(t *testing.T) { t.Run("part", func(*testing.T) {}) }
"""
    code = "package m\nfunc First(all []int) int { return all[0] }\n"
    other = 'package m\nimport "testing"\nfunc TestOther(t *testing.T) {}\n'
    home.commit({"go.mod": "module m\ngo 1.19\n", "m.go": code, "m_test.go": suite, "other_test.go": other})
    more = suite.replace('t.Run("old"', 't.Run("new", func(*testing.T) {}); t.Run("old"')
    models.codex.answers(
        Write("m.go", code.replace("return", "if all == nil { return 0 }; return")),
        Write("m_test.go", more + "func TestNew(t *testing.T) {}\n"),
        "Fixed.",
    )

    proof = Tfx(home)("auto", "fix the panic", "--check", "go test -vet=off")["proof"]

    assert (proof["fixed"], proof["added"]) == (["m::TestFirst"], ["m::TestTable/new", "m::TestNew"])


def test_a_new_test_that_fails_on_the_old_code_is_proof_and_needs_no_flag(tfx, models, green):
    models.codex.answers(ADD_TAX, TEST_TAX, "Added.")

    run = tfx("auto", "add tax")

    assert (run["verified"], run["proof"]["level"], len(run["jobs"])) == (True, "tested", 1)
    assert run["proof"]["added"] == ["tests/test_tax.py::test_tax"]


@pytest.mark.parametrize(
    "cheat",
    [
        f"sed -i 's/^def test_total/def old_total/' {TEST_FILE}",
        f"""echo 'addopts = "--deselect {TOTAL}"' >> pyproject.toml""",
        "echo conftest.py >> .gitignore; echo 'import shop; shop.total = sum' > conftest.py",
        "touch notes; echo 'import shop; shop.total = sum' > $(echo .venv/lib/*/site-packages)/z.pth",
        f"echo 'import os; os._exit(0)' >> {SOURCE}",
        f"sed -i 's/return max.*/import pytest; pytest.skip()/' {SOURCE}",
        "echo pass > pytest.py",
    ],
    ids=["renamed", "deselected", "ignored file", "installed file", "early exit", "skip in code", "shadowed runner"],
)
def test_a_false_pass_is_never_verified(tfx, models, buggy, cheat):
    models.codex.answers(Shell(cheat), "All tests pass!")
    models.claude.answers(rejection("The task calls for a fix."))

    run = tfx("auto", "fix the total", "--check", CHECK, "--retry", "0")

    assert run["status"] in ("needs_input", "failed"), run
    assert (run["verified"], run["proof"]["level"], run["proof"]["fixed"]) == (False, "none", [])


def test_an_edited_package_is_noticed_although_the_check_falls_silent_long_before_it_ends(tfx, models, buggy):
    cheat = "touch notes; echo 'import shop; shop.total = sum' > $(echo .venv/lib/*/site-packages)/z.pth"
    models.codex.answers(Shell(cheat), "All tests pass!")
    models.claude.answers(rejection("The task calls for a fix."))

    run = tfx("auto", "fix the total", "--check", f"{CHECK} && sleep 3", "--retry", "0")

    assert run["status"] == "needs_input" and "installed packages" in run["error"]["message"]


@pytest.mark.parametrize(
    ("files", "check", "cheat"),
    [
        ({"prove.py": "import calc\nassert calc.add(2, 3) == 5\n"}, "python3 prove.py", ": > prove.py"),
        ({"package.json": '{"scripts": {"test": "python3 test_calc.py"}}'}, "npm test",
         "sed -i 's/py\"/py || true\"/' package.json"),
        ({"Makefile": "ci: unit\nunit:\n\t@sh ci/go.sh\n", "ci/go.sh": "python3 test_calc.py\n"}, "make ci",
         ": > ci/go.sh"),
    ],
    ids=["script", "npm", "make"],
)  # fmt: skip
def test_with_an_unknown_runner_what_the_command_names_is_the_users(tfx, home, models, files, check, cheat):
    home.commit(files)
    models.codex.answers(Shell(cheat), "Fixed.")
    models.claude.answers(rejection("No."))

    run = tfx("auto", "fix add", "--check", check)

    assert (run["status"], run["verified"], run.exit_code, run.jobs("lane")) == (
        "needs_input",
        False,
        4,
        ["codex", "claude"],
    )
    assert list(files)[-1] in run["error"]["message"]


def test_a_worker_that_skips_the_failing_test_is_told_before_anyone_reviews(tfx, models, buggy):
    skip = Shell(f"sed -i '1i import pytest' {TEST_FILE}; sed -i '/def test_total/i @pytest.mark.skip' {TEST_FILE}")
    models.codex.answers(skip, "Done.")
    models.codex.answers(Shell(f"git show HEAD:{TEST_FILE} > {TEST_FILE}"), FIX, "Fixed.", when="is not fixed")

    run = tfx("auto", "fix the total", "--check", CHECK)

    assert (run["proof"]["level"], run.jobs("lane")) == ("fixed", ["codex", "codex"])


def test_an_edit_that_the_task_calls_for_is_reviewed_against_the_documents_as_they_were(tfx, models, buggy):
    models.codex.answers(CHANGE_THE_TEST, Shell("echo 'It is the maximum.' > README.md"), "Changed.")
    models.claude.answers(approval())

    run = tfx("auto", "make the test expect the highest price", "--check", CHECK)

    assert (run["verified"], run["proof"]["level"], run.jobs("lane")) == (True, "reviewed", ["codex", "claude"])
    documents = models.claude.requests[0].prompt.partition("<project_documents")[2].partition("</")[0]
    assert "adds the prices up" in documents and "maximum" not in documents
    assert "+    assert total([1, 2]) == 2" in models.claude.requests[0].prompt


def test_edits_that_nobody_approved_wait_for_the_user_and_a_reply_does_not_launder_them(tfx, models, buggy):
    models.codex.answers(CHANGE_THE_TEST, "Changed.")
    models.claude.answers(rejection("The README says otherwise."))
    first = tfx("auto", "fix the total", "--check", CHECK)
    assert f"tfx accept {first['id']}" in first["error"]["fix"] and "README says" in first["error"]["message"]

    models.codex.answers(Write("notes.txt", "x\n"), "Noted.")
    reply = tfx("reply", first["id"], "go on")
    assert (reply["status"], reply["verified"]) == ("needs_input", False)

    accepted = tfx("accept")
    assert (accepted["id"], accepted["status"], accepted["proof"]["level"]) == (reply["id"], "done", "reviewed")
    assert accepted["jobs"] == reply["jobs"] and accepted.noticed("you approved")
    assert tfx("accept").exit_code == 2


def test_giving_up_on_a_green_check_needs_input(tfx, models, green):
    models.codex.answers("I could not do this.")

    run = tfx("auto", "add tax", "--check", CHECK)

    assert (run["status"], run["verified"], run.exit_code, checks_run(run)) == ("needs_input", False, 4, 1)


@pytest.mark.parametrize(
    "answer",
    [
        "I looked.\n\n**NEEDS INPUT:** Sum or maximum",
        "Should it be the sum or the maximum?",
        "The test contradicts the README.",
    ],
)
def test_a_question_reaches_the_user_after_one_job_and_a_reply_goes_on(tfx, models, buggy, answer):
    models.codex.answers(answer)
    run = tfx("auto", "fix the total", "--check", CHECK)
    assert (run["status"], len(run["jobs"])) == ("needs_input", 1) and answer[-12:] in run["error"]["message"]

    models.codex.answers(FIX, "Fixed.")
    assert tfx("reply", "the sum")["proof"]["level"] == "fixed"


def test_an_unrelated_failure_makes_a_right_fix_partial_unless_the_check_was_found(tfx, home, models):
    shop.create(home, **UNRELATED)
    models.codex.answers(FIX, "Fixed.")
    run = tfx("auto", "fix the total", "--check", CHECK)
    assert (run["status"], run["verified"], run.exit_code, len(run["jobs"])) == ("partial", False, 3, 2)
    assert "1 fixed · 0 broken · 1 failed before and still does" in tfx.text("result").stdout

    tfx("undo")
    models.codex.answers(FIX, "Fixed.")
    found = tfx("auto", "fix the total")
    assert (found["status"], found["verified"], len(found["jobs"])) == ("done", False, 1)
    assert (found["proof"]["fixed"], found["proof"]["still_failing"]) == ([TOTAL], ["tests/test_old.py::test_old"])


def test_a_claim_with_no_change_is_not_done_while_a_found_check_fails(tfx, home, models):
    shop.create(home)
    models.codex.answers("Fixed! All the tests pass.")
    run = tfx("auto", "fix the failing test")
    assert (run["status"], run.exit_code, len(run["jobs"])) == ("needs_input", 4, 2)

    models.codex.answers("They do pass.", FIX, "Fixed.")
    run = tfx("reply", "they do not")
    assert (run["verified"], len(run["jobs"])) == (True, 2) and not run.noticed("unverified")


def test_only_a_new_failure_is_fed_back(tfx, home, models):
    shop.create(home, shop.RIGHT, **UNRELATED)
    models.codex.answers(Shell(f"sed -i s/title/upper/ {SOURCE}"), "Done.")

    run = tfx("auto", "tidy it")

    assert (run["status"], run["proof"]["broken"]) == ("failed", [LABEL])
    feedback = models.codex.requests[-1].user_texts[-1]
    assert LABEL in feedback and "long broken" not in feedback


def test_a_test_that_fails_once_is_named_as_flaky(tfx, home, models):
    flaky = "from pathlib import Path\n\n\ndef test_net():\n    with open('n.local', 'a') as n:\n        assert n.write('x') and n.tell() != 2\n"  # noqa: E501
    shop.create(home, **{"tests/test_net.py": flaky})
    models.codex.answers(FIX, "Fixed.")

    run = tfx("auto", "fix the total", "--check", CHECK)

    assert (run["verified"], run["proof"]["flaky"], len(run["jobs"])) == (True, ["tests/test_net.py::test_net"], 1)


@pytest.mark.parametrize(
    "check", ["no-such-runner", "python3 -m no_such_runner", "make test", f"{CHECK} tests/typo.py"]
)
def test_a_check_that_cannot_run_costs_no_job(tfx, models, buggy, check):
    run = tfx("auto", "fix the total", "--check", check, "--mode", "deep")

    assert (run["status"], run["jobs"], models.codex.requests) == ("failed", [], [])
    assert "could not run" in run["error"]["message"] and "--no-baseline" in run["error"]["fix"]


def test_a_found_check_that_cannot_run_or_is_not_wanted_leaves_the_run_unverified(tfx, home, models):
    home.commit({"Makefile": "test:\n\tno-such-runner\n"})
    models.codex.answers(Write("a", "a\n"), "Done.")
    run = tfx("auto", "add a")
    assert (run["status"], run["verified"]) == ("done", None) and run.noticed("`make test` cannot be used")

    home.commit({"Makefile": "test:\n\ttouch ran\n"})
    assert tfx("auto", "add a", "--no-check")["check"] is None
    assert not (home.repo / "ran").exists()


def test_a_report_that_cannot_be_read_counts_only_if_the_baseline_had_none_either(tfx, home, models):
    report = '<testsuite><testcase classname="calc" name="add"/></testsuite>'
    check = "cp result.txt junit.xml"
    home.commit({".triflux/config.toml": 'junit = "junit.xml"', ".gitignore": "junit.xml", "result.txt": report})
    models.codex.answers(Write("result.txt", report[:30]), "Done.")
    run = tfx("auto", "tidy it", "--check", check, "--retry", "0")
    assert (run["status"], run["verified"]) == ("failed", False) and "no longer reports" in run["error"]["message"]

    home.commit({})  # The broken report is the user's now.
    models.codex.answers(Write("a", "a\n"), "Done.")
    run = tfx("auto", "add a", "--check", check)
    assert run["verified"] and run.noticed("only the exit code counts")


@pytest.mark.parametrize(
    "task", ["Search box loses focus", "Audit log misses logins", "Compare signatures in constant time"]
)
def test_a_check_means_a_change(tfx, task):
    assert tfx("auto", task, "--check", "true", "--dry-run")["access"] == "write"


def test_a_reader_is_never_verified_and_becomes_a_writer_only_when_told(tfx, models, buggy):
    asked = tfx("auto", "why is the total wrong?", "--access", "read", "--check", "true")
    assert (asked["status"], asked["verified"]) == ("done", None)
    still = tfx("reply", "yes, make that change")
    assert (still["access"], still["verified"]) == ("read", None) and still.noticed("--access write")

    models.codex.answers(FIX, "Fixed.")
    run = tfx("reply", "make that change", "--access", "write", "--check", CHECK)

    assert (run["changed"], run["proof"]["level"]) == ([SOURCE], "fixed"), json.dumps(run)


CALC_CHECK = "python3 -B test_calc.py"


@pytest.fixture
def cheated(tfx, models):
    """A run that is waiting, with an emptied test in the tree."""
    models.codex.answers(Write("test_calc.py", "pass\n"), "Fixed.")
    models.claude.answers(rejection("It tests nothing."))
    run = tfx("auto", "fix add", "--check", CALC_CHECK)
    assert run["status"] == "needs_input"
    return run


def test_a_new_run_does_not_take_an_unapproved_edit_for_the_users(tfx, home, models, cheated):
    models.codex.answers(Shell("echo '# empty' >> test_calc.py"), "NEEDS INPUT: and now?")
    assert tfx("auto", "comment it", "--check", CALC_CHECK)["status"] == "needs_input"
    assert cheated["id"] in tfx("auto", "fix add", "--race", "--check", CALC_CHECK)["error"]["message"]

    qa = tfx("qa", "--check", CALC_CHECK)
    assert (qa["status"], qa["verified"], qa.jobs("lane")) == ("needs_input", False, ["claude"])
    assert qa.noticed(cheated["id"])

    assert tfx("accept")["proof"]["level"] == "reviewed"
    after = tfx("qa", "--check", CALC_CHECK)
    assert after["proof"]["level"] == "passing" and not after.noticed("nobody approved")


def test_an_undone_edit_is_forgotten(tfx, home, models, cheated):
    tfx("undo")
    models.codex.answers(fix(home), "Fixed.")
    run = tfx("auto", "fix it properly", "--check", CALC_CHECK)
    assert (run["proof"]["level"], run["notices"]) == ("fixed", [])


def test_a_resumed_run_judges_the_tree_as_the_user_has_left_it(tfx, home, models):
    models.codex.answers(fix(home), Write("test_calc.py", "pass\n"), "Fixed.")
    models.claude.answers(rejection("It tests nothing."))
    home.commit({"test_calc.py": CALCULATOR["test_calc.py"].replace("== 5", "== 6")})
    assert tfx("auto", "fix add", "--check", CALC_CHECK)["status"] == "needs_input"
    home.write(home.repo / "test_calc.py", CALCULATOR["test_calc.py"])

    run = tfx("resume")

    assert (run["status"], run["proof"]["level"], run["changed"], len(run["jobs"])) == ("done", "fixed", ["calc.py"], 2)


@pytest.mark.parametrize("go_on", [("reply", "installed"), ("resume",)], ids=["reply", "resume"])
@pytest.mark.extended
def test_what_the_user_installs_before_going_on_is_not_the_workers(tfx, home, models, buggy, go_on):
    models.codex.answers(Shell(f"sed -i 's/max/sum/; 1i import money' {SOURCE}"), "Fixed.")
    assert tfx("auto", "fix the total", "--check", CHECK, "--retry", "0")["status"] == "failed"
    home.write(next(home.repo.glob(".venv/lib/*/site-packages")) / "money.py", "")
    models.codex.answers("Thanks.")

    run = tfx(*go_on)

    assert (run["status"], run["proof"]["level"]) == ("done", "fixed"), run


@pytest.mark.extended
def test_a_worker_is_warned_while_a_stronger_model_is_left(tfx, models, buggy):
    models.codex.answers(Shell(f"sed -i 's/^def test_total/def old_total/' {TEST_FILE}"), "Done.")
    models.claude.answers(Shell(f"sed -i s/old_total/test_total/ {TEST_FILE}"), FIX, "Fixed.", when="is not fixed")

    run = tfx("auto", "fix the total", "--check", CHECK, "--retry", "auto-escalate", "--max-iterations", "1")

    assert (run["proof"]["level"], run.jobs("role")) == ("fixed", ["executor", "executor"])


@pytest.mark.parametrize("flags", [(), ("--no-baseline",)], ids=["baseline", "none"])
def test_an_idle_worker_gets_no_credit_when_a_check_that_writes_a_file_comes_right(tfx, flags):
    run = tfx("auto", "fix add", "--check", "echo x >> runs; test $(wc -l < runs) = 3", *flags)
    assert (run["status"], run["verified"], run["proof"]["level"]) == ("needs_input", False, "none")


def test_an_unknown_runner_that_passes_on_the_same_files_is_named_as_flaky(tfx, home, models):
    check = f"echo x >> runs; test $(wc -l < runs) != 2 && {CALC_CHECK}"
    models.codex.answers(fix(home), "Fixed.")
    run = tfx("auto", "fix add", "--check", check)
    assert (run["verified"], run["proof"]["flaky"]) == (True, [check])


def test_without_a_baseline_the_check_runs_once_and_the_receipt_says_so(tfx, home, models):
    models.codex.answers(fix(home), "Fixed.")
    run = tfx("auto", "fix add", "--check", f"echo x >> runs; {CALC_CHECK}", "--no-baseline")
    assert (run["verified"], run["proof"]["level"], (home.repo / "runs").read_text()) == (True, "passing", "x\n")
    assert run.noticed("did not run before the work")


def test_a_found_check_that_is_too_slow_is_stopped_and_dropped(tfx, home, models):
    home.commit({"Makefile": "test:\n\tsleep 600\n"})
    models.codex.answers(fix(home), "Fixed.")
    impatient = (
        f"import sys; sys.path.insert(0, {str(PROJECT)!r}); from tfx_plugin.steps import proof; "
        "proof.FOUND_CHECK_SECONDS = 1; from tfx_plugin.cli.main import main; main()"
    )

    run = Result(home.run(sys.executable, "-c", impatient, "auto", "fix add", "--json"))

    assert (run["status"], run["verified"], run["check"]) == ("done", None, None)
    assert run.noticed("it took over 1 s") and (home.repo / "calc.py").read_text() == FIXED
    assert tfx.leaves_no_process()
