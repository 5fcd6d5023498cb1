"""Claude Code in a tmux session on a host.

Nothing is stored locally and the host needs no triflux: the status comes from Claude Code's registry, its transcripts
and its screen.
"""

import contextlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tfx_plugin.state.errors import Misuse, StillRunning, TfxError
from tfx_plugin.state.files import field
from tfx_plugin.state.programs import wait_until
from tfx_plugin.terminals import ssh
from tfx_plugin.terminals.claude import PROMPT_SIGN, activity, text_of
from tfx_plugin.terminals.keyboard import Keyboard
from tfx_plugin.terminals.multiplexer import Multiplexer, Pane
from tfx_plugin.terminals.protocol import Unreachable
from tfx_plugin.terminals.shell import LOCAL, Disconnected, Login, Shell

Delivery = Literal["confirmed", "pending", "unknown"]
_Entry = dict[str, Any]
WORKING = ("starting", "busy")

_SERVER = "tfx-remote"
_TICK_SECONDS = 0.3
_CONFIRM_SECONDS = 15
# On standard input the prompt may be of any size, is in no process list, and waits behind the trust dialog.
_WITH_PROMPT = 'exec <"$1"; rm -f "$1"; shift; exec "$@"'
_ENTER_CLAUDE_DIR = 'cd "${CLAUDE_CONFIG_DIR:-$HOME/.claude}" || exit 0; '
_LIST_RUNNING = 'cd sessions && for file in *.json; do kill -0 "${file%.json}" && cat "$file" && echo; done; true'
# Only messages are fetched, because the transcript's other lines are far longer.
_MESSAGES = 'cat projects/*/"$1".jsonl | grep -F "\\"role\\":\\"$2\\"" | grep -F "\\"type\\":\\"$2\\"" | tail -n 20'


@dataclass(frozen=True)
class RemoteStatus:
    session: str
    state: str
    """starting, busy, idle, waiting or ended."""
    waiting_for: str | None
    directory: str | None
    conversation: str
    """The id that `claude --resume` takes."""
    screen: str


def server(login: Login) -> Multiplexer:
    return Multiplexer(_SERVER, login.shell.run, login.program("tmux"))


