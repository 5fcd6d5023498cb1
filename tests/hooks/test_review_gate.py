"""Another vendor's review of Claude's edits, at the end of a turn."""

import pytest

from rig.replies import Refuse
from rig.reviews import SHOP, division, review
from rig.session import hook


@pytest.fixture
def edit_and_stop(tfx, home):
    def call(text=None, **fields):
        if text:
            path = home.write(home.repo / "shop.py", text)
            edit = {"tool_input": {"file_path": str(path)}, "tool_response": {"type": "create"}}
            hook(home, "PostToolUse", tool_name="Write", cwd=str(home.repo), **edit)
        return hook(home, "Stop", cwd=str(home.repo), **fields)

    return call


def switch_on(tfx, rounds):
    tfx.configure(f"[review_gate]\nenabled = true\nrounds = {rounds}\n")
    tfx("hud")


def test_findings_go_back_to_claude_for_a_bounded_number_of_rounds(edit_and_stop, tfx, home, models):
    assert edit_and_stop(SHOP) == {} and not models.codex.requests
    switch_on(tfx, 1)
    home.write(home.repo / "mine.py", "the_users_own = 1\n")
    models.codex.answers(review(division("codex")))

    answer = edit_and_stop(SHOP)
    assert answer["decision"] == "block" and "shop.py:9: average() divides by zero" in answer["reason"]
    assert "the_users_own" not in models.codex.requests[0].prompt and not models.claude.requests
    assert edit_and_stop(stop_hook_active=True) == {}

    answer = edit_and_stop(f"{SHOP}# again\n", stop_hook_active=True)
    assert list(answer) == ["systemMessage"] and "stopped after 1 round" in answer["systemMessage"]

    models.codex.answers(review())
    assert "passed" in edit_and_stop("def average(prices):\n    return 0\n")["systemMessage"]


def test_a_reviewer_that_cannot_run_never_blocks(edit_and_stop, tfx, home, models):
    switch_on(tfx, 2)
    home.uninstall("claude", "gemini")
    models.codex.answers(Refuse(401))

    answer = edit_and_stop(SHOP)

    assert list(answer) == ["systemMessage"] and "are not reviewed" in answer["systemMessage"]
