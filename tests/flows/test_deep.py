import pytest

from rig.replies import Write
from rig.tfx import BROKEN, CHECK, approval, fix, rejection, split_into


def test_each_stage_runs_and_failures_loop_back(tfx, home, models):
    models.codex.answers("REQUIREMENTS", when="role of analyst")
    models.codex.answers("PLAN ONE", "PLAN TWO", when="role of planner")
    models.codex.answers(
        "Not yet.", fix(home), "Fixed.", Write("doc.md", "x\n"), "Documented.", when="role of executor"
    )
    models.claude.answers(rejection("too vague"), approval(), when="role of critic")
    models.claude.answers(rejection("document it"), approval(), when="role of code-reviewer")

    run = tfx("auto", "fix it thoroughly", "--check", CHECK)

    assert (run["status"], run["verified"], run["answer"]) == ("done", True, "Documented.")
    planning = [("codex", "planner"), ("claude", "critic")] * 2
    working = [("codex", "executor"), ("claude", "code-reviewer")] * 2
    assert run.jobs("lane", "role") == [("codex", "analyst"), *planning, ("codex", "executor"), *working]
    last = models.codex.requests[-1].prompt
    assert all(part in last for part in ("REQUIREMENTS", "PLAN TWO", "document it"))
    assert models.claude.requests[-1].prompt.count("document it") == 1


@pytest.mark.extended
def test_a_reviewer_who_is_never_content_ends_it_after_three_rounds(tfx, models):
    models.codex.answers(approval(), when="role of critic")
    models.claude.answers(rejection("one more thing"), when="role of code-reviewer")
    run = tfx("auto", "fix it", "--mode", "deep", "--lead", "claude")
    assert run["status"] == "failed" and "one more thing" in run["error"]["message"]
    assert run.jobs("lane", "role")[1:3] == [("claude", "planner"), ("codex", "critic")]
    assert run.jobs("role").count("code-reviewer") == 3


@pytest.mark.extended
def test_deep_mode_can_hand_its_plan_to_a_team(tfx, home, models):
    models.claude.answers(approval())
    models.codex.answers(split_into("a", "b"), when="Split the original")
    for name in "ab":
        models.codex.answers(Write(name, "x\n"), "Made.", when=f"make {name}\n")
    run = tfx("auto", "add two files", "-t", "--parallel", "2", "--check", "test -f a -a -f b")
    assert (run["status"], run["verified"], run["changed"]) == ("done", True, ["a", "b"])
    assert "+++ b/b" in models.claude.requests[-1].prompt


def test_depth_words_choose_deep_only_when_no_mode_is_given(tfx):
    def flow(*args):
        return tfx("auto", *args, "--dry-run")["flow"]

    assert flow("제대로 고쳐줘") == flow("fix it thoroughly") == "deep"
    assert flow("fix it thoroughly", "--mode", "quick") == flow("로그인이 제대로 안 돼 고쳐줘") == "quick"


def test_a_judge_that_exits_1_in_silence_has_not_rejected_the_work(tfx, home, models):
    home.stand_in("claude", "raise SystemExit(1)")
    run = tfx("auto", "fix it", "--mode", "deep")
    assert (run["status"], run.jobs("role").count("executor")) == ("partial", 1)
    assert run.noticed("no critic reviewed the plan") and "gave no verdict" in run["error"]["message"]


def test_a_pass_does_not_outlive_a_later_round_that_was_never_checked(tfx, home, models):
    models.codex.answers(fix(home), "Fixed.", Write("calc.py", BROKEN), "NEEDS INPUT: how?", when="role of executor")
    models.claude.answers(approval(), rejection("rewrite it"))
    run = tfx("auto", "fix it", "--mode", "deep", "--check", CHECK)
    assert (run["status"], run["verified"], run["proof"]["level"]) == ("needs_input", False, "none")


def test_a_question_in_place_of_work_goes_to_the_user_and_not_to_a_reviewer(tfx, models):
    models.codex.answers("Which file do you mean?", when="role of executor")
    models.claude.answers(approval())
    run = tfx("auto", "fix it", "--mode", "deep")
    assert (run["status"], run.jobs("role")[-1]) == ("needs_input", "executor")
