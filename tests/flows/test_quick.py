import pytest

from rig import faulty
from rig.replies import Shell, Write
from rig.tfx import CHECK, TFX, approval, fix


def test_a_claim_of_success_does_not_beat_the_check(tfx, models):
    models.codex.answers("All tests pass!")
    run = tfx("auto", "fix it", "--check", CHECK)
    assert (run["status"], run["verified"], run.exit_code) == ("failed", False, 1)
    assert run.jobs("tokens") == [{"input": 100, "output": 10, "cached": 0}] * 3
    assert "All tests pass!" in models.codex.requests[-1].text


@pytest.mark.parametrize(
    "flags",
    [
        ("--check", CHECK, "--retry", "0"),
        ("--check", "no-such-command", "--no-baseline"),
        ("--check", "false | cat", "--retry=0"),
    ],
)
def test_one_attempt_only(tfx, flags):
    run = tfx("auto", "fix it", *flags)
    assert (run["status"], run["verified"], len(run["jobs"])) == ("failed", False, 1)


def test_without_a_check_the_result_is_unverified_and_says_how_to_give_one(tfx, home, models):
    models.codex.answers(fix(home), "Fixed.")
    run = tfx("auto", "fix it")
    assert (run["status"], run["verified"]) == ("done", None)
    assert run.noticed("--check")


def test_a_dry_run_says_where_its_check_comes_from_and_does_not_run_it(tfx, home):
    home.commit({"Makefile": "test:\n\ttouch ran\n"})
    assert "make test (found in the project" in tfx.text("route", "fix it").stdout
    assert tfx("auto", "fix it", "--check", CHECK, "--dry-run")["reasons"]["check"] == "named by --check"
    assert not (home.repo / "ran").exists()


def test_with_one_vendor_a_fresh_session_reviews_edits_to_a_test_and_is_labelled(tfx, home, models):
    home.uninstall("claude", "gemini")
    models.codex.answers(Write("test_calc.py", "pass\n"), "Fixed.")
    models.codex.answers(approval(), when="role of verifier")
    run = tfx("auto", "fix it", "--check", CHECK)
    assert (run["proof"]["level"], run.jobs("role")) == ("reviewed", ["executor", "verifier"])
    assert run.noticed("not independent") and "Fixed." not in models.codex.requests[-1].text


def test_an_edit_during_a_read_only_run_is_reported(tfx, home):
    faulty.codex(home, "open('calc.py', 'w').close(); finish()")
    run = tfx("auto", "리뷰해줘")
    assert run["changed"] == ["calc.py"]
    assert run.noticed("read-only run")


def test_a_skill_and_the_context_come_before_the_task(tfx, home, models):
    home.write(".claude/skills/tdd/SKILL.md", "\ufeffRed, green, refactor.")
    tfx("auto", "fix add", "--skill", "tdd", "--context", "It broke on Monday.")
    prompt = models.codex.requests[0].prompt
    assert prompt.index("Red, green") < prompt.index("on Monday") < prompt.index("fix add")


def test_a_reply_continues_the_older_of_two_conversations(tfx, home, models):
    older = tfx("auto", "fix the first thing", "--check", CHECK, "--retry", "0")
    tfx("auto", "fix the second thing")
    models.codex.answers(fix(home), "Now it is fixed.")

    run = tfx("reply", older["jobs"][0]["id"], "look at the sign")

    assert (run["status"], run["verified"]) == ("done", True)
    assert tfx("reply", older["id"]).exit_code == tfx("reply", "go on", "--check", " ").exit_code == 2
    prompt = models.codex.requests[-1].prompt
    assert "first thing" in prompt and "look at the sign" in prompt and "second thing" not in prompt


def test_the_projects_check_runs_only_while_its_text_is_approved(tfx, home):
    def runs_check(task):
        tfx("auto", task)
        return (home.repo / "ran").exists()

    home.write(home.repo / ".triflux/config.toml", 'check = "touch ran"')
    assert tfx("auto", "fix it").noticed("tfx approve")
    assert not (home.repo / "ran").exists()
    tfx("approve")
    assert not runs_check("review it")
    assert runs_check("fix it")
    (home.repo / "ran").unlink()
    home.write(home.repo / ".triflux/config.toml", 'check = "touch ran; true"')
    assert not runs_check("fix it")


def test_nesting_is_bounded(tfx, home, models):
    delegate = Shell(f"PATH={home.env['PATH']} {TFX} auto 'fix it' --access full")
    models.codex.answers(delegate, delegate, "stopped")
    assert tfx("auto", "fix it", "--access", "full")["status"] == "done"
    assert len(tfx("status")["runs"]) == 2
    assert any("nests no deeper" in request.text for request in models.codex.requests)


@pytest.mark.parametrize("git", [True, False], ids=["no commits yet", "not a repository"])
def test_it_works_and_can_be_undone_without_history(tfx, home, models, git):
    folder = home.write(home.root / "새 폴더/a.txt", "a\n").parent
    if git:
        home.git("init", "--quiet", cwd=folder)
    models.codex.answers(Write("b.txt", "b\n"), "Added.")
    assert tfx("auto", "add b", cwd=folder)["changed"] == ["b.txt"]
    assert tfx("undo", cwd=folder)["changed"] == ["b.txt"]
    assert not (folder / "b.txt").exists()
