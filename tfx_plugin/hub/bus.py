"""Mailboxes for the hub's clients. A message stays in the store until its recipient acknowledges it."""

import json
import re
import time
from dataclasses import dataclass
from typing import Any, Literal

from tfx_plugin.runs.records import encode
from tfx_plugin.runs.store import Store
from tfx_plugin.state.errors import Misuse

MAX_CHARACTERS = 8_000
PAGE_SIZE = 5

_NAME = re.compile(r"[\w.-]{1,64}")
_LISTED_AGENTS = 50
_LAST_ID = 2**63 - 1

Delivered = dict[str, Any]
"""A message as delivered, with its `id`."""


@dataclass(frozen=True)
class Message:
    kind: Literal["note", "question", "handoff"]
    sender: str
    text: str
    reply_to: int | None = None
    run: str | None = None


def register(name: str) -> list[str]:
    """Returns the agents' names, most recently registered first. A name that is already known keeps its mail."""
    if not _NAME.fullmatch(name):
        raise Misuse("that is not a valid agent name", fix="use up to 64 letters, digits, dots, - and _")
    with Store() as store:
        store.query("INSERT OR REPLACE INTO agents VALUES (?, ?)", name, time.time())
        return _agents(store)


def send(message: Message, to: str | None) -> list[int]:
    """Send to one agent or, if `to` is None, to all the others. Returns the id of each copy."""
    if not message.text.strip() or len(message.text) > MAX_CHARACTERS:
        fix = "put long material in a file, and send its path"
        raise Misuse(f"a message has 1 to {MAX_CHARACTERS:,} characters", fix=fix)
    with Store() as store:
        _require_agent(store, message.sender)
        if to is not None:
            _require_agent(store, to)
        operator, name = ("!=", message.sender) if to is None else ("=", to)
        copies = f"SELECT name, ? FROM agents WHERE name {operator} ?"
        return store.query(f"INSERT INTO mail (recipient, record) {copies} RETURNING id", encode(message), name)


def acknowledge(name: str, last_id: int) -> None:
    """Remove the mail that `unread` has shown, up to this id."""
    with Store() as store:
        _require_agent(store, name)
        store.query("DELETE FROM mail WHERE recipient = ? AND shown AND id <= ?", name, min(max(last_id, 0), _LAST_ID))


def unread(name: str) -> list[Delivered]:
    with Store() as store:
        messages = _select_mail(store, "recipient = ?", name)
        if messages:
            store.query("UPDATE mail SET shown = 1 WHERE recipient = ? AND id <= ?", name, messages[-1]["id"])
        return messages


def answers(name: str, question_id: int) -> list[Delivered]:
    with Store() as store:
        return _select_mail(store, "recipient = ? AND json_extract(record, '$.reply_to') = ?", name, question_id)


def _select_mail(store: Store, clause: str, *values: object) -> list[Delivered]:
    sql = f"SELECT json_set(record, '$.id', id) FROM mail WHERE {clause} ORDER BY id LIMIT {PAGE_SIZE}"
    messages = map(json.loads, store.query(sql, *values))
    return [{field: value for field, value in message.items() if value is not None} for message in messages]


def _agents(store: Store) -> list[str]:
    return store.query("SELECT name FROM agents ORDER BY registered DESC LIMIT ?", _LISTED_AGENTS)


def _require_agent(store: Store, name: str) -> None:
    if not store.query("SELECT 1 FROM agents WHERE name = ?", name):
        fix = f"it has to call register first; the registered agents are: {', '.join(_agents(store)) or 'none'}"
        raise Misuse(f"there is no agent {name[:64]!r}", fix=fix)
