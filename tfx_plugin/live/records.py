"""Stored records of the sessions that triflux started and the messages that it sent, one JSON file each."""

import contextlib
import os
import re
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Literal, TypeVar

from tfx_plugin.runs.records import Problem, from_json
from tfx_plugin.state import files, paths
from tfx_plugin.state.errors import Misuse

if TYPE_CHECKING:
    from filelock import BaseFileLock

T = TypeVar("T")
_VERSION = 1
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}")
_KEPT_SECONDS = 30 * 86400
# The keys under which these fields are stored.
_STORED_KEYS = {"worktree": "desk", "earlier_sessions": "strangers"}
_FIELD_NAMES = {key: name for name, key in _STORED_KEYS.items()}


@dataclass(frozen=True)
class Merge:
    run: str
    base: str
    """The commit that the worktree and the user's tree share after this merge."""


@dataclass(frozen=True)
class SessionWorktree:
    """A session's worktree."""

    root: str
    path: str
    branch: str
    base: str
    made: float
    merges: list[Merge] = field(default_factory=list)


@dataclass(frozen=True)
class SessionRecord:
    """A session that triflux started."""

    name: str
    cli: str
    cwd: str
    started: float
    role: str | None = None
    model: str | None = None
    effort: str | None = None
    brief: str = ""
    worktree: SessionWorktree | None = None
    session: str | None = None
    earlier_sessions: list[str] = field(default_factory=list)
    """The ids of the CLI's sessions that were already open, which helps to identify the new one."""
    stopped: float | None = None


@dataclass(frozen=True)
class Exchange:
    """A message and its outcome."""

    request_id: str
    session: str
    cli: str
    title: str
    asked: float
    digest: str = ""
    """A hash of the text, which tells a repeat from a different message with the same id."""
    status: Literal["unsent", "unknown", "delivered", "answered", "failed"] = "unsent"
    session_id: str | None = None
    transport: str | None = None
    model: str | None = None
    answer: str = ""
    waiting: bool = False
    """The session is at a dialog, which only a person answers."""
    notices: list[str] = field(default_factory=list)
    error: Problem | None = None
    cwd: str = ""
    head: str | None = None
    log_offset: int = 0
    """The size of the session's log when the message was sent. `cwd` and `head` are from that moment too."""

    @property
    def is_pending(self) -> bool:
        return self.status in ("unknown", "delivered")


def require_name(name: str, what: str) -> None:
    if not _NAME.fullmatch(name):
        raise Misuse(f"'{name}' cannot be {what}", fix="use up to 40 letters, digits, - and _")


def new_id() -> str:
    return os.urandom(4).hex()


def load_session(name: str) -> SessionRecord | None:
    return _read(SessionRecord, "sessions", name) if _NAME.fullmatch(name) else None


def all_sessions() -> list[SessionRecord]:
    return sorted(_every(SessionRecord, "sessions"), key=lambda found: found.started)


def load_exchange(request_id: str) -> Exchange | None:
    require_name(request_id, "a request id")
    return _read(Exchange, "requests", request_id)


def latest_exchanges() -> dict[str, Exchange]:
    """The latest request for each session name, ignoring requests to an earlier session with the same name."""
    started = {found.name: found.started for found in all_sessions()}
    in_order = sorted(_every(Exchange, "requests"), key=lambda found: found.asked)
    return {found.session: found for found in in_order if found.asked >= started.get(found.session, 0)}


def save(record: SessionRecord | Exchange) -> None:
    path = _path("sessions", record.name) if isinstance(record, SessionRecord) else _path("requests", record.request_id)
    files.write_record(path, _VERSION, {_STORED_KEYS.get(name, name): value for name, value in asdict(record).items()})


def lock(name: str) -> "BaseFileLock":
    from filelock import FileLock

    return FileLock(os.path.join(folder("locks"), name))


@contextlib.contextmanager
def try_lock(name: str) -> Iterator[bool]:
    """Take the lock without waiting, and yield whether that worked."""
    with contextlib.ExitStack() as stack:
        file_lock = lock(name)
        with contextlib.suppress(TimeoutError):
            stack.enter_context(file_lock.acquire(blocking=False))
        yield file_lock.is_locked


def folder(kind: str) -> str:
    return paths.private_state_dir("live", kind)


def delete_expired() -> None:
    cutoff = time.time() - _KEPT_SECONDS
    for sent in _every(Exchange, "requests"):
        if sent.asked < cutoff:
            files.discard(_path("requests", sent.request_id))
    for found in all_sessions():
        if found.stopped and found.stopped < cutoff and not found.worktree:
            files.discard(_path("sessions", found.name))


def _path(kind: str, name: str) -> str:
    return os.path.join(folder(kind), f"{name}.json")


def _read(record: type[T], kind: str, name: str) -> T | None:
    fields = files.read_record(_path(kind, name), _VERSION)
    return from_json(record, {_FIELD_NAMES.get(key, key): value for key, value in fields.items()}) if fields else None


def _every(record: type[T], kind: str) -> list[T]:
    names = (name.removesuffix(".json") for name in files.names_in(folder(kind)) if name.endswith(".json"))
    return [found for name in names if (found := _read(record, kind, name))]
