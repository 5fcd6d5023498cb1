"""What the real Claude Code and Codex make of the hooks, and tell of their usage."""

import json

from rig import plans
from rig.host import install_plugin, open_tui
from rig.replies import Call, Shell, Write
from rig.session import HUD, record_python


def test_explore_runs_at_low_under_a_parent_at_high_and_idle_hooks_start_no_python(home, models):
    install_plugin(home)
    calls = record_python(home)
    agent = {"description": "look", "subagent_type": "Explore", "run_in_background": False}
    steps = (Call("Agent", {**agent, "prompt": "SCOUT"}), Call("Agent", {**agent, "prompt": "KEEN", "effort": "xhigh"}))
    models.claude.answers(Shell("ls"), Write(str(home.repo / "a.txt"), "x" * 300_000), *steps, "Done.", when="PARENT")

    done = home.run("claude", "-p", "--model", "opus", "--effort", "high", "--allowedTools", "Write", stdin="PARENT")

    assert done.stdout.strip() == "Done.", done.stderr
    efforts = {
        marker: {r.body["output_config"]["effort"] for r in models.claude.requests if marker in r.prompt}
        for marker in ("PARENT", "SCOUT", "KEEN")
    }
    assert efforts == {"PARENT": {"high"}, "SCOUT": {"low"}, "KEEN": {"xhigh"}}
    events = [json.loads(line) for line in calls.read_text().splitlines()]
    started = [event["hook_event_name"] for event in events]
    assert started == ["SessionStart", "PostToolUse", "PreToolUse", "PreToolUse", "Stop", "SessionEnd"]
    assert not (home.state / "hook-errors.log").exists()


def test_the_tui_draws_the_hud_and_warns_of_a_full_window(home, models):
    home.write(".claude/settings.json", json.dumps({"statusLine": {"type": "command", "command": HUD}}))
    install_plugin(home)
    plans.subscribe(home, models)
    models.claude.headers["anthropic-ratelimit-unified-5h-utilization"] = 0.83
    claude = open_tui(home)
    claude.type("hello")
    claude.shows("c 5h 83% 2h0")
    claude.type("once more")
    claude.shows("claude has used 83% of its 5h allowance")


def test_usage_has_the_windows_that_workers_saw_and_their_tokens(tfx, home, models):
    assert "No usage figures yet" in tfx.text("usage").stdout
    plans.subscribe(home, models)
    spent = {lane: tfx("auto", "--cli", lane, "review this").jobs("tokens")[0] for lane in ("claude", "codex")}

    claude, codex = tfx("usage")["lanes"]

    assert [(w["name"], w["percent"]) for w in claude["windows"]] == [("5h", 31), ("1w", 55)]
    assert [(w["name"], w["percent"]) for w in codex["windows"]] == [("5h", 12), ("1w", 83)]
    assert {"claude": claude["tokens"], "codex": codex["tokens"]} == spent
    assert "█████████████████░░░  83%  resets in 1d09h" in tfx.text("usage").stdout
