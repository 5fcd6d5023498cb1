"""The empty files and folders that Claude Code's Linux sandbox mounts over, so that no command creates them.

It always leaves a few behind. Killed during a command it leaves them all, and `config.lock` then blocks git.
"""

import contextlib
import os

from tfx_plugin.lanes.protocol import Task
from tfx_plugin.state.files import read_json, write_json

_RECORD = "claude-placeholders.json"
_MARK = ".claude-sandbox-noreplace"
# A folder's content comes before the folder.
_NAMES = {
    ".claude": ".cc-writes agents commands hooks launch.json loop.md output-styles routines "
    "scheduled_tasks.json settings.json settings.local.json skills workflows",
    ".git/objects/info": f"{_MARK} alternates commit-graphs/{_MARK} commit-graphs",
    ".git/lfs": f"{_MARK} tmp/{_MARK} tmp",
    ".git/info": _MARK,
    ".git": "NOTES_MERGE_WORKTREE config.lock config.worktree glab-cli lfs remotes worktrees",
    "": ".bash_profile .bashrc .claude .gitconfig .gitmodules .idea .mcp.json .profile .ripgreprc .vscode "
    ".zprofile .zshrc",
}


def record_absent(task: Task) -> None:
    paths = [str(task.cwd / folder / name) for folder, names in _NAMES.items() for name in names.split()]
    write_json(str(task.scratch / _RECORD), {"absent": [path for path in paths if not os.path.lexists(path)]})


def remove(task: Task) -> None:
    """Remove those that were absent before the job and are empty now."""
    for path in read_json(str(task.scratch / _RECORD)).get("absent", ()):
        with contextlib.suppress(OSError):
            if os.path.isdir(path):
                os.rmdir(path)
            elif os.path.getsize(path) == 0:
                os.remove(path)
