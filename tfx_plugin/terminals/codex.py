"""Codex's open sessions (threads), which run in its shared daemon or in a process of their own.

Messages go to a thread's queue through JSON-RPC with an app-server. Answers are read from its log (the rollout).
"""

import contextlib
import itertools
import json
import mmap
import os
import subprocess
import threading
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import psutil

from tfx_plugin import __version__
from tfx_plugin.state import files, locks, paths
from tfx_plugin.terminals.protocol import INTERRUPTED, Activity, CliSession, Event, StartOptions, Unreachable

TRANSPORT = "app-server"
PROMPT_SIGN = "›"
_TIMEOUT_SECONDS = 20


class _NoReply(Exception):
    """The call may or may not have been carried out."""


class _AppServer:
    def __init__(self, write: Callable[[str], object], read: Callable[[], str | bytes]) -> None:
        self._write, self._read, self._ids = write, read, itertools.count()
        client = {"name": "triflux", "version": __version__}
        try:
            self.call("initialize", clientInfo=client, capabilities={"experimentalApi": True})
        except _NoReply as error:
            raise Unreachable(f"its app-server does not answer ({error})") from None
        write(json.dumps({"method": "initialized"}))

    def call(self, method: str, **params: object) -> Any:
        from websockets.exceptions import WebSocketException

        number = next(self._ids)
        try:
            self._write(json.dumps({"id": number, "method": method, "params": params}))
            # The server's own requests, such as for an approval, have ids too. They are the user's to answer.
            while "method" in (reply := json.loads(self._read())) or reply.get("id") != number:
                pass
        except (OSError, ValueError, WebSocketException) as error:
            raise _NoReply(error) from None
        if "error" in reply:
            raise Unreachable(f"its app-server refused {method} ({reply['error'].get('message')})")
        return reply["result"]


def argv(binary: str, options: StartOptions) -> list[str]:
    settings = {"model": options.model, "profile": options.profile}
    words = [binary, *(f"--{flag}={value}" for flag, value in settings.items() if value)]
    if not (options.isolated or options.profile):
        return words  # Any `-c` disables the daemon, which delivers messages ten times faster.
    return [*words, "--no-daemon", *(["-c", f"model_reasoning_effort={options.effort}"] if options.effort else [])]


def apply_effort(session: CliSession, effort: str | None) -> None:
    if session.address and effort:
        try:
            with _daemon_server(session.address) as server:
                server.call("thread/settings/update", threadId=session.id, effort=effort)
        except _NoReply:
            raise Unreachable("Codex's daemon did not answer") from None


def sessions() -> list[CliSession]:
    """Each open thread holds a lock, wherever it runs."""
    held = {str(path) for path in _home().resolve().glob("thread-writer-locks/*.lock") if locks.is_held(str(path))}
    hosted = list(_daemon_sessions()) if held else []
    others = {path for path in held if Path(path).stem not in {session.id for session in hosted}}
    return [*hosted, *(_standalone_sessions(others) if others else ())]


def send(session: CliSession, text: str, request_id: str, binary: str | None) -> None:
    message = {"clientUserMessageId": request_id, "input": [{"type": "text", "text": text}]}
    is_paused = _latest_turn(session.id) == "turn_aborted"
    if is_paused and not session.address:
        raise Unreachable("outside Codex's daemon, a queue stays paused after an interruption")
    # With no reply, only the rollout shows if it arrived.
    with contextlib.suppress(_NoReply), _server(session, binary) as server:
        queued = server.call("thread/queue/add", threadId=session.id, **message)["queuedSubmission"]["id"]
        if is_paused:
            with contextlib.suppress(Unreachable):
                server.call("thread/queue/start", threadId=session.id, queuedSubmissionId=queued)


