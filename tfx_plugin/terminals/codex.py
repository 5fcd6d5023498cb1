"""Codex's open sessions: threads of its shared daemon or of a process of their own, a queue, and a rollout."""

import contextlib
import mmap
import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import psutil

from tfx_plugin.state import files, locks, paths
from tfx_plugin.terminals import codex_server
from tfx_plugin.terminals.codex_server import NoReply, Server
from tfx_plugin.terminals.sessions import Activity, Event, Opening, Session, Unreachable
from tfx_plugin.terminals.turns import INTERRUPTED

TRANSPORT = "app-server"
PROMPT_SIGN = "›"


def argv(binary: str, opening: Opening) -> list[str]:
    settings = {"model": opening.model, "profile": opening.profile}
    words = [binary, *(f"--{flag}={value}" for flag, value in settings.items() if value)]
    if not (opening.alone or opening.profile):
        return words  # Any `-c` would take it out of the daemon, through which messages come ten times sooner.
    return [*words, "--no-daemon", *(["-c", f"model_reasoning_effort={opening.effort}"] if opening.effort else [])]


def settle_in(session: Session, effort: str | None) -> None:
    if session.address and effort:
        try:
            with codex_server.daemon(session.address) as server:
                server.call("thread/settings/update", threadId=session.id, effort=effort)
        except NoReply:
            raise Unreachable("Codex's daemon did not answer") from None


def sessions() -> list[Session]:
    """Each open thread holds a lock, wherever it runs."""
    held = {str(path) for path in _home().resolve().glob("thread-writer-locks/*.lock") if locks.is_held(str(path))}
    hosted = list(_hosted()) if held else []
    others = {path for path in held if Path(path).stem not in {session.id for session in hosted}}
    return [*hosted, *(_on_their_own(others) if others else ())]


def send(session: Session, text: str, request_id: str, binary: str | None) -> None:
    message = {"clientUserMessageId": request_id, "input": [{"type": "text", "text": text}]}
    is_paused = _latest_turn(session.id) == "turn_aborted"
    if is_paused and not session.address:
        raise Unreachable("outside Codex's daemon, a queue stays paused after an interruption")
    with contextlib.suppress(NoReply), _server(session, binary) as server:  # Only the rollout can tell then.
        queued = server.call("thread/queue/add", threadId=session.id, **message)["queuedSubmission"]["id"]
        if is_paused:
            with contextlib.suppress(Unreachable):
                server.call("thread/queue/start", threadId=session.id, queuedSubmissionId=queued)


def withdraw(session: Session, request_id: str, binary: str | None) -> bool:
    """Or it would fire whenever the thread is next resumed."""
    with contextlib.suppress(Unreachable, NoReply), _server(session, binary) as server:
        for queued in server.call("thread/queue/list", threadId=session.id)["data"]:
            if queued["clientUserMessageId"] == request_id:
                reply = server.call("thread/queue/delete", threadId=session.id, queuedSubmissionId=queued["id"])
                return bool(reply["deleted"])
    return False


def interrupt(session: Session) -> None:
    if session.address and session.status != "idle":
        with contextlib.suppress(Unreachable, NoReply), codex_server.daemon(session.address) as server:
            for turn in server.call("thread/turns/list", threadId=session.id, limit=1)["data"]:
                server.call("turn/interrupt", threadId=session.id, turnId=turn["id"])


def log_path(session_id: str) -> str | None:
    return max(map(str, _home().glob(f"sessions/*/*/*/rollout-*-{session_id}.jsonl")), default=None)


def read_record(record: dict[str, Any]) -> Iterator[Event]:
    match record.get("type"), record.get("payload"):
        case "turn_context", {"model": model}:
            yield Event("model", model)
        case "event_msg", {"type": "task_started"}:
            yield Event("start")
        case "event_msg", {"type": "item_completed", "item": {"type": "UserMessage", "content": parts}}:
            yield Event("message", "\n".join(part.get("text", "") for part in parts))
        case "event_msg", {"type": "task_complete", "error": dict(error)}:
            yield Event("failure", error.get("message") or "the turn failed")
        case "event_msg", {"type": "task_complete"}:
            yield from (Event("text", files.field(record, "payload", "last_agent_message") or ""), Event("end"))
        case "event_msg", {"type": "turn_aborted"}:
            yield Event("failure", INTERRUPTED)


def _home() -> Path:
    return Path(paths.codex_dir(os.environ))


def _server(session: Session, binary: str | None) -> contextlib.AbstractContextManager[Server]:
    if session.address:
        return codex_server.daemon(session.address)
    if not log_path(session.id):
        raise Unreachable("outside Codex's daemon, a thread has no queue before its first message")
    if not binary:
        raise Unreachable("codex is not on PATH")
    return codex_server.passing(binary)


def _hosted() -> Iterator[Session]:
    # The link's own path may be too long for a socket.
    address = os.path.realpath(_home() / "app-server-control/app-server-control.sock")
    with contextlib.suppress(Unreachable, NoReply), codex_server.daemon(address) as server:
        for thread_id in server.call("thread/loaded/list")["data"]:
            with contextlib.suppress(Unreachable):  # It has been unloaded meanwhile.
                thread = server.call("thread/read", threadId=thread_id)["thread"]
                if thread.get("threadSource") == "user":
                    yield Session("codex", thread_id, thread.get("name"), thread["cwd"], _status(thread), None, address)


def _status(thread: dict[str, Any]) -> Activity:
    if files.field(thread, "status", "activeFlags"):
        return "waiting"
    return "busy" if files.field(thread, "status", "type") == "active" else "idle"


def _on_their_own(lock_paths: Collection[str]) -> Iterator[Session]:
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if "codex" in process.name() and {"exec", "app-server"}.isdisjoint(process.cmdline()):
                # Ids begin with the time, and a thread is older than its subagents.
                held = sorted(file.path for file in process.open_files() if file.path in lock_paths)
                for thread_id in (Path(path).stem for path in held[:1]):
                    status: Activity = "busy" if _latest_turn(thread_id) == "task_started" else "idle"
                    yield Session("codex", thread_id, None, process.cwd(), status, process.pid)


def _latest_turn(thread_id: str) -> str | None:
    """The last event to begin or end one. Quotes inside a message are escaped, so only a real event can match."""
    path = log_path(thread_id)
    if not path or not os.path.getsize(path):
        return None
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log:
        if (began := log.rfind(b'"type":"task_started"')) < 0:
            return None
        ends = (end for end in ("turn_aborted", "task_complete") if log.find(f'"type":"{end}"'.encode(), began) >= 0)
        return next(ends, "task_started")
