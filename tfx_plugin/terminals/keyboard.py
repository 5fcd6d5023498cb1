"""Typing into a session's pane. The screen is read only to see whether typing is safe, never for answers."""

import contextlib
import os
import re
import sys
import time
from dataclasses import dataclass

import psutil

from tfx_plugin.state.errors import TfxError
from tfx_plugin.terminals.multiplexer import Multiplexer, run_here
from tfx_plugin.terminals.protocol import Unreachable
from tfx_plugin.terminals.shell import Disconnected

_STYLE = re.compile(r"\x1b\[[\d;:]*m")
# A hint in an empty box is dim, except for its first letter, which the cursor inverts.
_HINT = re.compile(rf"(\x1b\[7m.({_STYLE.pattern})*)?\x1b\[(0;)?2m[^\x1b]*")
# Claude Code marks a dialog's chosen line as it does its input box, but with a plain space.
_DIALOG = re.compile(r"(?i)enter (to )?(confirm|continue)|esc (to )?(cancel|back)|❯ ")
_COMMAND = re.compile(r"(?i)\s*([!/&]|(exit|quit|:w?q!?)\s*\Z)")
_PASTE_SECONDS = 10


def as_text(words: str) -> str:
    """Add a first line if the CLI would otherwise take the text for a shell line, a slash command or `exit`."""
    return f"[from triflux]\n{words}" if _COMMAND.match(words) else words


def draft_on(screen: str, sign: str) -> str | None:
    """The text in the input box, between the last two horizontal lines. None if a dialog has replaced the box."""
    lines = screen.splitlines()
    rules = [number for number, line in enumerate(lines) if _STYLE.sub("", line).startswith("──")]
    if len(rules) < 2:
        return None
    box = _STYLE.sub("", _HINT.sub("", "\n".join(lines[rules[-2] + 1 : rules[-1]])))
    return box.removeprefix(sign).strip() if box.startswith(sign) else None


@dataclass(frozen=True)
class Keyboard:
    server: Multiplexer
    pane: str
    sign: str

    def draft(self) -> str | None:
        return draft_on(self._screen(), self.sign)

    def shows_dialog(self) -> bool:
        screen = self._screen()
        return draft_on(screen, self.sign) is None and bool(_DIALOG.search(_STYLE.sub("", screen)))

    def submit(self, text: str) -> bool:
        """Paste the text, and return whether Enter was then pressed. Raises Unreachable if nothing was typed."""
        draft = self.draft()
        if draft is None:
            raise Unreachable("its pane is not at the input box")
        if draft:
            raise Unreachable("its input box holds a draft")
        if not self.server.takes_keys(self.pane):
            raise Unreachable("its pane is in tmux's copy mode, or synchronised with others")
        # After a final `\` or `@name`, Enter would not send it.
        self.server.paste(self.pane, f"{text} ")
        # An Enter that comes with the paste is taken as part of it, and one that meets a dialog answers it.
        deadline = time.monotonic() + _PASTE_SECONDS
        while time.monotonic() < deadline:
            time.sleep(0.2)
            before, draft = draft, self.draft()
            if draft and draft == before:
                self.server.press(self.pane, "Enter")
                return True
        return False

    def _screen(self) -> str:
        try:
            return self.server.styled_screen(self.pane)
        except Disconnected:
            raise
        except TfxError:  # The pane has gone.
            return ""


def keyboard_of(pid: int, sign: str) -> Keyboard | None:
    """The pane in which this process runs, on whichever tmux server."""
    with contextlib.suppress(psutil.Error, OSError, SystemError, KeyError, TfxError):
        process = psutil.Process(pid)
        env = process.environ()
        server, pane = Multiplexer(None, run_here, socket=env["TMUX"].rsplit(",", 2)[0]), env["TMUX_PANE"]
        # An editor's terminal inherits the variables, and a suspended program has left the pane to its shell.
        leader = pid
        if sys.platform != "win32":
            leader = os.getsid(pid)
        is_on_pane = any((each.id, each.pid) == (pane, leader) for each in server.panes())
        if is_on_pane and process.status() != psutil.STATUS_STOPPED:
            return Keyboard(server, pane, sign)
    return None
