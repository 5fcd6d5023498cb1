"""The one place that knows the command line of tmux, and of psmux, its counterpart on Windows.

It builds argument lists, and a Runner executes them locally or on another host.
"""

import contextlib
import functools
import re
import shlex
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from tfx_plugin.config import settings
from tfx_plugin.state import files, programs
from tfx_plugin.state.errors import TfxError

_PRINT_PANE = ("-P", "-F", "#{pane_id}")
_PRINT_SOCKET = ("display-message", "-p", "#{socket_path}")
_NO_SERVER = re.compile(
    r"no server running|server exited|no sessions|no current target|error connecting to .*\(No such file"
)
LAYOUTS = {"2x2": "tiled", "1xN": "even-horizontal", "Nx1": "even-vertical"}
_PER_WINDOW = 10
_OPTIONS = {
    "mouse": "on",
    "pane-border-status": "top",
    "pane-border-format": " #{pane_title} ",
    "status-left-length": "20",
    "status-right": "q leaves; the run goes on ",
    "window-status-format": "#I",
    "window-status-current-format": "#I*",
}

_TIMEOUT_SECONDS = 20


class Runner(Protocol):
    def __call__(self, argv: Sequence[str], *, stdin: str = "") -> str:
        """Run `argv`, here or on another host, and return what it printed. Raises TfxError if that fails."""


@dataclass(frozen=True)
class Pane:
    id: str
    session: str
    pid: int
    is_dead: bool


@dataclass(frozen=True)
class Multiplexer:
    """One server. Panes are known by the ids that it gives them."""

    server: str | None
    """The name of a separate server, which keeps the user's sessions out of reach. None means the user's server."""
    run: Runner
    program: str = field(default_factory=settings.multiplexer)
    socket: str | None = None
    """The socket of a user's server other than their default: the part of `$TMUX` before the first comma."""

    def open_session(
        self,
        name: str,
        argv: Sequence[str],
        *,
        directory: str | None = None,
        env: Mapping[str, str] | None = None,
        columns: int = 200,
        lines: int = 50,
        keep_ended: bool = False,
    ) -> str:
        """`env` adds to the server's environment. It shows in process lists, so it must hold no secret.

        With `keep_ended`, the pane stays to be read after its program ends.
        """
        options = ["-x", str(columns), "-y", str(lines)]
        if directory:
            options += ["-c", self._literal(directory)]
        for key, value in (env or {}).items():
            options += ["-e", f"{key}={value}"]
        words = ["new-session", "-d", "-s", self._literal(name), *options, *_PRINT_PANE, *self._command(argv)]
        # In the same call, or a program that fails at once would be gone before the option is set.
        keep = [";", "set-option", "remain-on-exit", "on"] if keep_ended else []
        return self.run([*self._argv(*words), *keep]).removesuffix("\n")

    def open_window(self, session: str, argv: Sequence[str]) -> str:
        return self._call("new-window", "-d", "-t", f"{self._exactly(session)}:", *_PRINT_PANE, *self._command(argv))

    def split(self, pane: str, argv: Sequence[str], layout: str) -> str:
        """Add a pane after this one, and reapply the layout so that there is room for the next."""
        added = self._call("split-window", "-d", "-t", pane, *_PRINT_PANE, *self._command(argv))
        self._call("select-layout", "-t", pane, layout)
        return added

    def panes(self) -> list[Pane]:
        """The panes of all sessions. There are none if the server is not running."""
        listing = self._call_if_running("list-panes", "-a", "-F", "#{pane_id} #{pane_pid} #{pane_dead} #{session_name}")
        rows = (line.split(" ", 3) for line in listing.splitlines())
        return [Pane(pane, session, int(pid), dead == "1") for pane, pid, dead, session in rows]

    def sessions(self) -> list[str]:
        return list(dict.fromkeys(pane.session for pane in self.panes()))

    def paste(self, pane: str, text: str) -> None:
        """Send the text as one bracketed paste, without Enter."""
        if not (text := pasteable(text)):
            return
        # Pasting into a dead pane crashes tmux 3.3, and all its sessions with it.
        if self._call("display-message", "-p", "-t", pane, "#{pane_dead}") != "0":
            raise TfxError(f"the program in pane {pane} has ended", fix="start a new session")
        buffer = f"tfx-{uuid.uuid4().hex}"
        self.run(self._argv("load-buffer", "-b", buffer, "-"), stdin=text)
        self._call("paste-buffer", "-d", "-p", "-b", buffer, "-t", pane)

    def press(self, pane: str, *keys: str) -> None:
        """`keys` are names, such as Enter or C-u. Text goes through `paste`."""
        self._call("send-keys", "-t", pane, *keys)

    def capture(self, pane: str, *, history: int = 0) -> str:
        """The screen as plain text, after up to `history` lines that have scrolled off it."""
        return self._call("capture-pane", "-p", "-J", "-S", str(-history), "-t", pane).rstrip()

    def styled_screen(self, pane: str) -> str:
        return self._call("capture-pane", "-p", "-e", "-t", pane)

    def takes_keys(self, pane: str) -> bool:
        """In copy mode keys go to tmux, and with synchronised panes to the neighbours too."""
        return self._call("display-message", "-p", "-t", pane, "#{pane_in_mode}#{pane_synchronized}") == "00"

    def set_title(self, pane: str, title: str) -> None:
        self._call("select-pane", "-t", pane, "-T", self._literal(title))

    def ignore_input(self, pane: str) -> None:
        self._call("select-pane", "-t", pane, "-d")

    def set_option(self, name: str, value: str) -> None:
        """`value` is in tmux's own language, so it must not contain untrusted text."""
        self._call("set-option", "-g", name, value)

    def bind(self, key: str, command: str) -> None:
        self._call("bind-key", "-n", key, command)

    def socket_path(self) -> str:
        return self._call(*_PRINT_SOCKET)

    def close_session(self, session: str) -> None:
        self._call("kill-session", "-t", self._exactly(session))

    def close(self) -> None:
        """Stop the server, if it is running. It must be on this machine."""
        if socket := self._call_if_running(*_PRINT_SOCKET):
            self._call_if_running("kill-server")
            files.discard(socket)  # tmux leaves it behind.

    def attach_argv(self, session: str) -> list[str]:
        """The command that attaches to the session. The caller runs it in a terminal."""
        return self._argv("attach-session", "-t", self._exactly(session))

    def _call(self, *words: str) -> str:
        return self.run(self._argv(*words)).removesuffix("\n")

    def _call_if_running(self, *words: str) -> str:
        """Empty if there is no server. A server ends with its last pane, which can be in the middle of this call."""
        try:
            return self._call(*words)
        except TfxError as error:
            if _NO_SERVER.search(error.message):
                return ""
            raise

    def _argv(self, *words: str) -> list[str]:
        if self.server:
            # Without the user's tmux.conf, whose plugins may restore their sessions here, or save ours over them.
            address = ["-L", self.server, "-f", "/dev/null" if self._is_tmux else "NUL"]
        else:
            address = ["-S", self.socket] if self.socket else []
        if not self._is_tmux:
            return [self.program, *address, *words]
        # tmux ends a command at any word that ends in a semicolon.
        return [self.program, "-u", *address, *(f"{word[:-1]}\\;" if word.endswith(";") else word for word in words)]

    @property
    def _is_tmux(self) -> bool:
        return self.program != "psmux"

    def _exactly(self, session: str) -> str:
        """tmux would take a bare name as a prefix. Not every psmux knows the `=`."""
        return f"={session}" if self._is_tmux else session

    def _literal(self, text: str) -> str:
        """Escape a name, title or directory, in which tmux expands `#{…}` and runs `#(…)`."""
        return text.replace("#", "##") if self._is_tmux else text

    def _command(self, argv: Sequence[str]) -> list[str]:
        """tmux runs several words as they are, but hands a single one to a shell."""
        return ["--", shlex.join(argv)] if self._is_tmux and len(argv) == 1 else ["--", *argv]


