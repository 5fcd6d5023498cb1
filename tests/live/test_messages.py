"""What is read from logs and screens, and what becomes of a message that does not arrive."""

import functools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfx_plugin.live import messages, records, sessions
from tfx_plugin.live.messages import WaitPolicy
from tfx_plugin.live.sessions import LiveSession
from tfx_plugin.state.errors import Misuse
from tfx_plugin.terminals import claude, codex
from tfx_plugin.terminals.keyboard import as_text, draft_on
from tfx_plugin.terminals.protocol import INTERRUPTED, CliSession, Event, Turn, TurnReader, advance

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


def test_only_what_would_be_taken_for_a_command_gets_a_first_line():
    assert all(as_text(words) == f"[from triflux]\n{words}" for words in ("!ls", "/clear", "exit", "Quit ", ":wq!"))
    assert all(as_text(words) == words for words in ("", "exit early if a/b is 0", "# Plan"))


def thread(home, thread_id, name=None):
    session = CliSession("codex", thread_id, name, str(home.repo), "idle", None, "socket")
    return LiveSession(name or thread_id, "codex", session.cwd, session)


def test_a_request_id_stands_for_one_text_to_one_session(home, monkeypatch):
    one, other, preamble = thread(home, "one"), thread(home, "other"), "the same long opening " * 9
    monkeypatch.setattr(codex, "sessions", lambda: [one.cli_session, other.cli_session])
    monkeypatch.setattr(codex, "send", lambda *_: None)
    monkeypatch.setattr(messages, "_ARRIVAL_SECONDS", 0)
    messages.ask(one, messages.Message(f"{preamble}a", request_id="same"), WaitPolicy(0))
    for session, ending in [(one, "b"), (other, "a")]:
        with pytest.raises(Misuse, match="another message"):
            messages.ask(session, messages.Message(preamble + ending, request_id="same"), WaitPolicy(0))


def test_the_latest_request_ignores_an_earlier_session_with_the_same_name(home, monkeypatch):
    renamed, same_name = thread(home, "first", "new title"), thread(home, "second", "old title")
    monkeypatch.setattr(sessions, "find_all", lambda cli=None: [renamed, same_name])
    records.save(records.Exchange("theirs", "old title", "codex", "hi", 1, session_id="first"))
    records.save(records.Exchange("ours", "api", "codex", "hi", 1))
    records.save(records.SessionRecord("api", "codex", str(home.repo), started=2))
    assert messages.find(None, "new title", None, home.repo).request_id == "theirs"
    for name in ("old title", "api"):
        with pytest.raises(Misuse, match="no such request"):
            messages.find(None, name, None, home.repo)


@pytest.mark.parametrize(("can_withdraw", "status", "sendings"), [(True, "unsent", 2), (False, "unknown", 1)])
def test_a_message_that_never_shows_is_withdrawn_or_else_not_sent_again(
    home, monkeypatch, can_withdraw, status, sendings
):
    session, sent = thread(home, "thread"), []
    monkeypatch.setattr(codex, "sessions", lambda: [session.cli_session])
    monkeypatch.setattr(codex, "send", lambda *message: sent.append(message))
    monkeypatch.setattr(codex, "withdraw", lambda *_: can_withdraw)
    monkeypatch.setattr(messages, "_ARRIVAL_SECONDS", 0)
    message = messages.Message("hi", request_id="same")
    assert [messages.ask(session, message, WaitPolicy(0)).status for _ in range(2)] == [status] * 2
    assert len(sent) == sendings
