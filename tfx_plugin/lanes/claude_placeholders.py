"""The empty files and folders that Claude Code's Linux sandbox mounts over, so that no command creates them.

It always leaves a few behind. Killed during a command it leaves them all, and `config.lock` then blocks git.
"""

from pathlib import Path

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


def under(cwd: Path) -> list[Path]:
    return [cwd / folder / name for folder, names in _NAMES.items() for name in names.split()]
