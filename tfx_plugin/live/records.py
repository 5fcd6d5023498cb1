"""What triflux keeps of the sessions that it started and the messages that it sent: a small JSON file for each."""

import os
import re
import time
from dataclasses import asdict, dataclass, field
from typing import BinaryIO, Literal, TypeVar

from tfx_plugin.runs.records import Problem, from_json
from tfx_plugin.state import files, locks, paths
from tfx_plugin.state.errors import Misuse

T = TypeVar("T")
_VERSION = 1
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}")
_KEPT_SECONDS = 30 * 86400


@dataclass(frozen=True)
class Merge:
    run: str
    base: str
    """What the worktree and the user's tree have in common after it."""


@dataclass(frozen=True)
class Desk:
    """A session's worktree."""

    root: str
    path: str
    branch: str
    base: str
    made: float
    merges: list[Merge] = field(default_factory=list)


@dataclass(frozen=True)
class Member:
    """A session that triflux started."""

    name: str
    cli: str
    cwd: str
    started: float
    role: str | None = None
    model: str | None = None
    effort: str | None = None
    brief: str = ""
    desk: Desk | None = None
    session: str | None = None
    strangers: list[str] = field(default_factory=list)
    """The sessions that were open before it, and so are not it."""
    stopped: float | None = None


@dataclass(frozen=True)
class Exchange:
    """A message and what came of it."""

    request_id: str
    session: str
    cli: str
    title: str
    asked: float
    digest: str = ""
    """Of the whole text, to tell a repeat from another message under the same id."""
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
    """With `cwd` and `head`, how things stood as it was sent."""

    @property
    def is_pending(self) -> bool:
        return self.status in ("unknown", "delivered")


def require_name(name: str, what: str) -> None:
    if not _NAME.fullmatch(name):
        raise Misuse(f"'{name}' cannot be {what}", fix="use up to 40 letters, digits, - and _")


def new_id() -> str:
    return os.urandom(4).hex()


def member(name: str) -> Member | None:
    return _read(Member, "sessions", name) if _NAME.fullmatch(name) else None


def members() -> list[Member]:
    return sorted(_every(Member, "sessions"), key=lambda found: found.started)


def exchange(request_id: str) -> Exchange | None:
    require_name(request_id, "a request id")
    return _read(Exchange, "requests", request_id)


def latest_exchanges() -> dict[str, Exchange]:
    """By the name of the session, leaving out those to an earlier session of that name."""
    started = {found.name: found.started for found in members()}
    in_order = sorted(_every(Exchange, "requests"), key=lambda found: found.asked)
    return {found.session: found for found in in_order if found.asked >= started.get(found.session, 0)}


def save(record: Member | Exchange) -> None:
    path = _path("sessions", record.name) if isinstance(record, Member) else _path("requests", record.request_id)
    files.write_record(path, _VERSION, asdict(record))


def lock(name: str) -> BinaryIO:
    return locks.hold(lock_path(name))


def lock_path(name: str) -> str:
    return os.path.join(folder("locks"), name)


def folder(kind: str) -> str:
    return paths.private_state_dir("live", kind)


def forget_old() -> None:
    cutoff = time.time() - _KEPT_SECONDS
    for sent in _every(Exchange, "requests"):
        if sent.asked < cutoff:
            files.discard(_path("requests", sent.request_id))
    for found in members():
        if found.stopped and found.stopped < cutoff and not found.desk:
            files.discard(_path("sessions", found.name))


def _path(kind: str, name: str) -> str:
    return os.path.join(folder(kind), f"{name}.json")


def _read(record: type[T], kind: str, name: str) -> T | None:
    fields = files.read_record(_path(kind, name), _VERSION)
    return from_json(record, fields) if fields else None


def _every(record: type[T], kind: str) -> list[T]:
    names = (name.removesuffix(".json") for name in files.names_in(folder(kind)) if name.endswith(".json"))
    return [found for name in names if (found := _read(record, kind, name))]