class RemoteSession:
    def __init__(self, login: Login, name: str) -> None:
        self._login, self._name, self._tmux = login, name, server(login)
        self.id = f"{login.host.name}:{name}"

    def start(self, directory: str, prompt_file: str | None) -> None:
        argv = [self._login.program("claude")]
        if prompt_file:
            argv = ["sh", "-c", _WITH_PROMPT, "sh", prompt_file, *argv]
        self._tmux.open_session(self._name, argv, directory=directory, keep_ended=True)

    def status(self) -> RemoteStatus:
        pane = self._pane()
        entry = {} if pane.is_dead else _registry_entry(self._login.shell, pane)
        screen = self._tmux.capture(pane.id, history=50 if pane.is_dead else 0)
        state: str = activity(entry["status"]) if "status" in entry else "starting"
        waiting_for = entry.get("waitingFor")
        if pane.is_dead:
            state = "ended"
        elif state == "starting" and self._keyboard(pane).shows_dialog():
            state, waiting_for = "waiting", "a startup dialog, such as whether to trust the folder"
        return RemoteStatus(self.id, state, waiting_for, entry.get("cwd"), entry.get("sessionId", ""), screen)

    def wait_for(self, is_reached: Callable[[RemoteStatus], object], seconds: float) -> RemoteStatus:
        """Poll until `is_reached` holds or the time is up, and return the last status."""
        latest: RemoteStatus

        def poll() -> object:
            nonlocal latest
            latest = self.status()
            return is_reached(latest)

        wait_until(poll, seconds, interval=_TICK_SECONDS)
        return latest

    def answer(self, status: RemoteStatus) -> str | None:
        texts = _recent_messages(self._login.shell, status.conversation, "assistant")
        return next(reversed(texts.values()), None)

    def send(self, text: str, seconds: float) -> Delivery:
        """Send only when idle: a busy session may show a permission dialog at any moment, and Enter would accept it."""
        status = self.wait_for(lambda status: status.state not in WORKING, seconds)
        self._require_idle(status)
        earlier = list(_recent_messages(self._login.shell, status.conversation, "user"))
        keyboard = self._keyboard(self._pane())
        try:
            return self.confirm(text, earlier) if keyboard.submit(text) else "unknown"
        except Unreachable as reason:
            fix = f"fix that after `tfx remote attach {self.id}`"
            raise TfxError(f"nothing was sent to {self.id}: {reason}", fix=fix) from None
        except Disconnected:
            return "unknown"

    def confirm(self, text: str, earlier: Sequence[str] = ()) -> Delivery:
        """Whether the text turns up in the transcript, in a message that is not one of the `earlier`."""

        def has_arrived(status: RemoteStatus) -> bool:
            texts = _recent_messages(self._login.shell, status.conversation, "user")
            return any(key not in earlier and _contains(message, text) for key, message in texts.items())

        status = self.wait_for(
            lambda status: status.state in ("waiting", "ended") or has_arrived(status), _CONFIRM_SECONDS
        )
        return "confirmed" if has_arrived(status) else "unknown"

    def attach_argv(self) -> list[str]:
        self._pane()
        # By its socket and full path, tmux needs nothing from the profile.
        tmux = Multiplexer(None, self._tmux.run, self._tmux.program, self._tmux.socket_path())
        argv, host = tmux.attach_argv(self._name), self._login.host
        return argv if host is LOCAL else ssh.ssh_argv(host, "-t", command=ssh.command_line(host, argv), may_ask=True)

    def stop(self) -> None:
        self._pane()
        self._tmux.close_session(self._name)

    def _pane(self) -> Pane:
        for pane in self._tmux.panes():
            if pane.session == self._name:
                return pane
        raise Misuse(f"there is no session {self.id}", fix="`tfx remote list` shows the sessions")

    def _require_idle(self, status: RemoteStatus) -> None:
        if status.state == "ended":
            raise TfxError(f"nothing was sent: {self.id} has ended", fix=f"`tfx remote monitor {self.id}` shows why")
        if status.state in WORKING:
            raise StillRunning(f"nothing was sent: {self.id} is {status.state}", fix="try again, or raise --timeout")
        if status.state != "idle":
            fix = f"answer it with `tfx remote attach {self.id}`"
            raise TfxError(f"nothing was sent: {self.id} is waiting ({status.waiting_for or 'a dialog'})", fix=fix)

    def _keyboard(self, pane: Pane) -> Keyboard:
        return Keyboard(self._tmux, pane.id, PROMPT_SIGN)


def _registry_entry(shell: Shell, pane: Pane) -> _Entry:
    """The pane's entry in Claude Code's registry. It is empty until the startup dialogs have been answered."""
    place = re.compile(rf"{re.escape(pane.session)}:@\d+\.{pane.id}")
    entries = _entries(shell.script(_ENTER_CLAUDE_DIR + _LIST_RUNNING))
    # The pane's own process may be a wrapper, and a Claude that this one started is in the same pane.
    found = [entry for entry in entries if entry.get("pid") == pane.pid or place.fullmatch(str(entry.get("tmux")))]
    return min(found, key=lambda entry: (entry.get("pid") != pane.pid, entry.get("startedAt", 0)), default={})


def _recent_messages(shell: Shell, session_id: str, role: str) -> dict[str, str]:
    """The last few texts of the user or the assistant, by their ids."""
    entries = _entries(shell.script(_ENTER_CLAUDE_DIR + _MESSAGES, session_id, role))
    texts = {entry.get("uuid", ""): text_of(field(entry, "message", "content")) for entry in entries}
    return {key: text for key, text in texts.items() if text}


def _contains(message: str, text: str) -> bool:
    """Compare loosely: Claude Code wraps a long paste in tags, expands tabs, and splits up a slash command."""
    words = text.split()
    return "".join(words) in "".join(message.split()) or f"<command-name>{words[0]}</command-name>" in message


def _entries(lines: str) -> Iterator[_Entry]:
    for line in lines.split("\n"):
        with contextlib.suppress(ValueError):  # It may be half written.
            if isinstance(entry := json.loads(line), dict):
                yield entry
