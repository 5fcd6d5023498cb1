"""What git ignored when a run began stays on this machine, even after a worker has rewritten .gitignore."""

from tfx_plugin.git import commits
from tfx_plugin.git.command import git, split_paths
from tfx_plugin.runs.run import Run
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import some_of


class PrivateFiles:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._names = frozenset(run.step("ignored", list[str], self._ignored_now))
        self._folders = tuple(name for name in self._names if name.endswith("/"))

    def require_hidden(self) -> None:
        untracked = commits.untracked(self._run.root)
        if bared := [name for name in untracked if name in self._names or name.startswith(self._folders)]:
            fix = f"ignore it again, or `git add` it to let it go; then `tfx resume {self._run.id}`"
            raise TfxError(f"git no longer ignores {some_of(bared)}, so nothing more goes to the fleet", fix=fix)

    def _ignored_now(self) -> list[str]:
        status = git(self._run.root, "status", "--porcelain", "-z", "--no-renames", "-unormal", "--ignored=matching")
        return [entry[3:] for entry in split_paths(status) if entry.startswith("!! ")]
