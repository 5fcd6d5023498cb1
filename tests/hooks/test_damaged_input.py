"""Claude Code's next version may send anything. No hook and no drawing of the HUD may trip over it."""

import json
import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rig.damage import damaged
from rig.home import PROJECT
from rig.session import HOOKS, event, status
from tfx_plugin.hooks import dispatch, hud
from tfx_plugin.state.files import field

ADVISOR = "triflux:advisor"
EDIT = {"tool_name": "Edit", "tool_input": {"file_path": "calc.py"}}
EVENTS = [
    ("SessionStart", {"source": "compact"}),
    ("UserPromptSubmit", {"prompt": "go on"}),
    ("UserPromptExpansion", {"command_name": "triflux:tfx-auto", "command_args": "fix it"}),
    ("UserPromptExpansion", {"command_name": "triflux:tfx-loop", "command_args": "status"}),
    ("PreToolUse", {"tool_name": "Agent", "tool_input": {"subagent_type": ADVISOR, "effort": "low"}}),
    ("PreToolUse", {"tool_name": "Bash", "tool_input": {"command": "git commit -am x"}, "agent_id": "a"}),
    ("PreToolUse", EDIT),
    ("PostToolUse", EDIT | {"tool_response": {"originalFile": "", "type": "update"}}),
    ("SubagentStop", {"agent_type": ADVISOR, "last_assistant_message": "Verdict: done"}),
    ("Stop", {"background_tasks": [{"type": "subagent"}], "last_assistant_message": "So."}),
    ("StopFailure", {"error": "rate_limit"}),
    ("SessionEnd", {"reason": "clear"}),
]
one_home = settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])


def is_usable(sent):
    paths = [sent.get("cwd", ""), field(sent, "tool_input", "file_path") or ""]
    are_paths = all(isinstance(path, str) and path.isprintable() for path in paths)
    return are_paths and isinstance(sent.get("background_tasks", []), list)


def test_every_hook_has_a_sample():
    assert {name for name, _ in EVENTS} == HOOKS.keys()


@pytest.mark.parametrize("has_loop", [False, True])
def test_every_hook_answers_and_only_what_it_cannot_do_without_is_logged(tfx, home, monkeypatch, has_loop):
    monkeypatch.setenv("CLAUDE_PLUGIN_ROOT", str(PROJECT))
    monkeypatch.setenv("CLAUDE_PID", str(os.getpid()))
    monkeypatch.chdir(home.repo)
    errors = home.state / "hook-errors.log"
    home.write(home.repo / "ANCHOR.md", "Add up.\n")
    launch = event("UserPromptExpansion", cwd=str(home.repo), command_name="triflux:tfx-loop", command_args="launch")
    samples = [json.loads(event(name, cwd=str(home.repo), **fields)) for name, fields in EVENTS]

    @one_home
    @given(st.sampled_from(samples).flatmap(damaged))
    def survives(sent):
        if has_loop:
            dispatch.answer(launch.encode())
            assert dispatch.session_files.has_loop("s1")
        answer = json.loads(dispatch.answer(json.dumps(sent).encode()) or "{}")
        assert has_loop or not {"decision", "continue"} & answer.keys()
        if is_usable(sent):
            assert (dispatch.wake_up(json.dumps(sent).encode()), errors.exists()) == ("", False)
        errors.unlink(missing_ok=True)

    survives()


@one_home
@given(damaged(status()))
def test_the_hud_does_not_crash(sent):
    assert "nan" not in hud.answer(json.dumps(sent).encode())
