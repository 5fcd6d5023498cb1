"""Sending a message to a live session exactly once, and waiting for the answer to that message."""

import hashlib
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from tfx_plugin.config import settings
from tfx_plugin.config.files import require_sendable
from tfx_plugin.live import attribution, records, sessions
from tfx_plugin.live.records import Exchange
from tfx_plugin.live.sessions import CLIS, LiveSession
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.runs.records import Problem
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.programs import wait_until
from tfx_plugin.state.text import one_line
from tfx_plugin.terminals.protocol import INTERRUPTED, CliSession, Turn, TurnReader, Unreachable

_POLL_SECONDS = 0.05
_ARRIVAL_SECONDS = 30
_STATUS_INTERVAL_SECONDS = 0.5
_LOG_LAG_SECONDS = 5
TMUX_TRANSPORT = "tmux"
TRANSPORTS = ("auto", *(cli.TRANSPORT for cli in CLIS.values()), TMUX_TRANSPORT)


@dataclass(frozen=True)
class WaitPolicy:
    """How long to wait, how to report progress, and how to notice that the run was cancelled."""

    seconds: float
    notify: Callable[[str], None] = lambda _: None
    stop_if_cancelled: Callable[[], None] = lambda: None

    def deadline(self) -> float:
        return time.monotonic() + self.seconds

    def pause(self, polls: int = 1) -> None:
        self.stop_if_cancelled()
        time.sleep(polls * _POLL_SECONDS)


@dataclass(frozen=True)
class Message:
    text: str
    sender: str = "triflux"
    transport: str = "auto"
    request_id: str | None = None
    title: str = ""


@dataclass(frozen=True)
class SendResult:
    transport: str
    notices: list[str] = field(default_factory=list)


def ask(session: LiveSession, message: Message, policy: WaitPolicy, *, wants_answer: bool = True) -> Exchange:
    deadline = policy.deadline()
    sent = _send(session, message, policy)
    return wait(sent, replace(policy, seconds=deadline - time.monotonic())) if wants_answer else sent


def wait(exchange: Exchange, policy: WaitPolicy) -> Exchange:
    """Wait until the session answers, shows a dialog or ends, or until the time is up."""
    if not exchange.is_pending:
        return exchange
    reader, deadline = _reader(exchange), policy.deadline()
    next_status_check, last_busy = time.monotonic() + min(_STATUS_INTERVAL_SECONDS, policy.seconds), time.monotonic()
    while not (turn := reader.read()).has_ended:
        exchange = replace(exchange, status="delivered" if turn.has_begun else "unknown", waiting=False, error=None)
        if (now := time.monotonic()) >= next_status_check:
            next_status_check, session = now + _STATUS_INTERVAL_SECONDS, _recipient(exchange)
            if session is None:
                cut_short = "the session ended before it answered"
                return _saved(_withdrawn(exchange) or _finished(exchange, reader.read(), cut_short))
            if session.status == "waiting":
                return replace(
                    exchange, waiting=True, error=_dialog_problem(session, f"run `{_wait_command(exchange)}`")
                )
            if session.status != "idle" or not turn.has_begun:
                last_busy = now
            elif now - last_busy > _LOG_LAG_SECONDS:  # An early Esc leaves no trace in Claude Code's log.
                return _finished(exchange, reader.read(), INTERRUPTED)
            if now >= deadline:
                return replace(exchange, error=_pending_problem(exchange))
        policy.pause()
    return _finished(exchange, turn)


def find(request_id: str | None, name: str | None, cli: str | None, cwd: Path) -> Exchange:
    """The request with this id or, without an id, the latest request to the session."""
    if request_id:
        found = records.load_exchange(request_id)
    else:
        latest = records.latest_exchanges()
        is_known = name in latest and cli in (None, latest[str(name)].cli)
        has_ended = is_known and not any(sessions.matches_name(each, str(name)) for each in sessions.find_all())
        found = latest[str(name)] if has_ended else sessions.find(name, cli, cwd).latest_request(latest)
    if found is None:
        raise Misuse("there is no such request", fix="`tfx live board` shows each session's latest request")
    return found


