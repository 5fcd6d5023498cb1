"""The loop's hooks, called in this process on a real repository."""

import os
import time

import pytest

from rig.home import PROJECT
from rig.loop import Session
from rig.session import event
from rig.tfx import CHECK, FIXED
from tfx_plugin.hooks import dispatch, hud
from tfx_plugin.hooks.loop import tree, turns
from tfx_plugin.hooks.loop.store import LoopStore, summary_of
from tfx_plugin.state import files


def test_only_the_typed_command_arms_and_only_its_own_session(session, home):
    home.write(home.repo / "ANCHOR.md", "Add up.")
    for prompt in ("why is ralph looping?", "루프가 왜 계속 돌아?", "> /tfx-loop launch", "/tfx-loop launch"):
        assert session.hook("UserPromptSubmit", prompt=prompt) == {}
    assert "has done nothing" in session.type("why is it on")["reason"]
    assert not session.stop()

    session.launch()
    assert [Session(home, other).stop() for other in ("B", "", None, "../loops/A")] == [""] * 4
    Session(home, "B").hook("SessionEnd")
    assert "round 1" in session.stop(cwd="/")
    assert "already has a loop" in session.type("launch")["reason"]


def test_off_wins_over_a_stop_hook_that_is_running(session, monkeypatch):
    session.launch()
    write = files.write_json
    with monkeypatch.context() as patch:
        patch.setattr(files, "write_json", lambda *args: (LoopStore("A").switch_off(), write(*args)))
        session.stop()
    assert session.status == "off"
    assert not session.stop()
    session.type("on")
    assert session.stop()
    assert session.type("off")["decision"] == "block"
    assert not session.stop()


def test_caps_are_final(session, monkeypatch):
    session.launch("rounds: 1")
    session.stop()
    session.advise("continue")
    assert not session.stop()
    assert "round cap" in session.type("on")["reason"]

    session.launch("hours: 1")
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    assert session.hook("PreToolUse", tool_name="Agent", tool_input={})["continue"] is False
    assert "time cap" in session.type("on")["reason"]


def test_it_pauses_after_two_missing_verdicts_or_three_idle_rounds_and_on_resumes_it(session):
    session.launch()
    assert "round 1" in session.stop()
    session.hook("SubagentStop", agent_type="triflux:advisor", last_assistant_message="Unbriefed.\nVERDICT: DONE")
    assert "round 1" in session.stop()
    session.advise("unsure")
    assert "no verdict" in session.hook("Stop")["systemMessage"]
    session.type("on")
    for number in (2, 3, 4):
        assert f"round {number}" in session.stop()
        session.advise("continue")
    assert (session.stop(), session.status) == ("", "paused")


def test_background_work_counts_no_round_and_a_monitor_is_no_work(session):
    session.launch()
    assert not session.stop(background_tasks=[{"type": "subagent"}])
    assert "round 1" in session.stop(background_tasks=[{"type": "monitor"}])


@pytest.mark.parametrize("damage", ['"round": "0"', '"rounds": 0', "{"])
def test_a_state_that_cannot_be_read_blocks_nothing(session, home, damage):
    session.launch()
    state = home.state / "loops/A/loop.json"
    state.write_text(state.read_text().replace('"round": 0', damage))
    answer = session.hook("Stop")
    assert "damaged" in answer.pop("systemMessage")
    assert answer == session.hook("Stop") == {}


def test_a_count_that_cannot_advance_blocks_nothing(session, monkeypatch):
    session.launch()
    monkeypatch.setattr(files, "write_json", lambda *_: open("/", "w"))  # noqa: SIM115
    assert session.hook("Stop").keys() == {"systemMessage"}


def test_a_stall_shows_and_on_resumes_the_loop(session, home):
    session.launch()
    session.stop()
    os.utime(home.state / "loops/A/loop.json", (0, time.time() - 1230))
    assert "silent for 20m" in hud.draw({"session_id": "A"}, 100)[0]
    assert hud.draw({"session_id": "B"}, 100) == []
    session.type("on")
    assert session.status == "on"
    session.hook("StopFailure", error="rate_limit")
    assert summary_of("A")[1:3] == ("stalled", "the turn ended with rate_limit")


