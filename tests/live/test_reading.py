"""What is read from logs and screens, and what becomes of a message that does not arrive."""

import functools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfx_plugin.flows.sessions import asking
from tfx_plugin.flows.sessions.contacts import Contact
from tfx_plugin.flows.sessions.patience import Patience
from tfx_plugin.terminals import claude, codex
from tfx_plugin.terminals.keyboard import draft_on
from tfx_plugin.terminals.sessions import Event, Session
from tfx_plugin.terminals.turns import INTERRUPTED, Turn, TurnReader, advance

TAG = "[tfx-live req=ours]"
RULE = "\x1b[38;5;244m" + "─" * 40
# An answer may quote the tag; only a message counts.
others = st.lists(
    st.builds(Event, st.sampled_from(["start", "message", "end", "failure"]), st.just("other"))
    | st.just(Event("text", TAG))
)


def turn_after(*events):
    return functools.reduce(lambda turn, event: advance(turn, event, TAG), events, Turn())


@given(others, others)
def test_no_other_turn_gives_the_answer(before, after):
    ours = [Event("start"), Event("message", TAG), Event("text", "thinking"), Event("text", "ours"), Event("end")]
    assert not turn_after(*before).has_begun
    assert turn_after(*before, *ours, *after) == Turn(has_begun=True, has_ended=True, messages=1, answer="ours")


def test_a_turn_that_another_replaces_or_joins_says_so():
    assert turn_after(Event("message", TAG), Event("start"), Event("text", "theirs")).failure == INTERRUPTED
    assert turn_after(Event("text", "under way"), Event("message", TAG), Event("end")).messages == 2


def test_half_a_line_of_the_log_waits_for_its_end(home):
    line = json.dumps({"type": "user", "origin": {}, "message": {"content": TAG}}) + "\n"
    log = home.write(".claude/projects/any/id.jsonl", "not json\n" + line[:20])
    reader = TurnReader(claude, "id", TAG, 0)
    assert not reader.read().has_begun
    log.write_text("not json\n" + line)
    assert reader.read().has_begun


@pytest.mark.parametrize(
    ("box", "draft"),
    [
        ("\x1b[7mT\x1b[0;2mry this", ""),
        ("\x1b[2mAsk anything\x1b[0m", ""),
        ("mine\x1b[7m \x1b[0m", "mine"),
        ("\n  second line", "second line"),
    ],
)
def test_a_hint_is_no_draft(box, draft):
    assert draft_on(f"{RULE}\n{claude.PROMPT_SIGN}{box}\n{RULE}\n  ? for shortcuts", claude.PROMPT_SIGN) == draft


def test_a_dialog_is_no_input_box():
    assert draft_on(f"{RULE}\n Proceed?\n ❯ 1. Yes\n{RULE}", claude.PROMPT_SIGN) is None


@pytest.mark.parametrize(("can_withdraw", "status", "sendings"), [(True, "unsent", 2), (False, "unknown", 1)])
def test_a_message_that_never_shows_is_withdrawn_or_else_not_sent_again(
    home, monkeypatch, can_withdraw, status, sendings
):
    session, sent = Session("codex", "thread", None, str(home.repo), "idle", None, "socket"), []
    monkeypatch.setattr(codex, "sessions", lambda: [session])
    monkeypatch.setattr(codex, "send", lambda *message: sent.append(message) or (lambda: can_withdraw))
    monkeypatch.setattr(asking, "_ARRIVAL_SECONDS", 0)
    contact, message = Contact("thread", "codex", session.cwd, session), asking.Message("hi", request_id="same")
    assert [asking.ask(contact, message, Patience(0)).status for _ in range(2)] == [status] * 2
    assert len(sent) == sendings