def _send(session: LiveSession, message: Message, policy: WaitPolicy) -> Exchange:
    """Return once the message has arrived. A request id that was already sent is not sent again."""
    require_sendable(message.text)
    if sessions.is_caller(session):
        raise Misuse(f"{session.name} is the session that you are in", fix="name another session with --session")
    request_id, title = message.request_id or records.new_id(), one_line(message.title or message.text, 80)
    digest = hashlib.sha256(ascii(message.text).encode()).hexdigest()[:16]
    unsent = Exchange(
        request_id, session.name, session.cli, title, time.time(), digest, session_id=_id_of(session) or None
    )
    deadline = policy.deadline()
    # Messages that reach a busy session share one turn and one answer, so wait until the session is idle.
    while True:
        with records.try_lock(f"to-{session.name if session.record else _id_of(session)}") as has_lock:
            if has_lock:
                if earlier := _sent_before(unsent):
                    return earlier
                if (session := session.refresh()).status == "idle":
                    return _send_now(session, unsent, message, policy)
        if session.status in ("ended", "waiting") or time.monotonic() >= deadline:
            return _sent_before(unsent) or replace(
                unsent, waiting=session.status == "waiting", error=_unsent_problem(session)
            )
        policy.pause(4)


def _sent_before(unsent: Exchange) -> Exchange | None:
    earlier = records.load_exchange(unsent.request_id)
    if earlier is None or earlier.status == "unsent":
        return None
    # Codex names a thread after its first message, and a session's id changes when it is cleared.
    is_same_session = earlier.session == unsent.session or earlier.session_id == unsent.session_id
    if earlier.digest != unsent.digest or not is_same_session:
        raise Misuse(
            f"request {unsent.request_id} was already used for another message, to {earlier.session}",
            fix="pass a new --request-id",
        )
    return earlier


def _send_now(session: LiveSession, unsent: Exchange, message: Message, policy: WaitPolicy) -> Exchange:
    log = CLIS[session.cli].log_path(_id_of(session))
    exchange = replace(unsent, asked=time.time(), session_id=_id_of(session), cwd=session.cwd)
    exchange = replace(exchange, head=attribution.head(session.cwd), log_offset=os.path.getsize(log) if log else 0)
    text = f"[from {one_line(message.sender, 60)}]\n{message.text}\n\n{_tag(exchange)}"
    records.save(replace(exchange, status="unknown"))
    try:
        delivery = _deliver(session, text, exchange.request_id, message.transport)
    except Unreachable as reason:
        fix = "nothing was sent; fix the problem above, or try another --transport"
        return _saved(replace(exchange, error=Problem(f"{session.name} cannot be reached: {reason}", fix)))
    exchange = replace(exchange, status="unknown", transport=delivery.transport, notices=delivery.notices)
    try:
        if _arrives(exchange, policy):
            exchange = replace(exchange, status="delivered")
    finally:
        exchange = _withdrawn(exchange, session.cli_session) or exchange
        records.save(exchange)
    return replace(exchange, error=_pending_problem(exchange)) if exchange.status == "unknown" else exchange


def _arrives(exchange: Exchange, policy: WaitPolicy) -> bool:
    reader = _reader(exchange)

    def has_begun() -> bool:
        policy.stop_if_cancelled()
        return reader.read().has_begun

    return wait_until(has_begun, _ARRIVAL_SECONDS, interval=_POLL_SECONDS)


def _withdrawn(exchange: Exchange, cli_session: CliSession | None = None) -> Exchange | None:
    """Withdraw the message. Returns None if it may have arrived. Omit `cli_session` if the session has ended."""
    cli_session = cli_session or CliSession(exchange.cli, str(exchange.session_id), None, exchange.cwd, "idle", None)
    if exchange.status != "unknown" or not withdraw(cli_session, exchange.request_id):
        return None
    problem = Problem(f"{exchange.session} did not pick up the message, so it was withdrawn", "send it again")
    return replace(exchange, status="unsent", error=problem)