def test_it_ends_only_when_advisor_and_check_both_hold_for_these_files(session, home):
    session.launch(f"check: {CHECK}")
    session.stop()
    session.advise("done")
    assert "loop check" in session.stop()
    assert "add is wrong" in session.check().output
    assert "round 2" in session.stop()
    calc = home.write(home.repo / "calc.py", FIXED)
    assert session.check().passed
    session.advise("done")
    assert "round 3" in session.stop()

    was = calc.stat()
    calc.write_text(FIXED.replace("+", "*"))
    os.utime(calc, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert "round 3" in session.stop()
    session.advise("done")
    assert "loop check" in session.stop()


def test_a_check_proves_nothing_if_files_change_under_it(session):
    session.launch("check: echo same > made.txt")
    assert "made.txt changed while it ran" in session.check().summary
    assert session.check().passed


def test_the_stamp_sees_nested_repositories_and_not_ignored_files(home):
    home.commit({".gitignore": "*.log\n"})
    home.git("init", "--quiet", "inner")
    before = tree.stamp(str(home.repo))
    home.write(home.repo / "a.log", "")
    assert tree.stamp(str(home.repo)) == before
    home.write(home.repo / "inner/a.py", "")
    assert tree.stamp(str(home.repo)) != before


def test_no_check_runs_before_it_is_approved(session, tfx, home):
    home.write(home.repo / "my goal.md", "---\ncheck: touch ran\n---\nAdd up.")
    assert "touch ran" in session.type('launch "my goal.md"')["reason"]
    assert "no check is waiting" in Session(home, "B").type("approve")["reason"]
    assert (session.stop(), tfx("loop", "check").exit_code) == ("", 2)
    assert not (home.repo / "ran").exists()


def test_off_asks_which_of_two_loops_is_meant(session, tfx, home):
    session.launch()
    Session(home, "B").launch()
    assert tfx("loop", "off")["error"]["message"] == "2 loops match"
    assert tfx("loop", "off", "B")["off"] == ["B"]
    assert tfx("loop", "off", "--all")["off"] == ["A"]


def test_a_check_is_approved_once_for_its_repository_and_text(session, home):
    session.launch("check: true")
    assert "Its check: true" in Session(home, "B").type("launch")["systemMessage"]
    home.write(home.repo / "ANCHOR.md", "---\ncheck: false\n---\nAdd up.")
    assert "/tfx-loop approve" in Session(home, "C").type("launch")["reason"]


def test_a_second_off_leaves_another_repositorys_loop_alone(session, tfx, home):
    session.launch()
    home.git("init", "--quiet", home.root / "other")
    anchor = home.write(home.root / "other/ANCHOR.md", "Other work.")
    typed = {"command_name": "triflux:tfx-loop", "command_args": "launch", "cwd": str(anchor.parent)}
    Session(home, "B").hook("UserPromptExpansion", **typed)
    session.type("off")
    again = tfx("loop", "off")
    assert (again["off"], again["still_live"]) == ([], ["B"])


def test_off_stops_a_subagents_edits_and_then_the_main_turn(session):
    session.launch()
    edit = {"tool_name": "Write", "tool_input": {}}
    assert session.hook("PreToolUse", agent_id="sub", **edit) == {}
    LoopStore("A").switch_off()
    assert session.hook("PreToolUse", agent_id="sub", **edit)["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert session.hook("PreToolUse", **edit)["continue"] is False


@pytest.mark.parametrize(
    ("is_off", "host", "wakes"), [(False, "cli", True), (True, "cli", False), (False, "sdk-cli", False)]
)
def test_a_long_wait_wakes_the_agent_once_in_its_own_live_interactive_session(
    session, home, monkeypatch, is_off, host, wakes
):
    monkeypatch.setenv("CLAUDE_CODE_ENTRYPOINT", host)
    monkeypatch.setattr(turns, "_POLL_SECONDS", 0)
    session.launch()
    session.stop(background_tasks=[{"type": "shell"}])
    os.utime(home.state / "loops/A/loop.json", (0, time.time() - 1900))
    if is_off:
        LoopStore("A").switch_off()
    woken = [
        bool(dispatch.wake_up(event("Stop", name, background_tasks=[{"type": "shell"}]).encode())) for name in "BAA"
    ]
    assert woken == [False, wakes, False]


def test_launch_warns_of_settings_that_would_halt_it(session, home):
    home.write(".claude/settings.json", '{"autoCompactEnabled": false, "askUserQuestionTimeout": "5m"}')
    message = session.launch()["systemMessage"]
    assert "Auto-compact is off" in message
    assert "askUserQuestionTimeout" not in message


def test_without_a_loop_the_stop_hook_imports_none_of_it(home):
    done = home.run(
        "sh",
        "-c",
        f'python3 -I -S -X importtime "{PROJECT}/hooks/run.py"',
        stdin=event("Stop"),
        env={"CLAUDE_PLUGIN_ROOT": str(PROJECT)},
    )
    assert "hooks.lifecycle" in done.stderr
    assert "hooks.loop" not in done.stderr


def test_a_mistyped_file_is_no_goal_and_only_the_loops_own_commands_are_allowed(session):
    for words in ("ANCHR.md", "goal", "my goal.md", "goal.md please do it"):
        assert "no anchor file" in session.type(f"launch {words}")["reason"]
    assert "the loop is on" in session.type("launch fix the typos in README.md")["systemMessage"]

    def is_allowed(command):
        return "allow" in str(session.hook("PreToolUse", tool_name="Bash", tool_input={"command": command}))

    assert is_allowed("tfx loop check")
    assert not any(map(is_allowed, ["tfx loop check; rm -r .", "tfx loop check other", "tfx auto x"]))
    session.type("off")
    assert not is_allowed("tfx loop check")
