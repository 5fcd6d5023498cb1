"""A CLI that stays open in a terminal, and what triflux needs to know of each kind."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Protocol

Activity = Literal["idle", "busy", "waiting"]


class Unreachable(Exception):
    """A transport cannot be used, and nothing went out on it. The text says why."""


@dataclass(frozen=True)
class Opening:
    name: str
    model: str | None = None
    effort: str | None = None
    profile: str | None = None
    alone: bool = False
    """Keep it out of any server that other sessions share."""


@dataclass(frozen=True)
class Session:
    cli: str
    id: str
    name: str | None
    cwd: str
    status: Activity
    """`waiting` is for a person, at a dialog."""
    pid: int | None
    """The process on the terminal. It is unknown where a daemon hosts the session."""
    address: str | None = None
    """The socket that takes its messages."""


@dataclass(frozen=True)
class Event:
    kind: Literal["start", "message", "model", "text", "end", "failure"]
    text: str = ""


class LiveCli(Protocol):
    TRANSPORT: str
    PROMPT_SIGN: str
    """What its input box begins with."""

    def argv(self, binary: str, opening: Opening) -> list[str]:
        """With no flag about permissions: a live session has those that the user gave the CLI."""

    def settle_in(self, session: Session, effort: str | None) -> None:
        """Set what `argv` could not. Raises Unreachable."""

    def sessions(self) -> list[Session]:
        """Those that are open under the current home, whoever started them."""

    def send(self, session: Session, text: str, request_id: str, binary: str | None) -> None:
        """Over the CLI's own transport. Raises Unreachable."""

    def withdraw(self, session: Session, request_id: str, binary: str | None) -> bool:
        """Take a message back, even from a session that has ended. False if it is too late."""

    def interrupt(self, session: Session) -> None:
        """End what closing its terminal would leave running."""

    def log_path(self, session_id: str) -> str | None:
        """None before its first message."""

    def read_record(self, record: dict[str, Any]) -> Iterator[Event]:
        """What one line of its log says."""
