"""Feeding a worker's growing output file to its lane, in bounded memory."""

import json
from collections.abc import Callable
from typing import BinaryIO

from tfx_plugin.lanes import Lane, Transcript

MAX_EVENT_BYTES = 6 * 2**20
_BYTES_PER_CALL = 8 * 2**20
_PIECE_BYTES = 2**16


class EventFeed:
    def __init__(self, file: BinaryIO, lane: Lane, on_event: Callable[[Transcript], None]) -> None:
        self.transcript = Transcript()
        self._file, self._lane, self._on_event = file, lane, on_event
        self._line = bytearray()
        self._skipping = False

    def read_some(self) -> bool:
        """Take in new lines; True if more are waiting. It returns soon, however fast the worker prints."""
        stop = self._file.tell() + _BYTES_PER_CALL
        while self._file.tell() < stop:
            piece = self._file.readline(_PIECE_BYTES)
            if not piece:
                return False
            if not self._skipping:
                self._line += piece
            if len(self._line) > MAX_EVENT_BYTES:
                self._skip()
            if piece.endswith(b"\n"):
                self._read_line()
        return True

    def read_rest(self) -> Transcript:
        while self.read_some():
            pass
        self._read_line()
        return self.transcript

    def _skip(self) -> None:
        self._line.clear()
        self._skipping = True
        # It may have been the last word, and an earlier message must not pass for that.
        self.transcript.answer = ""
        self.transcript.note(
            f"an event over {MAX_EVENT_BYTES // 2**20} MB was not read; it is in the job's events.jsonl"
        )

    def _read_line(self) -> None:
        line = self._line.decode(errors="replace")
        self._line.clear()
        self._skipping = False
        if not line.startswith("{"):
            return
        try:
            self._lane.read_event(json.loads(line), self.transcript)
        except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
            return  # Not an event, or one whose shape has changed. A job without its closing event fails.
        self._on_event(self.transcript)
