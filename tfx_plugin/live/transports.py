"""The way a message takes: the CLI's own transport, or else the keyboard."""

from dataclasses import dataclass, field
from pathlib import Path

from tfx_plugin.config import settings
from tfx_plugin.live.contacts import CLIS, Contact
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.terminals.sessions import Session, Unreachable

TYPED = "tmux"
TRANSPORTS = ("auto", *(cli.TRANSPORT for cli in CLIS.values()), TYPED)


@dataclass(frozen=True)
class Delivery:
    transport: str
    notices: list[str] = field(default_factory=list)


def deliver(contact: Contact, text: str, request_id: str, transport: str) -> Delivery:
    """The keyboard is tried only when nothing has gone out the other way. Raises Unreachable."""
    assert contact.session
    cli = CLIS[contact.cli]
    if transport == TYPED:
        _type(contact, text)
        return Delivery(TYPED)
    if transport not in ("auto", cli.TRANSPORT):
        raise Unreachable(f"{contact.cli} takes {cli.TRANSPORT} or {TYPED}, not {transport}")
    try:
        cli.send(contact.session, text, request_id, _binary(contact.session))
        return Delivery(cli.TRANSPORT)
    except Unreachable as reason:
        if transport != "auto":
            raise
        try:
            _type(contact, text)
        except Unreachable as further:
            raise Unreachable(f"{reason}, and {further}") from None
        return Delivery(TYPED, notices=[f"typed into {contact.name} through tmux: {reason}"])


def withdraw(session: Session, request_id: str) -> bool:
    return CLIS[session.cli].withdraw(session, request_id, _binary(session))


def _binary(session: Session) -> str | None:
    return None if session.address else AvailableLanes(settings.load(Path(session.cwd))).binary(session.cli)


def _type(contact: Contact, text: str) -> None:
    if contact.keyboard is None:
        raise Unreachable("no tmux pane is known to show it")
    contact.keyboard.submit(text)
