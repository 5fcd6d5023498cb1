"""What is read from logs and screens, and what becomes of a message that does not arrive."""

import functools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfx_plugin.live import asking, contacts, records
from tfx_plugin.live.contacts import Contact
from tfx_plugin.live.patience import Patience
from tfx_plugin.state.errors import Misuse
from tfx_plugin.terminals import claude, codex
from tfx_plugin.terminals.keyboard import as_text, draft_on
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


def test_only_what_would_be_taken_for_a_command_gets_a_first_line():
    assert all(as_text(words) == f"[from triflux]\n{words}" for words in ("!ls", "/clear", "exit", "Quit ", ":wq!"))
    assert all(as_text(words) == words for words in ("", "exit early if a/b is 0", "# Plan"))


def thread(home, thread_id, name=None):
    session = Session("codex", thread_id, name, str(home.repo), "idle", None, "socket")
    return Contact(name or thread_id, "codex", session.cwd, session)


def test_a_request_id_stands_for_one_text_to_one_session(home, monkeypatch):
    one, other, preamble = thread(home, "one"), thread(home, "other"), "the same long opening " * 9
    monkeypatch.setattr(codex, "sessions", lambda: [one.session, other.session])
    monkeypatch.setattr(codex, "send", lambda *_: None)
    monkeypatch.setattr(asking, "_ARRIVAL_SECONDS", 0)
    asking.ask(one, asking.Message(f"{preamble}a", request_id="same"), Patience(0))
    for contact, ending in [(one, "b"), (other, "a")]:
        with pytest.raises(Misuse, match="another message"):
            asking.ask(contact, asking.Message(preamble + ending, request_id="same"), Patience(0))


def test_the_latest_request_is_not_one_to_an_earlier_bearer_of_the_name(home, monkeypatch):
    renamed, namesake = thread(home, "first", "new title"), thread(home, "second", "old title")
    monkeypatch.setattr(contacts, "every", lambda cli=None: [renamed, namesake])
    records.save(records.Exchange("theirs", "old title", "codex", "hi", 1, session_id="first"))
    records.save(records.Exchange("ours", "api", "codex", "hi", 1))
    records.save(records.Member("api", "codex", str(home.repo), started=2))
    assert asking.find(None, "new title", None, home.repo).request_id == "theirs"
    for name in ("old title", "api"):
        with pytest.raises(Misuse, match="no such request"):
            asking.find(None, name, None, home.repo)


@pytest.mark.parametrize(("can_withdraw", "status", "sendings"), [(True, "unsent", 2), (False, "unknown", 1)])
def test_a_message_that_never_shows_is_withdrawn_or_else_not_sent_again(
    home, monkeypatch, can_withdraw, status, sendings
):
    contact, sent = thread(home, "thread"), []
    monkeypatch.setattr(codex, "sessions", lambda: [contact.session])
    monkeypatch.setattr(codex, "send", lambda *message: sent.append(message))
    monkeypatch.setattr(codex, "withdraw", lambda *_: can_withdraw)
    monkeypatch.setattr(asking, "_ARRIVAL_SECONDS", 0)
    message = asking.Message("hi", request_id="same")
    assert [asking.ask(contact, message, Patience(0)).status for _ in range(2)] == [status] * 2
    assert len(sent) == sendings
