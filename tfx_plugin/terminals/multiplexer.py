"""The one place that knows tmux's command line. It builds argument lists, and is handed the way to run them."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass

Runner = Callable[[Sequence[str]], str]
"""Runs an argument list, here or on another host, and returns what it printed. Raises TfxError if that fails."""

_PRINT_PANE = ("-P", "-F", "#{pane_id}")


@dataclass(frozen=True)
class Multiplexer:
    """A server of our own, so nothing reaches the user's sessions. Panes are known by the ids that it gives them."""

    server: str
    run: Runner
    program: str = "tmux"

    def open_session(self, name: str, argv: Sequence[str], *, columns: int = 200, lines: int = 50) -> str:
        size = ("-x", str(columns), "-y", str(lines))
        return self._call("new-session", "-d", "-s", _literal(name), *size, *_PRINT_PANE, *_command(argv))

    def open_window(self, session: str, argv: Sequence[str]) -> str:
        return self._call("new-window", "-d", "-t", f"={session}:", *_PRINT_PANE, *_command(argv))

    def split(self, pane: str, argv: Sequence[str], layout: str) -> str:
        """A new pane after this one. The window is laid out anew, which leaves room for the next."""
        added = self._call("split-window", "-d", "-t", pane, *_PRINT_PANE, *_command(argv))
        self._call("select-layout", "-t", pane, layout)
        return added

    def set_title(self, pane: str, title: str) -> None:
        self._call("select-pane", "-t", pane, "-T", _literal(title))

    def ignore_input(self, pane: str) -> None:
        self._call("select-pane", "-t", pane, "-d")

    def set_option(self, name: str, value: str) -> None:
        """`value` is in tmux's own language, so it must not hold anyone's text."""
        self._call("set-option", "-g", name, value)

    def bind(self, key: str, command: str) -> None:
        self._call("bind-key", "-n", key, command)

    def socket_path(self) -> str:
        return self._call("display-message", "-p", "#{socket_path}")

    def close(self) -> None:
        self._call("kill-server")

    def attach_argv(self, session: str) -> list[str]:
        """For the caller to run on a terminal."""
        return self._argv("attach-session", "-t", f"={session}")

    def _call(self, *words: str) -> str:
        return self.run(self._argv(*words)).removesuffix("\n")

    def _argv(self, *words: str) -> list[str]:
        # tmux ends a command at any word that ends in a semicolon.
        escaped = [f"{word[:-1]}\\;" if word.endswith(";") else word for word in words]
        # Without the user's tmux.conf, whose plugins may restore their sessions here, or save ours over them.
        return [self.program, "-u", "-L", self.server, "-f", "/dev/null", *escaped]


def _literal(text: str) -> str:
    """For names and titles, in which tmux expands `#{…}` and runs `#(…)`."""
    return text.replace("#", "##")


def _command(argv: Sequence[str]) -> list[str]:
    """tmux runs several words as they are, but hands a single one to a shell."""
    return ["--", *argv] if len(argv) > 1 else ["--", shlex.join(argv)]
