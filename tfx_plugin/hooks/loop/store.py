"""A session's loop on disk, and its summary for the HUD and `tfx loop`.

Only hooks write the loop's state. `tfx` adds the check's result and the file that switches the loop off.
"""

from __future__ import annotations

import json
import os
import time
from typing import Any, BinaryIO, NamedTuple, TypeVar

from tfx_plugin.hooks import protocol, session_files
from tfx_plugin.hooks.loop import rules
from tfx_plugin.hooks.loop.anchor import Anchor
from tfx_plugin.hooks.loop.rules import Loop
from tfx_plugin.state import files, locks, paths
from tfx_plugin.state.text import time_span

STATE, OFFER, CHECK, OFF, LOG = session_files.LOOP_STATE, "offer.json", "check.json", "off", "log.jsonl"
_VERSION = 1
_ENTRY_CHARACTERS = 8000
_Record = TypeVar("_Record", Anchor, Loop)

STALL_SECONDS = 15 * 60


class Launch(NamedTuple):
    """What is saved when the user launches a loop. The anchor's file is never read again."""

    anchor: Anchor
    root: str
    transcript: str


class LoopStore:
    def __init__(self, session: str) -> None:
        folder = session_files.loop_folder(session)
        if folder is None:
            raise ValueError(f"{session!r} is not a session id")
        self.session, self.folder = session, folder

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def lock(self) -> BinaryIO:
        paths.private_state_dir()
        os.makedirs(self.folder, mode=0o700, exist_ok=True)
        return locks.hold(self.path("lock"))

    def load(self) -> tuple[Launch, Loop] | None:
        """The saved loop, or None if it is missing or damaged."""
        record = self._read(STATE)
        launch, loop = _launch(record), _decode(record.get("loop"), Loop(0, 0.0))
        return (launch, loop) if launch and loop else None

    def current(self, loop: Loop) -> Loop:
        """The loop as it is now, allowing for `tfx loop off` and the deadline."""
        return rules.at_time(rules.switched_off(loop) if self.is_off() else loop, time.time())

    def save(self, launch: Launch, loop: Loop) -> None:
        # The mark from the session's start is in the cache, which may be deleted or pruned while a loop runs.
        session_files.mark_open(self.session)
        self._write(STATE, {**_record(launch), "loop": loop._asdict()})
        if loop.status in rules.FINAL:
            session_files.discard_loop_copies(self.folder)

    def offer(self, launch: Launch) -> None:
        self._write(OFFER, _record(launch))

    def offered(self) -> Launch | None:
        return _launch(self._read(OFFER))

    def switch_off(self) -> None:
        """Create the `off` file. It is separate and needs no lock, so no hook can delay or overwrite it."""
        open(self.path(OFF), "ab").close()

    def is_off(self) -> bool:
        return os.path.exists(self.path(OFF))

    def save_check(self, command: str, tree: str, *, passed: bool) -> None:
        self._write(CHECK, {"command": command, "tree": tree, "passed": passed})

    def passed(self, command: str, tree: str) -> bool | None:
        result = self._read(CHECK)
        return result.get("passed") is True if (result.get("command"), result.get("tree")) == (command, tree) else None

    def note(self, loop: Loop, event: str, text: str) -> None:
        entry = {"at": round(time.time()), "round": loop.round, "event": event, "text": text[:_ENTRY_CHARACTERS]}
        # The line break comes first, so that a line which a crash cut short spoils no other.
        with open(self.path(LOG), "ab") as log:
            log.write(f"\n{json.dumps(entry)}".encode())

    def log(self) -> list[dict[str, Any]]:
        """The log entries since the latest launch."""
        entries: list[dict[str, Any]] = []
        with open(self.path(LOG), "a+b") as log:
            log.seek(0)
            for entry in map(protocol.parse, log):
                if entry.get("event") == "launch":
                    entries.clear()
                if entry.keys() >= {"at", "round", "event", "text"}:
                    entries.append(entry)
        return entries

    def _read(self, name: str) -> dict[str, Any]:
        return files.read_record(self.path(name), _VERSION)

    def _write(self, name: str, record: dict[str, Any]) -> None:
        files.write_record(self.path(name), _VERSION, record)


class LoopSummary(NamedTuple):
    session: str
    status: str
    """The loop's status, except that `on` may be refined to `waiting` or `stalled`."""
    why: str
    launch: Launch
    loop: Loop


def _record(launch: Launch) -> dict[str, Any]:
    return {**launch._asdict(), "anchor": launch.anchor._asdict()}


def _launch(record: dict[str, Any]) -> Launch | None:
    anchor = _decode(record.get("anchor"), Anchor("", "", 0, 0.0, ""))
    root, transcript = record.get("root"), record.get("transcript")
    return (
        Launch(anchor, root, transcript) if anchor and isinstance(root, str) and isinstance(transcript, str) else None
    )


def _decode(fields: object, sample: _Record) -> _Record | None:
    """Build a record from `fields`, or return None if any field's type differs from the sample's."""
    values = {name: files.field(fields, name) for name in sample._fields}
    fits = all(type(value) is type(getattr(sample, name)) for name, value in values.items())
    return sample._replace(**values) if fits else None


def summary_of(session: str) -> LoopSummary | None:
    store = LoopStore(session)
    if not (found := store.load()):
        return None
    launch, loop = found[0], store.current(found[1])
    # No hook is told of Esc, or that Claude Code overrode a block, so silence is the only sign.
    silence = time.time() - max(files.modified(launch.transcript), files.modified(store.path(STATE)))
    status: str = loop.status
    why = loop.why
    if status == "on":
        if why or not session_files.is_open(session):
            status, why = "stalled", why or "its session is closed"
        elif loop.waiting:
            status, why = "waiting", f"background work for {time_span(silence)}"
        elif silence > STALL_SECONDS:
            status, why = "stalled", f"silent for {time_span(silence)}"
    return LoopSummary(session, status, why, launch, loop)


def all_summaries() -> list[LoopSummary]:
    """Every session's loop, the most recently changed first."""
    folder = session_files.loops_dir()
    sessions = filter(session_files.loop_folder, files.names_in(folder))
    ordered = sorted(sessions, key=lambda name: -files.modified(os.path.join(folder, name, STATE)))
    return [found for found in map(summary_of, ordered) if found]