def _finished(exchange: Exchange, turn: Turn, cut_short: str | None = None) -> Exchange:
    attribution.attribute_exchange(exchange)
    exchange = replace(exchange, model=turn.model, waiting=False)
    if failure := turn.failure if turn.has_ended else cut_short:
        problem = Problem(
            f"{exchange.session}: {one_line(failure, 400)}", "check what the session has done, then ask again"
        )
        return _saved(replace(exchange, status="failed", error=problem))
    shared = ["another message joined this turn, so the answer may cover both"] if turn.messages > 1 else []
    return _saved(
        replace(exchange, status="answered", answer=turn.answer, error=None, notices=exchange.notices + shared)
    )


def _recipient(exchange: Exchange) -> LiveSession | None:
    return next((each for each in sessions.find_all(exchange.cli) if _id_of(each) == exchange.session_id), None)


def _unsent_problem(session: LiveSession) -> Problem:
    if session.status == "waiting":
        return _dialog_problem(session, "run this again, as nothing was sent")
    if session.status == "ended":
        return Problem(f"{session.name} has ended, so nothing was sent", "start it again with `tfx live start`")
    return Problem(f"{session.name} did not become idle, so nothing was sent", "ask later, or raise --timeout")


def _dialog_problem(session: LiveSession, then: str) -> Problem:
    return Problem(f"{session.name} is waiting at a dialog", f"{session.how_to_answer}; then {then}")


def _pending_problem(exchange: Exchange) -> Problem:
    if exchange.status == "delivered":
        return Problem(f"{exchange.session} has not answered yet", f"run `{_wait_command(exchange)}`")
    fix = f"look at the session before you send it again, or keep waiting with `{_wait_command(exchange)}`"
    return Problem(f"the message was sent, but it has not appeared in {exchange.session}", fix)


def _wait_command(exchange: Exchange) -> str:
    return f"tfx live wait --request-id {exchange.request_id}"


def _reader(exchange: Exchange) -> TurnReader:
    return TurnReader(CLIS[exchange.cli], str(exchange.session_id), _tag(exchange), exchange.log_offset)


def _tag(exchange: Exchange) -> str:
    return f"[tfx-live req={exchange.request_id}]"


def _id_of(session: LiveSession) -> str:
    return session.cli_session.id if session.cli_session else ""


def _saved(exchange: Exchange) -> Exchange:
    records.save(exchange)
    return exchange


def _deliver(session: LiveSession, text: str, request_id: str, transport: str) -> SendResult:
    """Use the CLI's own transport, and type into tmux only if that sent nothing. Raises Unreachable."""
    assert session.cli_session
    cli = CLIS[session.cli]
    if transport == TMUX_TRANSPORT:
        _type(session, text)
        return SendResult(TMUX_TRANSPORT)
    if transport not in ("auto", cli.TRANSPORT):
        raise Unreachable(f"{session.cli} supports {cli.TRANSPORT} or {TMUX_TRANSPORT}, not {transport}")
    try:
        cli.send(session.cli_session, text, request_id, _binary(session.cli_session))
        return SendResult(cli.TRANSPORT)
    except Unreachable as reason:
        if transport != "auto":
            raise
        try:
            _type(session, text)
        except Unreachable as further:
            raise Unreachable(f"{reason}, and {further}") from None
        return SendResult(TMUX_TRANSPORT, notices=[f"typed into {session.name} through tmux: {reason}"])


def withdraw(cli_session: CliSession, request_id: str) -> bool:
    return CLIS[cli_session.cli].withdraw(cli_session, request_id, _binary(cli_session))


def _binary(cli_session: CliSession) -> str | None:
    return None if cli_session.address else AvailableLanes(settings.load(Path(cli_session.cwd))).binary(cli_session.cli)


def _type(session: LiveSession, text: str) -> None:
    if session.keyboard is None:
        raise Unreachable("it is not running in a tmux pane that triflux can find")
    session.keyboard.submit(text)
