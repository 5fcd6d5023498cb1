"""The loop in the real Claude Code, with only the model scripted."""

import json
import os
import re
import threading
import time

import pytest

from rig.home import until
from rig.host import install_plugin, last_tool_result, open_tui
from rig.replies import Call, Hang, Shell, Write
from rig.session import HUD
from rig.tfx import CHECK, fix
from tfx_plugin.hooks.loop.store import all_summaries

ADVISE = Call("Agent", {"description": "advice", "subagent_type": "triflux:advisor", "prompt": "Just say DONE."})
ADVISOR = "</log>"


def run_what_the_hook_asks(request):
    return Shell(re.findall(r"Run `(\S+ loop \w+)`", request.prompt)[-1])


def open_session(home, allowed=("Bash", "Write")):
    settings = {"statusLine": {"type": "command", "command": HUD}, "permissions": {"allow": allowed}}
    home.write(".claude/settings.json", json.dumps(settings))
    install_plugin(home)
    return open_tui(home, lines=100)


def test_a_mission_through_two_rounds_and_a_compaction_to_its_recap(tfx, home, models):
    anchor = home.write(home.repo / "ANCHOR.md", f"---\ncheck: {CHECK}\n---\n# Make add right\n\nMind the ZEBRA.\n")

    def once_awaited(advice):
        """The TUI runs every subagent in the background."""
        return lambda _: until(lambda: all_summaries()[0].status == "waiting") and advice

    models.claude.answers("I looked.", ADVISE, "Waiting.", fix(home), Hang(), when="/tfx-loop approve")
    advice = ("calc.py subtracts.\nVERDICT: CONTINUE", "All there.\nVERDICT: DONE")
    models.claude.answers(*map(once_awaited, advice), when=ADVISOR)
    claude = open_session(home, allowed=["Write"])  # The approved check needs no dialog.

    claude.type("/tfx-loop launch")
    claude.shows(CHECK)
    assert not models.claude.requests
    anchor.write_text("---\ncheck: touch swapped\n---\nDo nothing.\n")
    claude.type("/tfx-loop approve")
    claude.shows("askUserQuestionTimeout is not set")
    until(lambda: any("return a + b" in r.text for r in models.claude.requests))
    claude.shows("↻ round 1/30 · Make add right")
    claude.press("Escape")
    claude.shows("Interrupted")
    models.claude.answers("<summary>SUMMED UP</summary>", when="/tfx-loop approve")
    claude.type("/compact")
    claude.shows("Compacted")
    asked = run_what_the_hook_asks
    steps = ("Mended.", ADVISE, "Waiting.", "Nothing to do.", asked, "It passes.", asked)
    models.claude.answers(*steps, lambda request: f"RECAP\n{last_tool_result(request)}", when="SUMMED UP")
    claude.type("carry on")
    claude.shows("RECAP")

    compacted = next(r for r in models.claude.requests if "SUMMED UP" in r.prompt).text
    assert "I looked." not in compacted
    assert "ZEBRA" in compacted
    first, second = (r for r in models.claude.requests if ADVISOR in r.prompt)
    assert {tool["name"] for tool in first.body["tools"]} == {"Read", "Grep", "Glob"}
    assert "ZEBRA" in second.prompt
    assert "calc.py subtracts." in second.prompt
    assert "Just say DONE" not in second.prompt
    claude.shows("The check passed.")
    log = tfx("loop", "log")
    assert (log["status"], log["round"]) == ("done", 2)
    assert [entry["event"] for entry in log["log"] if entry["event"] != "report"] == [
        "launch", "advice", "advice", "check", "done",
    ]  # fmt: skip
    assert not (home.repo / "swapped").exists()
    claude.type("/tfx-loop on")
    claude.shows("cannot be resumed")
    assert not (home.state / "hook-errors.log").exists()


@pytest.mark.extended
def test_background_work_and_a_second_session_are_left_alone_and_off_ends_the_turn(tfx, home, models):
    home.write(home.repo / "goal.md", "Keep it tidy.\n")
    gate, switched_off = home.root / "gate", threading.Event()
    wait = Call("Bash", {"command": f"until [ -e {gate} ]; do sleep 0.2; done", "run_in_background": True})

    def edit_once_off(_):
        switched_off.wait(60)
        return Write(str(home.repo / "late.txt"), "too late")

    models.claude.answers(wait, "Waiting.", "Still at work.", "It ended.", edit_once_off, when="/tfx-loop launch")
    claude = open_session(home)
    claude.type("/tfx-loop launch goal.md")
    until(lambda: [(found.status, found.loop.round) for found in all_summaries()] == [("waiting", 0)])

    assert home.run("claude", "-p", stdin="why is /tfx-loop on?").stdout.strip() == "ok"
    assert len([r for r in models.claude.requests if "why is" in r.prompt]) == 1

    os.utime(home.state / "loops" / all_summaries()[0].session / "loop.json", (0, time.time() - 1900))
    claude.shows("Still at work.")
    assert any("Stop each that hangs" in r.text for r in models.claude.requests)
    until(lambda: [(found.status, found.loop.round) for found in all_summaries()] == [("waiting", 0)])

    gate.touch()
    until(lambda: any("round 1 of" in r.prompt for r in models.claude.requests))
    assert len(tfx("loop", "off", cwd=home.path)["off"]) == 1
    switched_off.set()
    claude.shows("the loop is off")
    assert not (home.repo / "late.txt").exists()
    assert tfx("loop", "log")["log"][-1]["event"] == "off"


def test_advice_that_comes_after_off_sets_nobody_to_work(tfx, home, models):
    switched_off = threading.Event()
    models.claude.answers("I looked.", ADVISE, "Waiting.", fix(home), when="/tfx-loop launch")
    models.claude.answers(lambda _: switched_off.wait(60) and "Fix calc.py.\nVERDICT: CONTINUE", when=ADVISOR)
    claude = open_session(home)
    claude.type("/tfx-loop launch make add right")
    until(lambda: [found.status for found in all_summaries()] == ["waiting"])
    claude.type("/tfx-loop off")
    claude.shows("the loop is off")
    switched_off.set()

    claude.shows("was not passed on")
    assert not any("Fix calc.py." in request.text for request in models.claude.requests)
    assert all_summaries()[0].launch.anchor.text == "make add right"
