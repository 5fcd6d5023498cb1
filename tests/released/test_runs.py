"""Runs that the release left: their receipts, logs, snapshots, conversations, branches and findings."""

from pathlib import Path

import pytest

from rig.home import PROJECT, until
from rig.released import hook, losses
from rig.replies import Hang, Refuse, Shell, Write
from rig.reviews import SHOP, division, injection, review
from rig.session import hook_env
from rig.tfx import BROKEN, CHECK, FIXED, fix, split_into


def differences(old, tfx, *runs, also=()):
    """Between what the two releases say of these runs, and to the commands in `also`."""
    commands = [(verb, run["id"]) for run in runs for verb in ("status", "result")] + list(also)
    texts = [(verb, run["id"]) for run in runs for verb in ("diff", "logs")]

    def account(release):
        results = {" ".join(words): release(*words) for words in commands}
        exit_codes = [result.exit_code for result in results.values()]
        return results | {" ".join(words): release.text(*words).stdout for words in texts} | {"exit": exit_codes}

    # The release goes first, since it cannot open the store once this code has migrated it.
    then, now = account(old), account(tfx)
    # A diff now goes on to show the kept branches.
    longer = [f"diff {run['id']}" for run in runs if then[f"result {run['id']}"].get("branches")]
    found = losses(then, now | {key: now[key][: len(then[key])] for key in longer})
    for run in runs:
        shown = tfx.text("result", run["id"])
        assert run["id"] in shown.stdout + shown.stderr and "Traceback" not in shown.stderr
    return found


def test_the_comparison_allows_new_keys_and_new_wording_but_no_loss():
    then = {"jobs": [{"id": 1, "model": "a"}], "notices": ["old words"]}
    assert losses(then, {"jobs": [{"id": 1, "model": "a", "new": 2}], "notices": ["new words"]}) == []
    assert len(losses(then, {"jobs": [{"id": 2}], "notices": []})) == 3
    assert len(losses(then, {"jobs": [], "notices": ["old words"]})) == 1


def test_a_finished_run_is_shown_whole_replied_to_and_undone(old, tfx, home, models):
    models.codex.answers(fix(home), Write("new/한글.txt", "new\n"), "It was the sign.")
    run = old("auto", "fix the sum", "--role", "debugger", "--check", CHECK)
    assert (run["status"], run["verified"], run["changed"]) == ("done", True, ["calc.py", "new/한글.txt"])

    assert differences(old, tfx, run, also=[["usage"]]) == []
    assert "+    return a + b" in tfx.text("diff", run["id"]).stdout

    models.codex.answers("Nothing else.")
    reply = tfx("reply", run["id"], "what else?")
    assert (reply["verified"], reply["check"]["command"], reply["answer"]) == (None, CHECK, "Nothing else.")
    assert (reply["status"], reply["changed"]) == ("done", []), "an answer that changes nothing has nothing to prove"
    assert reply.jobs("lane", "role", "model") == run.jobs("lane", "role", "model")
    assert "It was the sign." in models.codex.requests[-1].text

    assert tfx("undo", run["id"])["changed"] == run["changed"]
    assert home.git("status", "--porcelain") == ""


@pytest.mark.parametrize("status", ["cancelled", "lost", "failed"])
def test_an_unfinished_run_is_shown_whole_resumed_and_undone(old, tfx, home, models, status):
    models.codex.answers(Write("first.txt", "1\n"), "Tried.", Refuse(400) if status == "failed" else Hang())
    started = old("auto", "fix the sum", "--check", CHECK, "--async")
    until(lambda: len(models.codex.requests) >= 3)
    if status == "cancelled":
        old("cancel")
    if status == "lost":
        old.kill(started, finished=1)
    assert old("wait")["status"] == status

    assert differences(old, tfx, started, also=[["status"]]) == []

    home.write(home.repo / "mine.txt", "mine\n")
    models.codex.requests.clear()
    models.codex.answers(fix(home), "Fixed.")
    run = tfx("resume")
    assert (run["verified"], run["changed"], len(models.codex.requests)) == (True, ["calc.py", "first.txt"], 2)
    tfx("undo")
    assert home.git("status", "--porcelain") == "?? mine.txt\n"


