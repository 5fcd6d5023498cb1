"""Tabs and panes of Windows Terminal. Only this module knows the arguments of `wt`."""

import base64
from pathlib import Path
from typing import Literal

from tfx_plugin.state import programs, system
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.text import one_line
from tfx_plugin.terminals.multiplexer import run_here

Place = Literal["tab", "right", "below"]

MAX_COMMAND_CHARS = 5000
"""After encoding, this fits the 32,767 characters of a command line in any alphabet."""
_MAX_TITLE_CHARS = 100
# wt names a split for the line that divides it.
_VERBS = {"tab": ["new-tab"], "right": ["split-pane", "--vertical"], "below": ["split-pane", "--horizontal"]}


def require_windows() -> None:
    if not system.IS_WINDOWS:
        raise Misuse("`tfx wt` drives Windows Terminal, so it works on Windows only", fix="use tmux here")


def open_shell(place: Place, folder: Path, *, title: str, command: str) -> None:
    """Open a shell in the most recently used window. Without a command, use the user's default profile."""
    if len(command) > MAX_COMMAND_CHARS:
        raise Misuse(f"the command is over {MAX_COMMAND_CHARS:,} characters", fix="put it in a script, and run that")
    if not (wt := programs.find("wt")):
        raise TfxError("Windows Terminal is not installed", fix="winget install Microsoft.WindowsTerminal")
    # wt would expand %NAME% in a folder's name, so it is started in the folder instead.
    words = ["--window", "0", *_VERBS[place], "--startingDirectory", "."]
    if title := one_line(title, _MAX_TITLE_CHARS):
        words += [f"--title={title}", "--suppressApplicationTitle"]
    if command:
        words += _in_powershell(command)
    # wt begins another command at each `;`, even inside quotes.
    run_here([wt, *(word.replace(";", r"\;") for word in words)], cwd=str(folder))


def _in_powershell(command: str) -> list[str]:
    """The command is encoded, because wt rejoins its arguments without escaping quotes and expands %NAME% in them."""
    shell = programs.find("pwsh") or programs.find("powershell")
    if not shell:
        raise TfxError("PowerShell is not on PATH", fix="winget install Microsoft.PowerShell")
    encoded = base64.b64encode(command.encode("utf-16-le", "surrogatepass")).decode()
    return [shell, "-NoExit", "-EncodedCommand", encoded]
