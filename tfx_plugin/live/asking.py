"""One message to a session, sent once, and the answer to that very message."""

import hashlib
import os
import time
from dataclasses import dataclass, replace
from pathlib import Path

from tfx_plugin.config.files import require_sendable
from tfx_plugin.live import contacts, credit, records
from tfx_plugin.live.contacts import CLIS, Contact
from tfx_plugin.live.patience import Patience
from tfx_plugin.live.records import Exchange
from tfx_plugin.live.transports import deliver, withdraw
from tfx_plugin.runs.records import Problem
from tfx_plugin.state import locks
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.text import one_line
from tfx_plugin.terminals.sessions import Session, Unreachable
from tfx_plugin.terminals.turns import INTERRUPTED, Turn, TurnReader

_ARRIVAL_SECONDS = 30
_LOOK_SECONDS = 0.5
_LOG_LAG_SECONDS = 5


@dataclass(frozen=True)
class Message:
    text: str
    sender: str = "triflux"
    transport: str = "auto"
    request_id: str | None = None
    title: str = ""


def ask(contact: Contact, message: Message, patience: Patience, *, wants_answer: bool = True) -> Exchange:
    deadline = patience.deadline()
    sent = _send(contact, message, patience)
    return wait(sent, replace(patience, seconds=deadline - time.monotonic())) if wants_answer else sent


def wait(exchange: Exchange, patience: Patience) -> Exchange:
    """Until the answer, a dialog, the session's end or that of `patience`."""
    if not exchange.is_pending:
        return exchange
    reader, deadline = _reader(exchange), patience.deadline()
    next_look, last_busy = time.monotonic() + min(_LOOK_SECONDS, patience.seconds), time.monotonic()
    while not (turn := reader.read()).has_ended:
        exchange = replace(exchange, status="delivered" if turn.has_begun else "unknown", waiting=False, error=None)
        if (now := time.monotonic()) >= next_look:
            next_look, contact = now + _LOOK_SECONDS, _addressee(exchange)
            if contact is None:
                cut_short = "the session ended before it answered"
                return _saved(_withdrawn(exchange) or _concluded(exchange, reader.read(), cut_short))
            if contact.status == "waiting":
                return replace(exchange, waiting=True, error=_at_dialog(contact, f"run `{_wait_command(exchange)}`"))
            if contact.status != "idle" or not turn.has_begun:
                last_busy = now
            elif now - last_busy > _LOG_LAG_SECONDS:  # An early Esc leaves no trace in Claude Code's log.
                return _concluded(exchange, reader.read(), INTERRUPTED)
            if now >= deadline:
                return replace(exchange, error=_not_yet(exchange))
        patience.pause()
    return _concluded(exchange, turn)


def find(request_id: str | None, session: str | None, cli: str | None, cwd: Path) -> Exchange:
    """Without an id, the latest to the session."""
    if request_id:
        found = records.exchange(request_id)
    else:
        latest = records.latest_exchanges()
        has_ended = session in latest and not any(contacts.is_called(each, str(session)) for each in contacts.every())
        found = latest[str(session)] if has_ended else contacts.find(session, cli, cwd).latest_of(latest)
    if found is None:
        raise Misuse("there is no such request", fix="`tfx live board` shows each session's latest")
    return found


def _send(contact: Contact, message: Message, patience: Patience) -> Exchange:
    """Returns once it has arrived. A request id that has gone out before does not go out again."""
    require_sendable(message.text)
    if contacts.is_caller(contact):
        raise Misuse(f"{contact.name} is the session that you are in", fix="ask another one")
    request_id, title = message.request_id or records.new_id(), one_line(message.title or message.text, 80)
    digest = hashlib.sha256(ascii(message.text).encode()).hexdigest()[:16]
    unsent = Exchange(
        request_id, contact.name, contact.cli, title, time.time(), digest, session_id=_id_of(contact) or None
    )
    deadline = patience.deadline()
    # Messages that reach a busy session share one turn and one answer, so each waits for an idle one.
    while True:
        if turn := locks.try_hold(records.lock_path(f"to-{contact.name if contact.member else _id_of(contact)}")):
            with turn:
                if earlier := _sent_before(unsent):
                    return earlier
                if (contact := contact.again()).status == "idle":
                    return _send_now(contact, unsent, message, patience)
        if contact.status in ("ended", "waiting") or time.monotonic() >= deadline:
            return _sent_before(unsent) or replace(unsent, waiting=contact.status == "waiting", error=_unsent(contact))
        patience.pause(4)


