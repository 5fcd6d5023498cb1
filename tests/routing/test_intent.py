import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfx_plugin.routing.intent import find_intent, shape_word
from tfx_plugin.routing.roles import role_table

REQUESTS = {
    "review this": "code-reviewer",
    "Could you please review my changes?": "code-reviewer",
    "Here is my branch, review it": "code-reviewer",
    "review this, don't fix anything": "code-reviewer",
    "review the login for security holes": "security-reviewer",
    "review this and fix what you find": "executor",
    "fix the review page": "executor",
    "review-bot crashes at start": None,
    "bump the version and verify it": None,
    'explain "fix this and remove that"': "analyst",
    "explain this log:\nfix: remove the file": "analyst",
    "why is the build slow?": "analyst",
    "Why does it fail? Fix it.": "executor",
    "fix the build": "build-fixer",
    "add unit tests for the parser": "test-engineer",
    "write a plan for the migration": "planner",
    "where is the retry logic": "explore",
    "find the bug and squash it": "executor",
    "find & fix the bug": "executor",
    "find the bug and tell me where it is": "explore",
    "Search is broken on mobile": None,
    "Search box loses focus": None,
    "Audit log misses logins": None,
    "Review page renders blank": None,
    "search the box that loses focus": "explore",
    "Investigate the crash.\nThen fix it.": "executor",
    "review this. Make sure nothing leaks": "code-reviewer",
    "review the add and remove functions": "code-reviewer",
    "review the code and fix the bugs": "executor",
    "review the parser and fix bugs": "executor",
    "do a code review of this": "code-reviewer",
    "quickly review this": "code-reviewer",
    "can you tell me why this fails?": "analyst",
    "look at the parser, but don't change anything": "analyst",
    "원인 분석하고 패치해줘": "executor",
    "리뷰해줘": "code-reviewer",
    "이 코드 리뷰 좀 해 주세요": "code-reviewer",
    "보안 검토 부탁해": "security-reviewer",
    "수정하지 말고 리뷰만 해줘": "code-reviewer",
    "수정한 코드 리뷰해줘": "code-reviewer",
    "리뷰 페이지 고쳐줘": "executor",
    "리뷰하고 고쳐줘": "executor",
    "테스트 작성해줘": "test-engineer",
    "이 함수 설명해줘": "analyst",
}


@pytest.mark.parametrize(("request_text", "role"), REQUESTS.items())
def test_the_requests_own_verb_picks_the_role(request_text, role):
    intent = find_intent(request_text)
    assert (intent and intent.role.name) == role


@given(st.text())
def test_nothing_pasted_below_a_request_changes_its_role(pasted):
    assert find_intent(f"review this\n{pasted} and fix it, 고쳐줘").role.name == "code-reviewer"


@pytest.mark.parametrize(
    ("request_text", "shape"),
    [
        ("Please debate Postgres vs SQLite", "debate"),
        ("REST와 gRPC 토론해줘", "debate"),
        ("ask a panel of experts about the cache", "panel"),
        ("debate page is broken", None),
        ("fix the expert panel", None),
    ],
)
def test_only_the_requests_own_verb_asks_for_a_debate_or_a_panel(request_text, shape):
    assert shape_word(request_text) == shape


def test_no_verb_has_an_alternative_that_its_first_letters_would_hide():
    verbs = [verb for role in role_table().roles.values() for verb in role.english]
    assert verbs and not [verb for verb in verbs if "|" in re.sub(r"\([^()]*\)", "", verb)]
