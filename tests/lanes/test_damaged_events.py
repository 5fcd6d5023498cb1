"""A CLI's next version may print anything. What reaches a job's record must still be fit for it."""

import io
import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rig.damage import damaged
from tfx_plugin.lanes import lane_for
from tfx_plugin.runs.available_lanes import local_time
from tfx_plugin.runs.job import EventReader

USAGE = {"input_tokens": 3, "output_tokens": 2}
LIMIT = {"status": "rejected", "resetsAt": 2e9, "unifiedWindows": {"five_hour": {"utilization": 1, "resetsAt": 2e9}}}
BLOCKS = [{"type": "text", "text": "So."}, {"type": "tool_use", "name": "Bash", "input": {"command": "ls"}}]
# The first opens a job and the last closes it.
EVENTS = {
    "codex": [
        {"type": "thread.started", "thread_id": "t-1"},
        {"type": "item.completed", "item": {"type": "agent_message", "text": "So."}},
        {"type": "item.started", "item": {"type": "command_execution", "command": "ls"}},
        {"type": "item.completed", "item": {"type": "file_change", "changes": [{"path": "a"}]}},
        {"type": "item.completed", "item": {"type": "error", "message": "Odd."}},
        {"type": "error", "message": "Retrying."},
        {"type": "turn.failed", "error": {"message": "You've hit your usage limit. Try again at 3:00 PM"}},
        {"type": "turn.completed", "usage": USAGE},
    ],
    "claude": [
        {"type": "system", "subtype": "init", "session_id": "s-1", "model": "m"},
        {"type": "system", "tag": "sandbox_commands_refused", "content": "No."},
        {"type": "rate_limit_event", "rate_limit_info": LIMIT},
        {"type": "assistant", "message": {"model": "m", "content": BLOCKS}},
        {"type": "assistant", "error": "rate_limit", "message": {"content": BLOCKS[:1]}},
        {"type": "result", "is_error": True, "subtype": "error", "result": "No.", "usage": USAGE},
        {"type": "result", "is_error": False, "result": "So.", "usage": USAGE},
    ],
    "gemini": [
        {"type": "init", "session_id": "s-1"},
        {"type": "message", "role": "assistant", "content": "So."},
        {"type": "tool_use", "tool_name": "glob", "parameters": {"pattern": "*"}},
        {"type": "tool_result", "tool_id": "glob__1", "error": {"type": "policy_violation"}},
        {"type": "error", "severity": "error", "message": "No."},
        {"type": "result", "status": "error", "error": {"message": "No."}},
        {"type": "result", "status": "success", "stats": USAGE | {"models": {"m": {"total_tokens": 5}}}},
    ],
    "antigravity": [
        {"event": "init", "conversation_id": "c-1"},
        {"event": "step_update", "step_update": {"step_type": "tool", "tool_name": "ls"}},
        {"event": "step_update", "step_update": {"step_type": "agent_response", "text_delta": "So."}},
        {"event": "result", "result": {"status": "ERROR", "error": "No.", "denied_actions": ["ls"]}},
        {"event": "result", "result": {"status": "SUCCESS", "response": "So.", "usage": USAGE}},
    ],
}


@pytest.mark.parametrize("cli", EVENTS)
@settings(max_examples=150)
@given(st.data())
def test_whatever_is_printed_the_transcript_is_fit_to_store(cli, data):
    lane, events = lane_for(cli), EVENTS[cli]
    odd = data.draw(st.sampled_from(events).flatmap(damaged))
    lines = [events[0], odd, *data.draw(st.sampled_from([[], events[-1:]]))]

    said = EventReader(io.BytesIO("\n".join(map(json.dumps, lines)).encode()), lane, lambda _: None).read_rest()

    failure = lane.diagnose(said, 0, "", os.environ)
    texts = [said.answer, said.activity, said.model or "", *said.notices, failure.message if failure else ""]
    assert {type(text) for text in texts} == {str}
    assert said.session.isprintable() and len(said.session) < 256
    assert type(said.tokens.input) is type(said.tokens.output) is int
    assert failure is None or failure.resets_at is None or local_time(failure.resets_at)