def _sent_before(unsent: Exchange) -> Exchange | None:
    earlier = records.exchange(unsent.request_id)
    if earlier is None or earlier.status == "unsent":
        return None
    # Codex names a thread after its first message, and a session's id changes when it is cleared.
    is_same_session = earlier.session == unsent.session or earlier.session_id == unsent.session_id
    if earlier.digest != unsent.digest or not is_same_session:
        raise Misuse(f"request {unsent.request_id} was another message, to {earlier.session}", fix="give a new id")
    return earlier


def _send_now(contact: Contact, unsent: Exchange, message: Message, patience: Patience) -> Exchange:
    log = CLIS[contact.cli].log_path(_id_of(contact))
    exchange = replace(unsent, asked=time.time(), session_id=_id_of(contact), cwd=contact.cwd)
    exchange = replace(exchange, head=credit.head(contact.cwd), log_offset=os.path.getsize(log) if log else 0)
    text = f"[from {one_line(message.sender, 60)}]\n{message.text}\n\n{_tag(exchange)}"
    records.save(replace(exchange, status="unknown"))
    try:
        delivery = deliver(contact, text, exchange.request_id, message.transport)
    except Unreachable as reason:
        fix = "nothing was sent; mend that, or try another --transport"
        return _saved(replace(exchange, error=Problem(f"{contact.name} cannot be reached: {reason}", fix)))
    exchange = replace(exchange, status="unknown", transport=delivery.transport, notices=delivery.notices)
    try:
        if _arrives(exchange, patience):
            exchange = replace(exchange, status="delivered")
    finally:
        exchange = _withdrawn(exchange, contact.session) or exchange
        records.save(exchange)
    return replace(exchange, error=_not_yet(exchange)) if exchange.status == "unknown" else exchange


def _arrives(exchange: Exchange, patience: Patience) -> bool:
    reader, deadline = _reader(exchange), time.monotonic() + _ARRIVAL_SECONDS
    while not reader.read().has_begun:
        if time.monotonic() >= deadline:
            return False
        patience.pause()
    return True


def _withdrawn(exchange: Exchange, session: Session | None = None) -> Exchange | None:
    """None if it has arrived, or may have. Without `session`, that has ended."""
    session = session or Session(exchange.cli, str(exchange.session_id), None, exchange.cwd, "idle", None)
    if exchange.status != "unknown" or not withdraw(session, exchange.request_id):
        return None
    problem = Problem(f"{exchange.session} did not take the message, so it was withdrawn", "ask again")
    return replace(exchange, status="unsent", error=problem)


def _concluded(exchange: Exchange, turn: Turn, cut_short: str | None = None) -> Exchange:
    credit.note_exchange(exchange)
    exchange = replace(exchange, model=turn.model, waiting=False)
    if failure := turn.failure if turn.has_ended else cut_short:
        problem = Problem(f"{exchange.session}: {one_line(failure, 400)}", "see what it has done, then ask again")
        return _saved(replace(exchange, status="failed", error=problem))
    shared = ["another message joined this turn, so the answer may be to both"] if turn.messages > 1 else []
    return _saved(
        replace(exchange, status="answered", answer=turn.answer, error=None, notices=exchange.notices + shared)
    )


def _addressee(exchange: Exchange) -> Contact | None:
    return next((each for each in contacts.every(exchange.cli) if _id_of(each) == exchange.session_id), None)


def _unsent(contact: Contact) -> Problem:
    if contact.status == "waiting":
        return _at_dialog(contact, "run this again, as nothing was sent")
    if contact.status == "ended":
        return Problem(f"{contact.name} has ended, so nothing was sent", "start it again with `tfx live start`")
    return Problem(f"{contact.name} did not become idle, so nothing was sent", "ask later, or raise --timeout")


def _at_dialog(contact: Contact, then: str) -> Problem:
    return Problem(f"{contact.name} is waiting at a dialog", f"{contact.how_to_answer}; then {then}")


def _not_yet(exchange: Exchange) -> Problem:
    if exchange.status == "delivered":
        return Problem(f"{exchange.session} has not answered yet", f"run `{_wait_command(exchange)}`")
    fix = f"do not send it again before you have looked at the session; `{_wait_command(exchange)}` goes on watching"
    return Problem(f"the message went out, but {exchange.session} shows no sign of it", fix)


def _wait_command(exchange: Exchange) -> str:
    return f"tfx live wait --request-id {exchange.request_id}"


def _reader(exchange: Exchange) -> TurnReader:
    return TurnReader(CLIS[exchange.cli], str(exchange.session_id), _tag(exchange), exchange.log_offset)


def _tag(exchange: Exchange) -> str:
    return f"[tfx-live req={exchange.request_id}]"


def _id_of(contact: Contact) -> str:
    return contact.session.id if contact.session else ""


def _saved(exchange: Exchange) -> Exchange:
    records.save(exchange)
    return exchange
