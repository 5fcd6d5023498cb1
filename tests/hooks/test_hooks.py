"""The hooks, started by the command lines that are registered."""

import json
import os
import shutil
import time

import pytest

from rig.home import PROJECT, until
from rig.session import DAY, HOOKS, HUD, event, hook, hook_command, hook_env, hud, iso, rollout, status, token_count
from rig.tfx import CHECK, fix
from tfx_plugin.hooks import effort, protocol
from tfx_plugin.state import paths, usage, watchlist

CACHE = ".claude/cache/triflux"
EXPLORE = {"tool_name": "Agent", "tool_input": {"subagent_type": "Explore", "prompt": "찾아줘 \ud83d"}}


def effort_for(home, agent):
    answer = hook(home, "PreToolUse", tool_name="Agent", tool_input={"subagent_type": agent})
    return answer and answer["hookSpecificOutput"]["updatedInput"]["effort"]


def said(home, name="Stop", session="s1", **options):
    return hook(home, name, session, **options).get("systemMessage", "")


def unseen(run_id, status, session):
    paths.private_state_dir("runs", run_id)
    watchlist.put(run_id, title="a task", status=status, session=session)


@pytest.mark.parametrize(
    ("call", "level"),
    [
        ({"subagent_type": "Explore", "model": "haiku", "new_field": [1]}, "low"),
        ({"subagent_type": "Plan"}, "high"),
        ({"prompt": "no type"}, "medium"),
        ({"subagent_type": "oh-my-claudecode:executor"}, "medium"),
        ({"subagent_type": "oh-my-claudecode:tracer"}, "high"),
        ({"subagent_type": "Explore", "effort": "max"}, None),
        ({"subagent_type": "fork"}, None),
        ({"subagent_type": "executor"}, None),
        ({"subagent_type": "other-plugin:explore"}, None),
    ],
)
def test_only_the_effort_of_a_listed_type_changes(home, call, level):
    answer = effort.before_agent({"tool_name": "Agent", "tool_input": call, "session_id": "s1"})
    update = {"hookEventName": "PreToolUse", "updatedInput": {**call, "effort": level}}
    assert answer == (level and {"hookSpecificOutput": update})
    assert json.loads((home.path / CACHE / "effort/s1").read_text())["effort"] == (level or call.get("effort"))


def test_an_edited_table_is_pointed_out_until_tfx_has_applied_it(tfx, home):
    tfx.configure("[limits]\nstall_seconds = 5\n")
    assert said(home, "SessionStart") == ""

    tfx.configure('[Effort]\nExplore = "High"\nplan = "inherit"\n"mine:Scout" = "low"\n')
    assert "tfx hud" in said(home) and said(home) == "" and "tfx hud" in hud(home)[0]
    tfx("hud")
    assert hud(home) == []
    assert [effort_for(home, agent) for agent in ("Explore", "Plan", "mine:Scout")] == ["high", {}, "low"]

    os.remove(paths.user_config())
    assert effort_for(home, "Explore") == "low"


def test_a_full_window_is_warned_of_once_across_sessions_and_again_after_its_reset(home):
    hud(home, status(79))
    assert said(home) == ""
    hud(home, status(80))
    rollout(home, token_count(91))
    assert said(home, env={"CLAUDE_CODE_ENTRYPOINT": "sdk-cli"}) == ""

    answer = hook(home, "Stop")
    assert list(answer) == ["systemMessage"]
    assert (
        "claude has used 80% of its 5h" in answer["systemMessage"] and "codex has used 91%" in answer["systemMessage"]
    )
    hud(home, status(95))
    assert said(home) == said(home, "SessionStart", "s2") == ""

    home.write(f"{CACHE}/said/claude-5h", json.dumps({"until": time.time() - 1}))
    assert "claude has used 95%" in said(home)


def test_stop_takes_claudes_figures_from_the_band(home):
    limits = [
        {"kind": "spend_limit", "percentUsed": 120},
        {"kind": "five_hour", "percentUsed": 7, "resetsAt": iso(0.5)},
    ]
    home.write(f"{CACHE}/claude-band/s1", json.dumps({"at": time.time() * 1000, "usage": {"rateLimits": limits}}))
    assert "120% of its spend" in said(home)
    assert [window.name for window in usage.windows("claude")] == ["spend"]


def test_each_ended_run_is_mentioned_once_and_left_to_its_own_session_while_that_is_open(home):
    hook(home, "SessionStart", "other")
    unseen("mine11", "done", "s1")
    unseen("theirs", "failed", "other")
    unseen("shell1", "running", None)

    news = said(home)
    assert "tfx result mine11" in news and "shell1 (a task) has ended as lost" in news and "theirs" not in news
    assert said(home) == ""
    prompt = hook(home, "UserPromptSubmit")
    assert "systemMessage" not in prompt and "mine11" in prompt["hookSpecificOutput"]["additionalContext"]

    hook(home, "SessionEnd", "other")
    assert "theirs" in said(home, "SessionStart", "s2")
    assert watchlist.entries() == []


