"""The protocol that each live CLI implements, and finding a request's answer in that CLI's session log."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

Activity = Literal["idle", "busy", "waiting"]
INTERRUPTED = "the turn was interrupted"


class Unreachable(Exception):
    """A transport cannot be used, and nothing was sent. The message says why."""


@dataclass(frozen=True)
class StartOptions:
    name: str
    model: str | None = None
    effort: str | None = None
    profile: str | None = None
    isolated: bool = False
    """Keep it out of any server that other sessions share."""


@dataclass(frozen=True)
class CliSession:
    cli: str
    id: str
    name: str | None
    cwd: str
    status: Activity
    """`waiting` means that a dialog needs a person to answer it."""
    pid: int | None
    """The process on the terminal. It is unknown where a daemon hosts the session."""
    address: str | None = None
    """The socket that receives its messages."""


@dataclass(frozen=True)
class Event:
    kind: Literal["start", "message", "model", "text", "end", "failure"]
    text: str = ""


class LiveCli(Protocol):
    TRANSPORT: str
    PROMPT_SIGN: str
    """What its input box begins with."""

    def argv(self, binary: str, options: StartOptions) -> list[str]:
        """The command line. It has no permission flags, so the user's own settings for the CLI apply."""

    def apply_effort(self, session: CliSession, effort: str | None) -> None:
        """Set the effort, if `argv` could not. Raises Unreachable."""

    def sessions(self) -> list[CliSession]:
        """The sessions that are open under the current home, whoever started them."""

    def send(self, session: CliSession, text: str, request_id: str, binary: str | None) -> None:
        """Send a message over the CLI's own transport. Raises Unreachable."""

    def withdraw(self, session: CliSession, request_id: str, binary: str | None) -> bool:
        """Take a message back, even from a session that has ended. False if it is too late."""

    def interrupt(self, session: CliSession) -> None:
        """Stop any work that would keep running after its terminal is closed."""

    def log_path(self, session_id: str) -> str | None:
        """The path of the session's log, or None before its first message."""

    def read_record(self, record: dict[str, Any]) -> Iterator[Event]:
        """The events in one line of its log."""


@dataclass(frozen=True)
class Turn:
    has_begun: bool = False
    has_ended: bool = False
    messages: int = 0
    """If a turn has more than one message, its answer may be to another message."""
    model: str | None = None
    answer: str = ""
    failure: str | None = None


def advance(turn: Turn, event: Event, tag: str) -> Turn:
    """Apply one event to the turn of the message that contains `tag`."""
    match event.kind:
        case _ if turn.has_ended:
            return turn
        case "model":
            return replace(turn, model=event.text)
        case "message":
            return replace(turn, messages=turn.messages + 1, has_begun=turn.has_begun or tag in event.text)
        case "start" if not turn.has_begun:
            return Turn()
        case _ if not turn.has_begun:
            return replace(turn, messages=1)  # Another message's turn is in progress.
        case "text":
            return replace(turn, answer=event.text)
        case "end":
            return replace(turn, has_ended=True)
        case _:
            return replace(turn, has_ended=True, failure=event.text or INTERRUPTED)


class TurnReader:
    """Follows a session's log from `offset`, reading each line once."""

    def __init__(self, cli: LiveCli, session_id: str, tag: str, offset: int) -> None:
        self._cli, self._session_id, self._tag, self._offset = cli, session_id, tag, offset
        self._path: str | None = None
        self._turn = Turn()

    def read(self) -> Turn:
        for line in self._new_lines():
            with contextlib.suppress(ValueError):
                for event in self._cli.read_record(json.loads(line)):
                    self._turn = advance(self._turn, event, self._tag)
            if self._turn.has_ended:
                break
        return self._turn

    def _new_lines(self) -> Iterator[bytes]:
        self._path = self._path or self._cli.log_path(self._session_id)
        if self._path is None:
            return
        with open(self._path, "rb") as log:
            log.seek(self._offset)
            for line in log:
                if not line.endswith(b"\n"):
                    return
                self._offset += len(line)
                yield line