class Panes:
    """A run's read-only panes, one for each worker."""

    def __init__(self, run_id: str, runner: Runner) -> None:
        self._name = f"tfx-{run_id}"
        self._runner = runner

    @functools.cached_property
    def _tmux(self) -> Multiplexer:
        """Created lazily, so that an invalid TFX_MULTIPLEXER_POLICY disables the panes without failing the run."""
        return Multiplexer(self._name, self._runner)

    def open(self, commands: Mapping[str, Sequence[str]], layout: str) -> None:
        """`commands` maps each pane's title to its command."""
        tmux, pane = self._tmux, ""
        for number, (title, argv) in enumerate(commands.items()):
            if number == 0:
                pane = tmux.open_session(self._name, argv)
                for name, value in _OPTIONS.items():
                    tmux.set_option(name, value)
                tmux.bind("q", "detach-client")
            elif number % _PER_WINDOW == 0:
                pane = tmux.open_window(self._name, argv)
            else:
                pane = tmux.split(pane, argv, LAYOUTS[layout])
            tmux.ignore_input(pane)
            tmux.set_title(pane, title)

    def attach_argv(self) -> list[str] | None:
        """None if there are no panes."""
        try:
            self._tmux.socket_path()
        except TfxError:
            return None
        return self._tmux.attach_argv(self._name)

    def close(self) -> None:
        with contextlib.suppress(TfxError):
            self._tmux.close()


def pasteable(text: str) -> str:
    """Remove control characters, which could end a paste and act as keys."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", re.sub(r"\r\n?", "\n", text))


def run_here(
    argv: Sequence[str], *, stdin: str = "", cwd: str | None = None, env: Mapping[str, str] | None = None
) -> str:
    return programs.output(argv, cwd=cwd, env=env, stdin=stdin, seconds=_TIMEOUT_SECONDS)
