"""The commands that open tabs and panes of Windows Terminal."""

from pathlib import Path

import click

from tfx_plugin.cli.options import here, read_task
from tfx_plugin.cli.output import Command, Group, Output
from tfx_plugin.state import system
from tfx_plugin.state.text import printable
from tfx_plugin.terminals import windows_terminal

_line = click.argument("line", metavar="[LINE]", default="")
_title = click.option("--title", default="", metavar="TEXT", help="The title of the tab.")
_folder = click.option(
    "--dir",
    "folder",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="Where the shell starts.  [default: here]",
)


@click.group(cls=Group, default="tab", hidden=not system.IS_WINDOWS)
def wt() -> None:
    """Open a tab or a pane of Windows Terminal. On Windows only.

    LINE is a PowerShell command to run there, or - to read it from standard input. The shell stays open afterwards.
    """


@wt.command(cls=Command)
@_line
@_title
@_folder
def tab(line: str, title: str, folder: Path | None) -> Output:
    """Open a tab, and run LINE in it."""
    return _open("tab", line, title, folder)


@wt.command(cls=Command)
@_line
@click.option("--below", is_flag=True, help="Put the new pane below, not to the right.")
@_title
@_folder
def split(line: str, below: bool, title: str, folder: Path | None) -> Output:
    """Split the current pane, and run LINE in the new one."""
    return _open("below" if below else "right", line, title, folder)


def _open(place: windows_terminal.Place, line: str, title: str, folder: Path | None) -> Output:
    windows_terminal.require_windows()
    folder, command = folder or here(), read_task([line]).strip()
    windows_terminal.open_shell(place, folder, title=title, command=command)
    text = f"asked Windows Terminal for a {'tab' if place == 'tab' else 'pane'} in {folder}"
    return Output({"place": place, "folder": str(folder), "title": title, "command": command}, printable(text))
