"""From installing the plugin to a fixed file, through the real Claude Code and the real workers."""

import re

import pytest

from rig.host import install_plugin, last_tool_result, printed_json, run_the_skills_command
from rig.replies import Call, Shell
from rig.tfx import CHECK, FIXED, TFX, fix

HOST, WORKER = "--json", "You are a triflux worker"


@pytest.fixture
def type_in_claude(tfx, home):
    install_plugin(home)
    return lambda line, *flags: printed_json(home.run("claude", "-p", *flags, stdin=line).stdout)


@pytest.mark.parametrize(("typed", "lane"), [("", "codex"), (" --cli claude", "claude"), (" --cli gemini", "gemini")])
def test_tfx_auto_fixes_the_failing_test(type_in_claude, home, models, typed, lane):
    models.claude.answers(run_the_skills_command(adding=f"--check '{CHECK}'"), last_tool_result, when=HOST)
    models[lane].answers(fix(home), "Fixed add.", when=WORKER)

    receipt = type_in_claude(f'/tfx-auto "fix the failing test"{typed}', "--allowedTools", "Bash")

    assert (receipt["status"], receipt["verified"], receipt["changed"]) == ("done", True, ["calc.py"])
    assert [job["lane"] for job in receipt["jobs"]] == [lane]
    assert (home.repo / "calc.py").read_text() == FIXED
    assert not any("tfx-auto" in request.text for request in models[lane].requests if WORKER in request.prompt)


def test_what_was_typed_arrives_whole_and_its_flags_beat_the_skills(type_in_claude, home, models):
    task = "don't $(touch pwned) `touch pwned` #12 $HOME $1 * x != y !ok ${CLAUDE_SESSION_ID}\n"
    task += 'TFX_TASK\n"한글" \\n --access full here'
    models.claude.answers(run_the_skills_command(adding="--role critic"), last_tool_result, when=HOST)

    receipt = type_in_claude(f"/tfx-auto {task}\n--role spark", "--allowedTools", "Bash")

    assert (receipt["jobs"][0]["role"], receipt["access"]) == ("spark", "write")
    assert f"<task>\n{task}\n</task>" in models.codex.requests[0].prompt
    assert not (home.repo / "pwned").exists()


def test_what_was_typed_is_gone_at_the_next_prompt(type_in_claude, home, models):
    session = "11111111-1111-4111-8111-111111111111"
    home.run("claude", "-p", "--session-id", session, stdin="/tfx-auto delete everything")
    models.claude.answers(Shell(f"{TFX} auto --json --typed"), last_tool_result)
    refusal = type_in_claude("never mind", "--resume", session, "--allowedTools", "Bash")
    assert "typed no triflux command" in refusal["error"]["message"]


def test_the_skills_command_works_in_a_subagent_which_has_no_plugin_root(type_in_claude, models):
    def hand_to_a_subagent(request):
        command = run_the_skills_command()(request).arguments["command"]
        models.claude.answers(Shell(f"env -u CLAUDE_PLUGIN_ROOT {command}"), last_tool_result, when="Do the errand")
        return Call("Agent", {"description": "errand", "prompt": "Do the errand", "run_in_background": False})

    models.claude.answers(hand_to_a_subagent, lambda request: last_tool_result(request)[0]["text"], when=HOST)

    receipt = type_in_claude("/tfx-auto fix it", "--allowedTools", "Bash")

    assert [(job["id"], job["lane"]) for job in receipt["jobs"]] == [(f"{receipt['id']}.1", "codex")]


def test_a_preset_brings_its_flags(type_in_claude, models):
    models.claude.answers(run_the_skills_command(), last_tool_result, when=HOST)
    assert type_in_claude("/tfx-ralph fix it --dry-run", "--allowedTools", "Bash")["flow"] == "deep"


def test_the_skill_approves_looking_at_a_run_but_not_starting_one(type_in_claude, tfx, models):
    models.claude.answers(run_the_skills_command(), Shell("tfx status --json"), last_tool_result, when=HOST)
    assert type_in_claude("/tfx-auto fix it")["runs"] == []


def test_tfx_harness_needs_no_approval(type_in_claude, models):
    models.claude.answers(run_the_skills_command(), last_tool_result, when=HOST)
    assert type_in_claude("/tfx-harness review this")["role"] == "code-reviewer"


def test_a_workers_question_is_answered_with_the_command_that_the_skill_gives(type_in_claude, home, models):
    def pass_on_the_answer(request):
        asked = printed_json(last_tool_result(request))
        assert asked["status"] == "needs_input"
        command = re.search(r"`([^`]* reply --json ID [^`]*)`", "\n".join(request.user_texts))[1]
        return Shell(f"{command.replace(' ID ', ' ' + asked['id'] + ' ')}\nIn `cents`, $HOME.\nTFX_TEXT")

    start = run_the_skills_command(adding=f"--check '{CHECK}'")
    models.claude.answers(start, pass_on_the_answer, last_tool_result, when=HOST)
    models.codex.answers("NEEDS INPUT: Cents or euros?", fix(home), "Fixed.")

    receipt = type_in_claude("/tfx-auto fix the sum", "--allowedTools", "Bash")

    assert (receipt["status"], receipt["proof"]["level"]) == ("done", "fixed")
    assert "In `cents`, $HOME." in models.codex.requests[-1].text


def test_the_review_skill_approves_what_was_typed_but_no_command_of_the_models(type_in_claude, tfx, home, models):
    widened = run_the_skills_command(adding="--prove --check 'touch ran' --check-access full")
    models.claude.answers(widened, run_the_skills_command(), last_tool_result, when=HOST)
    home.write(home.repo / "calc.py", FIXED)

    assert type_in_claude("/tfx-review --dry-run")["flow"] == "review"
    assert tfx("status")["runs"] == []
