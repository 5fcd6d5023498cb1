"""A Claude Code in a tmux session on a host. That host is the only record of it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from tfx_plugin.state.errors import Misuse, StillRunning, TfxError
from tfx_plugin.terminals import remote_claude, ssh
from tfx_plugin.terminals.claude import PROMPT_SIGN, activity
from tfx_plugin.terminals.keyboard import Keyboard
from tfx_plugin.terminals.login import LOCAL, Login
from tfx_plugin.terminals.multiplexer import Multiplexer, Pane
from tfx_plugin.terminals.sessions import Unreachable
from tfx_plugin.terminals.shell import Disconnected

Delivery = Literal["confirmed", "pending", "unknown"]
WORKING = ("starting", "busy")

_SERVER = "tfx-remote"
_TICK_SECONDS = 0.3
_CONFIRM_SECONDS = 15
# On standard input the prompt may be of any size, is in no process list, and waits behind the trust dialog.
_WITH_PROMPT = 'exec <"$1"; rm -f "$1"; shift; exec "$@"'


@dataclass(frozen=True)
class Look:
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

    def look(self) -> Look:
        pane = self._pane()
        entry = {} if pane.is_dead else remote_claude.registration(self._login.shell, pane)
        screen = self._tmux.capture(pane.id, history=50 if pane.is_dead else 0)
        state: str = activity(entry["status"]) if "status" in entry else "starting"
        waiting_for = entry.get("waitingFor")
        if pane.is_dead:
            state = "ended"
        elif state == "starting" and self._keyboard(pane).shows_dialog():
            state, waiting_for = "waiting", "a dialog at its start, such as whether to trust the folder"
        return Look(self.id, state, waiting_for, entry.get("cwd"), entry.get("sessionId", ""), screen)

    def look_until(self, is_reached: Callable[[Look], object], seconds: float) -> Look:
        """The last look, whether it got there in time or not."""
        deadline = time.monotonic() + seconds
        while not is_reached(look := self.look()) and time.monotonic() < deadline:
            time.sleep(_TICK_SECONDS)
        return look

    def answer(self, look: Look) -> str | None:
        said = remote_claude.messages(self._login.shell, look.conversation, "assistant")
        return next(reversed(said.values()), None)

    def send(self, text: str, seconds: float) -> Delivery:
        """Only to an idle session: a busy one may put up a permission dialog at any moment, which Enter would pass."""
        look = self.look_until(lambda look: look.state not in WORKING, seconds)
        self._require_idle(look)
        earlier = list(remote_claude.messages(self._login.shell, look.conversation, "user"))
        keyboard = self._keyboard(self._pane())
        try:
            return self.confirm(text, earlier) if keyboard.submit(text) else "unknown"
        except Unreachable as reason:
            fix = f"see to that with `tfx remote attach {self.id}`"
            raise TfxError(f"nothing was sent to {self.id}: {reason}", fix=fix) from None
        except Disconnected:
            return "unknown"

    def confirm(self, text: str, earlier: Sequence[str] = ()) -> Delivery:
        """Whether the text turns up in the transcript, in a message that is not one of the `earlier`."""

        def has_arrived(look: Look) -> bool:
            said = remote_claude.messages(self._login.shell, look.conversation, "user")
            return any(key not in earlier and remote_claude.holds(message, text) for key, message in said.items())

        look = self.look_until(lambda look: look.state in ("waiting", "ended") or has_arrived(look), _CONFIRM_SECONDS)
        return "confirmed" if has_arrived(look) else "unknown"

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
        raise Misuse(f"there is no session {self.id}", fix="`tfx remote list` shows those that there are")

    def _require_idle(self, look: Look) -> None:
        if look.state == "ended":
            raise TfxError(f"nothing was sent: {self.id} has ended", fix=f"`tfx remote monitor {self.id}` shows why")
        if look.state in WORKING:
            raise StillRunning(f"nothing was sent: {self.id} is {look.state}", fix="try again, or raise --timeout")
        if look.state != "idle":
            fix = f"answer it with `tfx remote attach {self.id}`"
            raise TfxError(f"nothing was sent: {self.id} is waiting ({look.waiting_for or 'a dialog'})", fix=fix)

    def _keyboard(self, pane: Pane) -> Keyboard:
        return Keyboard(self._tmux, pane.id, PROMPT_SIGN)
