"""Which folder a run works in."""

import os
from pathlib import Path


def find_root(cwd: Path) -> Path:
    """The top of the working tree around `cwd`, or `cwd` itself outside git."""
    cwd = cwd.resolve()
    ceilings = os.environ.get("GIT_CEILING_DIRECTORIES", "").split(os.pathsep)
    # A repository of dotfiles in the home folder is not the project of every folder below it.
    stops = {Path.home().resolve(), *(Path(name).resolve() for name in ceilings if os.path.isabs(name))}
    for folder in (cwd, *cwd.parents):
        if is_repository(folder):
            return folder
        if folder.parent in stops:
            break
    return cwd


def is_repository(folder: Path) -> bool:
    """Whether `folder` is the top of a working tree. In a submodule or linked worktree, .git is a file."""
    dot_git = folder / ".git"
    return os.path.isfile(dot_git) or os.path.lexists(dot_git / "HEAD")
