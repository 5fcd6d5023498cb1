"""Claude Code's open sessions: a file for each in its registry, a socket to write to, and a transcript."""

import contextlib
import json
import socket
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from tfx_plugin.state import files, paths
from tfx_plugin.terminals.protocol import INTERRUPTED, Activity, CliSession, Event, StartOptions, Unreachable

TRANSPORT = "socket"
PROMPT_SIGN = "❯\N{NO-BREAK SPACE}"
_NEEDED = {"pid", "sessionId", "cwd", "startedAt", "status"}  # The status comes once it has started up.
_SEND_SECONDS = 10
_CLOCK_SLACK_SECONDS = 5


def argv(binary: str, options: StartOptions) -> list[str]:
    settings = {"name": options.name, "model": options.model, "effort": options.effort}
    return [binary, *(f"--{flag}={value}" for flag, value in settings.items() if value)]


def apply_effort(session: CliSession, effort: str | None) -> None:
    """Nothing to do: `argv` passes the effort as a flag."""


def sessions() -> list[CliSession]:
    entries = (files.read_json(str(path)) for path in sorted(Path(paths.claude_dir(), "sessions").glob("*.json")))
    return [
        CliSession(
            cli="claude",
            id=entry["sessionId"],
            name=entry.get("name"),
            cwd=entry["cwd"],
            status=activity(entry["status"]),
            pid=entry["pid"],
            address=entry.get("messagingSocketPath"),
        )
        for entry in entries
        if _is_open(entry)
    ]


def activity(status: str) -> Activity:
    """Between turns its registry says `shell`, not `idle`, while a command such as a server runs in the background."""
    return "idle" if status in ("idle", "shell") else "waiting" if status == "waiting" else "busy"


def send(session: CliSession, text: str, request_id: str, binary: str | None) -> None:
    if sys.platform == "win32" or not session.address:
        raise Unreachable("it has no messaging socket")
    line = json.dumps({"type": "user", "message": {"role": "user", "content": text}})
    with socket.socket(socket.AF_UNIX) as inbox:
        inbox.settimeout(_SEND_SECONDS)
        try:
            inbox.connect(session.address)
        except OSError as error:
            raise Unreachable(f"its socket does not answer ({error.strerror or error})") from None
        with contextlib.suppress(OSError):  # Only the transcript can tell whether it arrived.
            inbox.sendall(f"{line}\n".encode())


def withdraw(session: CliSession, request_id: str, binary: str | None) -> bool:
    """The socket has no way to withdraw a message. Unread messages are dropped when the session ends."""
    return False


def interrupt(session: CliSession) -> None:
    """Nothing to do: Claude Code exits when its terminal closes."""


def log_path(session_id: str) -> str | None:
    return next(map(str, Path(paths.claude_dir(), "projects").glob(f"*/{session_id}.jsonl")), None)


def read_record(record: dict[str, Any]) -> Iterator[Event]:
    if record.get("isSidechain"):
        return
    text = text_of(files.field(record, "message", "content"))
    match record:
        # Tool results, skills and hooks are logged as user messages too, but have no origin.
        case {"type": "user", "origin": _}:
            yield from (Event("start"), Event("message", text))
        case {"type": "user"} if text.startswith("[Request interrupted"):
            yield Event("failure", INTERRUPTED)
        case {"attachment": {"type": "queued_command", "prompt": prompt, "commandMode": "prompt"}}:
            yield Event("message", text_of(prompt))
        case {"type": "assistant", "isApiErrorMessage": True}:
            yield Event("failure", text)
        case {"type": "assistant", "message": {"model": model}} if text:
            yield from (Event("model", model), Event("text", text))
        case {"type": "system", "subtype": "turn_duration"}:
            yield Event("end")


def _is_open(entry: dict[str, Any]) -> bool:
    """A killed session leaves its file behind and its pid may be reused. `claude -p` also writes such a file."""
    if not entry.keys() >= _NEEDED or entry.get("entrypoint", "").startswith("sdk"):
        return False
    try:
        process = psutil.Process(entry["pid"])
        is_same = process.create_time() <= entry["startedAt"] / 1000 + _CLOCK_SLACK_SECONDS
        return bool(is_same and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False


def text_of(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(block["text"] for block in content if files.field(block, "type") == "text")
    return content if isinstance(content, str) else ""