def test_a_run_that_the_release_is_still_carrying_out_is_seen_and_cancelled(old, tfx, home, models):
    models.codex.answers(fix(home), Hang())
    started = old("auto", "fix the sum", "--async")
    until(lambda: len(models.codex.requests) == 2)

    assert losses(old("result"), tfx("result"), ignoring=["seconds"]) == []
    cancelled = tfx("cancel", started["id"])

    assert (cancelled["status"], cancelled["changed"]) == ("cancelled", ["calc.py"])
    assert tfx.leaves_no_process()


def test_an_undo_is_remembered_and_can_be_undone(old, tfx, home, models):
    models.codex.answers(fix(home), "Fixed.")
    run = old("auto", "fix the sum", "--check", "false", "--retry", "0")
    undo = old("undo")

    assert differences(old, tfx, undo) == []
    assert tfx("resume", run["id"]).exit_code == 2, "it would build on work that has been undone"
    assert tfx("undo", undo["id"])["changed"] == ["calc.py"]
    assert (home.repo / "calc.py").read_text() == FIXED


def test_a_session_is_told_of_a_run_that_ended_before_the_upgrade(old, home):
    started = old("auto", "fix the sum", "--async", env=hook_env())
    until(lambda: not home.processes())

    assert started["id"] in str(hook(home, PROJECT, "UserPromptSubmit", prompt="go on"))


def test_a_branch_kept_after_a_conflict_survives_gc_and_is_merged_under_its_check(old, tfx, home, models):
    models.codex.answers(split_into("a", "b"), when="role of planner")
    models.codex.answers(Write("calc.py", "A\n"), "Made a.", when="<task>\nmake a\n")
    models.codex.answers(Write("calc.py", "B\n"), Write("b", "b\n"), "Made b.", when="<task>\nmake b\n")
    run = old("auto", "build it", "--parallel", "2", "--check", "test -f calc.py")
    (branch,) = run["branches"]
    attempt = old("merge", run["id"])
    assert (run["status"], attempt["status"]) == ("conflict", "conflict")

    assert differences(old, tfx, run, attempt, also=[["multi", "status", run["id"]]]) == []
    assert run["id"] not in tfx("gc", "--older-than", "0")["removed"]
    Path(branch["worktree"], "calc.py").write_text("A and B\n")
    merged = tfx("merge", run["id"])

    assert (merged["status"], merged["changed"]) == ("done", ["b", "calc.py"])
    assert (merged["check"]["command"], (home.repo / "calc.py").read_text()) == ("test -f calc.py", "A and B\n")
    assert home.git("for-each-ref", "refs/heads/tfx") == ""


def test_the_uncommitted_work_of_a_lost_team_is_merged(old, tfx, home, models):
    models.codex.answers(Write("a", "precious\n"), Hang())
    started = old("multi", "--assign", "codex:make a", "--teammate-mode", "headless", "--async")
    until(lambda: len(models.codex.requests) == 2)
    old.kill(started, finished=0)
    assert old("wait")["status"] == "lost"

    assert differences(old, tfx, started) == []
    assert tfx("merge")["changed"] == ["a"]
    assert (home.repo / "a").read_text() == "precious\n"


def test_findings_keep_their_ids_rulings_and_weights(old, tfx, home, models):
    home.write(home.repo / "shop.py", SHOP)
    models.codex.answers(review(injection(), division("codex")))
    run = old("review", "--cli", "codex")
    real, wrong = (found["id"] for found in run["findings"])
    old("findings", "accept", real)
    old("findings", "dismiss", wrong)

    assert differences(old, tfx, run, also=[["findings", "list", "--all"]]) == []
    assert [found["id"] for found in tfx("findings")["findings"]] == [real]

    again = tfx("review", "--cli", "codex")
    assert {found["id"]: found["standing"] == "dismissed" for found in again["findings"]} == {real: False, wrong: True}
    tfx("findings", "accept", wrong)
    assert tfx("findings")["weights"] == {"codex": 1.5}


def test_the_author_of_a_change_is_remembered_and_does_not_review_it(old, tfx, home, models):
    models.codex.answers(Shell("sed -i 's/a - b/a + b/' calc.py"), "Fixed.")
    models.claude.answers(review())
    old("auto", "fix the sum")
    assert (home.repo / "calc.py").read_text() != BROKEN

    run = tfx("review")

    assert (run.jobs("lane"), run["independent"]) == (["claude"], True)