def test_hooks_add_nothing_to_an_idle_session_and_little_to_a_busy_one(home):
    assert [hook(home, name) for name in HOOKS] == [{}] * len(HOOKS)
    for number in range(200):
        unseen(f"r{number:05}", "done", "s1")
    context = hook(home, "UserPromptSubmit")["hookSpecificOutput"]["additionalContext"]
    assert len(context) < 500 and "197 more" in context


def test_a_session_clears_its_own_state_and_what_is_old(home):
    cache = home.path / CACHE
    for name in ("claude-band/s1", "claude-band/s2", "claude-band/old", "effort/old"):
        home.write(cache / name, "{}")
    for file in cache.glob("*/old"):
        os.utime(file, (0, time.time() - 8 * DAY))
    precious = home.write(".claude/precious", "mine")

    hook(home, "SessionStart")
    hud(home, status())
    hook(home, "SessionEnd")
    hook(home, "SessionEnd", "../../../precious")

    assert [*cache.rglob("s1"), *cache.rglob("old")] == []
    assert (cache / "claude-band/s2").exists() and precious.exists()


@pytest.mark.parametrize(
    "junk",
    [b"", b"\xff\x00", b"[]", b"[" * 100_000, b"x" * 20_000_000, b'{"hook_event_name": {}, "cost": 1}'],
    ids=["empty", "binary", "list", "deep", "huge", "shapes"],
)
def test_junk_input_is_passed_over(home, junk):
    for command in (hook_command("Stop"), HUD):
        done = home.run("sh", "-c", command, stdin=junk, env={"CLAUDE_PLUGIN_ROOT": str(PROJECT)})
        assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert not (home.state / "hook-errors.log").exists()


def test_hooks_and_hud_work_in_an_ascii_locale_and_a_home_that_cannot_be_written(home):
    # A file in the way stops root too, as a mode would not.
    env = {"HOME": str(home.write("a-file", "")), "LC_ALL": "POSIX", "LANG": ""}
    answers = {name: hook(home, name, env=env, **EXPLORE) for name in HOOKS}
    assert answers["PreToolUse"]["hookSpecificOutput"]["updatedInput"] == {**EXPLORE["tool_input"], "effort": "low"}
    assert hud(home, status(), **env)[0].startswith("c 5h 31% 2h05m · ")


@pytest.mark.parametrize(
    "damage", ['{"wind', '{"windows": [1, {"seen_at": 1}], "until": [], "pid": "", "effort": 1, "hud": {"hide": 3}}']
)
def test_a_corrupt_cache_is_replaced(tfx, home, damage):
    tfx.configure("[hud]\n")
    tfx("hud", stdin=json.dumps(status()))
    hook(home, "SessionStart")
    usage.record_limit("gemini", None)
    unseen("mine11", "done", "s1")
    home.write(f"{CACHE}/claude-band/s1", "")
    for folder in (home.path / CACHE, home.state):
        for file in filter(os.path.isfile, folder.rglob("*")):
            file.write_text(damage)

    assert [name for name in HOOKS if "hookSpecificOutput" in hook(home, name, **EXPLORE)] == ["PreToolUse"]
    assert hud(home, status())[0].startswith("c 5h 31%")


def test_a_missing_script_or_module_blocks_nothing(home):
    root = home.root / "a plugin"
    for name in HOOKS:
        assert home.run("sh", "-c", hook_command(name), env={"CLAUDE_PLUGIN_ROOT": str(root)}).returncode == 0

    for part in ("hooks", "launcher", "tfx_plugin/git", "tfx_plugin/hooks", "tfx_plugin/state"):
        shutil.copytree(PROJECT / part, root / part, ignore=shutil.ignore_patterns("lifecycle.*"))
    done = home.run("sh", "-c", hook_command("Stop"), stdin=event("Stop"), env={"CLAUDE_PLUGIN_ROOT": str(root)})
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert "ModuleNotFoundError" in (home.state / "hook-errors.log").read_text()


def test_the_error_log_is_bounded(home):
    for _ in range(50):
        try:
            raise ValueError("x" * 100_000)
        except ValueError:
            protocol.log_crash()
    assert 0 < (home.state / "hook-errors.log").stat().st_size < 70_000


def test_a_question_reaches_the_hud_the_user_and_the_model_and_a_proof_is_named(tfx, home, models):
    models.codex.answers("NEEDS INPUT: Cents or\x1b[2J euros?")
    asked = tfx("auto", "fix the sum", "--async", env=hook_env())["id"]
    until(lambda: watchlist.asking() and not watchlist.is_alive(asked))
    for number in range(3):
        unseen(f"a{number}", "failed", "s1")
    assert f"? {asked} needs input · the worker needs your input: Cents or\\x1b[2J euros?" in hud(home, {})

    prompt = hook(home, "UserPromptSubmit")
    assert prompt["systemMessage"].startswith(f"triflux run {asked} (fix the sum) needs input: ")
    context = prompt["hookSpecificOutput"]["additionalContext"]
    assert "euros?" in context and "Do not answer it" in context and "\x1b" not in context
    assert watchlist.asking() == []

    models.codex.answers(fix(home), "Fixed.")
    done = tfx("reply", asked, "cents", "--check", CHECK, "--async", env=hook_env())["id"]
    until(lambda: not watchlist.is_alive(done))
    assert "has ended as done (proof: fixed)" in said(home)