def withdraw(session: CliSession, request_id: str, binary: str | None) -> bool:
    """Delete a queued message, which would otherwise run when the thread is next resumed."""
    with contextlib.suppress(Unreachable, _NoReply), _server(session, binary) as server:
        for queued in server.call("thread/queue/list", threadId=session.id)["data"]:
            if queued["clientUserMessageId"] == request_id:
                reply = server.call("thread/queue/delete", threadId=session.id, queuedSubmissionId=queued["id"])
                return bool(reply["deleted"])
    return False


def interrupt(session: CliSession) -> None:
    if session.address and session.status != "idle":
        with contextlib.suppress(Unreachable, _NoReply), _daemon_server(session.address) as server:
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


def _server(session: CliSession, binary: str | None) -> contextlib.AbstractContextManager[_AppServer]:
    if session.address:
        return _daemon_server(session.address)
    if not log_path(session.id):
        raise Unreachable("outside Codex's daemon, a thread has no queue before its first message")
    if not binary:
        raise Unreachable("codex is not on PATH")
    return _temporary_server(binary)


def _daemon_sessions() -> Iterator[CliSession]:
    # The link's own path may be too long for a socket.
    address = os.path.realpath(_home() / "app-server-control/app-server-control.sock")
    with contextlib.suppress(Unreachable, _NoReply), _daemon_server(address) as server:
        for thread_id in server.call("thread/loaded/list")["data"]:
            with contextlib.suppress(Unreachable):  # It has been unloaded meanwhile.
                thread = server.call("thread/read", threadId=thread_id)["thread"]
                if thread.get("threadSource") == "user":
                    yield CliSession(
                        "codex", thread_id, thread.get("name"), thread["cwd"], _status(thread), None, address
                    )


def _status(thread: dict[str, Any]) -> Activity:
    if files.field(thread, "status", "activeFlags"):
        return "waiting"
    return "busy" if files.field(thread, "status", "type") == "active" else "idle"


def _standalone_sessions(lock_paths: Collection[str]) -> Iterator[CliSession]:
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, SystemError):
            if "codex" in process.name() and {"exec", "app-server"}.isdisjoint(process.cmdline()):
                # Ids begin with the time, and a thread is older than its subagents.
                held = sorted(file.path for file in process.open_files() if file.path in lock_paths)
                for thread_id in (Path(path).stem for path in held[:1]):
                    status: Activity = "busy" if _latest_turn(thread_id) == "task_started" else "idle"
                    yield CliSession("codex", thread_id, None, process.cwd(), status, process.pid)


def _latest_turn(thread_id: str) -> str | None:
    """The last event that began or ended a turn. Quotes in messages are escaped, so only real events match."""
    path = log_path(thread_id)
    if not path or not os.path.getsize(path):
        return None
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log:
        if (began := log.rfind(b'"type":"task_started"')) < 0:
            return None
        ends = (end for end in ("turn_aborted", "task_complete") if log.find(f'"type":"{end}"'.encode(), began) >= 0)
        return next(ends, "task_started")


@contextlib.contextmanager
def _daemon_server(socket_path: str) -> Iterator[_AppServer]:
    from websockets.exceptions import WebSocketException
    from websockets.sync.client import unix_connect

    with contextlib.ExitStack() as stack:
        try:
            link = stack.enter_context(unix_connect(socket_path, compression=None, max_size=None))
        except (OSError, WebSocketException) as error:
            raise Unreachable(f"Codex's daemon does not answer ({error})") from None
        yield _AppServer(link.send, lambda: link.recv(_TIMEOUT_SECONDS))


@contextlib.contextmanager
def _temporary_server(binary: str) -> Iterator[_AppServer]:
    """Start an app-server on pipes. It exits when its input closes."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [binary, "app-server"], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, encoding="utf-8"
    ) as process:
        assert process.stdout
        watchdog = threading.Timer(_TIMEOUT_SECONDS, process.terminate)
        watchdog.start()
        try:
            yield _AppServer(lambda line: print(line, file=process.stdin, flush=True), process.stdout.readline)
        finally:
            watchdog.cancel()
            process.terminate()
