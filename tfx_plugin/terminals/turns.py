"""Finding one request's answer in the log that a CLI keeps of its session."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tfx_plugin.terminals.sessions import Event, LiveCli

INTERRUPTED = "the turn was interrupted"


@dataclass(frozen=True)
class Turn:
    has_begun: bool = False
    has_ended: bool = False
    messages: int = 0
    """With more than one in the turn, the answer may be to another."""
    model: str | None = None
    answer: str = ""
    failure: str | None = None


def advance(turn: Turn, event: Event, tag: str) -> Turn:
    """The turn of the message that carries `tag`, one event later."""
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
            return replace(turn, messages=1)  # Another's turn is under way.
        case "text":
            return replace(turn, answer=event.text)
        case "end":
            return replace(turn, has_ended=True)
        case _:
            return replace(turn, has_ended=True, failure=event.text or INTERRUPTED)


class TurnReader:
    """Reads each line once, from `offset` on."""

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
