"""The cached tokens and the cost that each real CLI reports."""

import pytest

from rig import claude_account, wires
from rig.lane_jobs import run_job, task_for
from rig.replies import Shell
from tfx_plugin.lanes import Tokens, Transcript, claude, lane_for


@pytest.mark.parametrize(("cli", "model"), [("codex", "gpt-6-luna"), ("claude", "sonnet"), ("gemini", "flash")])
def test_cached_tokens_are_a_part_of_the_input(home, monkeypatch, cli, model):
    monkeypatch.setattr(wires, "CACHED_TOKENS", 60)
    lane = lane_for(cli)
    transcript = run_job(lane, task_for(lane, home, access="read", model=model))
    assert transcript.tokens == Tokens(wires.INPUT_TOKENS, wires.OUTPUT_TOKENS, 60)
    assert (transcript.dollars is not None) == (cli == "claude")


@pytest.mark.parametrize("is_subscriber", [False, True])
def test_a_continued_claude_conversation_reports_only_this_jobs_cost(home, models, is_subscriber):
    if is_subscriber:
        claude_account.sign_in(home)
        home.env.pop("ANTHROPIC_API_KEY", None)
    models.claude.answers(Shell("ls"), "One.", "Two.")

    first = run_job(claude, task_for(claude, home, access="read", model="sonnet"))
    second = run_job(claude, task_for(claude, home, access="read", model="sonnet", session=first.session))

    assert second.answer == "Two." and second.dollars > 0
    assert second.dollars == pytest.approx(first.dollars / 2)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("reply", "dollars"), [({"response": {"session": {"total_cost_usd": 2}}}, 1), ({}, None)])
def test_claudes_total_is_never_taken_for_the_jobs_share(order, reply, dollars):
    earlier = {"type": "control_response", "response": {"request_id": "earlier-cost", **reply}}
    result = {"type": "result", "is_error": False, "result": "", "usage": {"output_tokens": 1}, "total_cost_usd": 3}
    transcript = Transcript()
    for event in [earlier, result][::order]:
        claude.read_event(event, transcript)
    assert transcript.dollars == dollars
