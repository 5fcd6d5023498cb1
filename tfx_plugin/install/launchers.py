"""The commands in bin/, linked from places that do not change."""

import os
import shutil
from functools import partial
from pathlib import Path

from tfx_plugin.hooks import stable_copy, staging
from tfx_plugin.install.changes import Plan
from tfx_plugin.install.ledger import Ledger
from tfx_plugin.install.user_files import shown
from tfx_plugin.state import paths, system
from tfx_plugin.state.errors import Misuse


def plan_for(plan: Plan, ledger: Ledger) -> None:
    if system.IS_WINDOWS:  # Links take a privilege there, so the stable copy's own folder goes on PATH.
        return
    for launcher in sorted((staging.plugin_root(staging.running_origin()) / "bin").glob("tfx*")):
        if launcher.suffix == ".cmd":
            continue
        # Scripts written for the Node triflux look for tfx-route.sh there.
        folder = Path(paths.claude_dir(), "scripts") if launcher.suffix == ".sh" else _commands_folder()
        link, target = folder / launcher.name, Path(stable_copy.folder(), "bin", launcher.name)
        if (link.is_symlink() and link.readlink() == target) or _holds(link, b"from tfx_plugin."):
            continue  # The second is the wheel's own command, which pip or pipx looks after.
        if link.is_dir() and not link.is_symlink():
            raise Misuse(f"{link} is a folder", fix="move it away, and run this again")
        displaced = ", and keep a backup of what is there" if os.path.lexists(link) else ""
        plan.add("launchers", f"link {shown(link)}{displaced}", partial(ledger.place, link, target))


def path_trouble() -> tuple[str, str] | None:
    """Why typing `tfx` would not start ours, and the fix."""
    folder = _commands_folder()
    found = shutil.which("tfx")
    if found and Path(found).parent != folder and not _holds(Path(found), b"tfx_plugin"):
        return f"another tfx comes first on PATH: {found}", f"remove it, or put {shown(folder)} before it on PATH"
    if not found and str(folder) not in map(os.path.normpath, os.get_exec_path()):
        export = 'add to your shell\'s profile: export PATH="$HOME/.local/bin:$PATH"'
        return f"{shown(folder)} is not on PATH", "add it to your account's Path" if system.IS_WINDOWS else export
    return None


def _commands_folder() -> Path:
    return Path(stable_copy.folder(), "bin") if system.IS_WINDOWS else Path.home() / ".local/bin"


def _holds(path: Path, words: bytes) -> bool:
    try:
        with path.open("rb") as file:
            return words in file.read(4096)
    except OSError:
        return False
