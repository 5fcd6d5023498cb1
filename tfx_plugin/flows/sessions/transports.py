"""The way a message takes: the CLI's own transport, or else the keyboard."""

from dataclasses import dataclass, field
from pathlib import Path

from tfx_plugin.config import settings
from tfx_plugin.flows.sessions.contacts import CLIS, Contact
from tfx_plugin.runs.roster import Roster
from tfx_plugin.terminals.sessions import Unreachable, Withdraw, too_late

TYPED = "tmux"
TRANSPORTS = ("auto", *(cli.TRANSPORT for cli in CLIS.values()), TYPED)


@dataclass(frozen=True)
class Delivery:
    transport: str
    withdraw: Withdraw = too_late
    notices: list[str] = field(default_factory=list)


def deliver(contact: Contact, text: str, transport: str) -> Delivery:
    """The keyboard is tried only when nothing has gone out the other way. Raises Unreachable."""
    assert contact.session
    cli = CLIS[contact.cli]
    if transport == TYPED:
        _type(contact, text)
        return Delivery(TYPED)
    if transport not in ("auto", cli.TRANSPORT):
        raise Unreachable(f"{contact.cli} takes {cli.TRANSPORT} or {TYPED}, not {transport}")
    binary = None if contact.session.address else Roster(settings.load(Path(contact.cwd))).binary(contact.cli)
    try:
        return Delivery(cli.TRANSPORT, cli.send(contact.session, text, binary))
    except Unreachable as reason:
        if transport != "auto":
            raise
        try:
            _type(contact, text)
        except Unreachable as further:
            raise Unreachable(f"{reason}, and {further}") from None
        return Delivery(TYPED, notices=[f"typed into {contact.name} through tmux: {reason}"])


def _type(contact: Contact, text: str) -> None:
    if contact.keyboard is None:
        raise Unreachable("no tmux pane is known to show it")
    contact.keyboard.submit(text)
