"""A session's loop on disk. Only hooks write its state; `tfx` adds the check's result, and the switch."""

from __future__ import annotations

import json
import os
import time
from typing import Any, BinaryIO, NamedTuple, TypeVar

from tfx_plugin.hooks import guest, session_files
from tfx_plugin.hooks.loop import rules
from tfx_plugin.hooks.loop.anchor import Anchor
from tfx_plugin.hooks.loop.rules import Loop
from tfx_plugin.state import files, locks, paths

STATE, OFFER, CHECK, OFF, LOG = session_files.LOOP_STATE, "offer.json", "check.json", "off", "log.jsonl"
_VERSION = 1
_ENTRY_CHARACTERS = 8000
_Record = TypeVar("_Record", Anchor, Loop)


class Launch(NamedTuple):
    """What is pinned when the user launches. The anchor's file is never read again."""

    anchor: Anchor
    root: str
    transcript: str


class Store:
    def __init__(self, session: str) -> None:
        folder = session_files.loop_folder(session)
        if folder is None:
            raise ValueError(f"{session!r} is no session id")
        self.session, self.folder = session, folder

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def lock(self) -> BinaryIO:
        paths.private_state_dir()
        os.makedirs(self.folder, mode=0o700, exist_ok=True)
        return locks.hold(self.path("lock"))

    def load(self) -> tuple[Launch, Loop] | None:
        """As the hooks last left it; None if it is missing or damaged."""
        record = self._read(STATE)
        launch, loop = _launch(record), _shaped(record.get("loop"), Loop(0, 0.0))
        return (launch, loop) if launch and loop else None

    def present(self, loop: Loop) -> Loop:
        """With the switch and the clock applied."""
        return rules.at_time(rules.switched_off(loop) if self.is_off() else loop, time.time())

    def save(self, launch: Launch, loop: Loop) -> None:
        # The mark from the session's start is in the cache, which may be deleted or pruned while a loop runs.
        session_files.mark_open(self.session)
        self._write(STATE, {**_record(launch), "loop": loop._asdict()})

    def offer(self, launch: Launch) -> None:
        self._write(OFFER, _record(launch))

    def offered(self) -> Launch | None:
        return _launch(self._read(OFFER))

    def switch_off(self) -> None:
        """A file of its own, made without the lock: no hook can delay it or write over it."""
        open(self.path(OFF), "ab").close()

    def is_off(self) -> bool:
        return os.path.exists(self.path(OFF))

    def keep_check(self, command: str, tree: str, *, passed: bool) -> None:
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
        """Since the latest launch."""
        entries: list[dict[str, Any]] = []
        with open(self.path(LOG), "a+b") as log:
            log.seek(0)
            for entry in map(guest.parse, log):
                if entry.get("event") == "launch":
                    entries.clear()
                if entry.keys() >= {"at", "round", "event", "text"}:
                    entries.append(entry)
        return entries

    def _read(self, name: str) -> dict[str, Any]:
        return files.read_record(self.path(name), _VERSION)

    def _write(self, name: str, record: dict[str, Any]) -> None:
        files.write_record(self.path(name), _VERSION, record)


def _record(launch: Launch) -> dict[str, Any]:
    return {**launch._asdict(), "anchor": launch.anchor._asdict()}


def _launch(record: dict[str, Any]) -> Launch | None:
    anchor = _shaped(record.get("anchor"), Anchor("", "", 0, 0.0, ""))
    root, transcript = record.get("root"), record.get("transcript")
    return (
        Launch(anchor, root, transcript) if anchor and isinstance(root, str) and isinstance(transcript, str) else None
    )


def _shaped(fields: object, sample: _Record) -> _Record | None:
    """The record that `fields` spell, if each of them has the type of the sample's."""
    values = {name: files.field(fields, name) for name in sample._fields}
    fits = all(type(value) is type(getattr(sample, name)) for name, value in values.items())
    return sample._replace(**values) if fits else None
