"""A run's worktrees: made from the user's tree as it is, on record while they exist, removed only once merged."""

from collections.abc import Container
from pathlib import Path

from tfx_plugin.config.settings import Limits
from tfx_plugin.git.landing import Trunk
from tfx_plugin.git.worktrees import Worktree
from tfx_plugin.runs.checks import run_command
from tfx_plugin.runs.records import Branch, Check, RunRecord, Team
from tfx_plugin.runs.run import NotDone, Run
from tfx_plugin.state import paths


def open_worktree(run: Run, name: str, start: str, limits: Limits) -> Worktree:
    """A resumed run finds it as it was left."""
    team = run.request.team or Team()
    folder = Path(paths.private_state_dir("worktrees"), f"{run.id}-{name}")
    branch = Branch(f"tfx/{run.id}/{name}", str(folder))
    worktree = Worktree(run.root, folder, branch.name, team.copy)
    with run.editing() as record:
        if branch not in record.branches:
            run.update(branches=[*record.branches, branch])

    def create() -> bool:
        worktree.create(start)
        if team.setup:
            result = run_command(run, f"setup-{name}", Check(team.setup, str(folder)), limits)
            if not result.passed:
                message = f"the worktree's setup command failed with exit {result.exit_code}"
                raise NotDone("failed", message, fix=f"read {result.log_path}, then `tfx resume {run.id}`")
        return True

    run.step(f"worktree-{name}", bool, create)
    if not folder.is_dir():
        start = worktree.tip() or start
        create()
    worktree.unlock()
    return worktree


def inside(worktree: Worktree, path: str) -> Path:
    """The worktree's counterpart of a folder in the user's tree."""
    folder = worktree.path / Path(path).relative_to(worktree.root)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def worktree_of(run: Run, branch: Branch) -> Worktree:
    return Worktree(run.root, Path(branch.worktree), branch.name, (run.request.team or Team()).copy)


def trunk_of(record: RunRecord) -> Trunk:
    return Trunk(Path(record.root), record.id)


def holds_work(run: Run, branch: Branch) -> bool:
    """Whether removing it would lose anything."""
    worktree = worktree_of(run, branch)
    tip = worktree.tip()
    return bool((tip and not trunk_of(run.record).has(tip)) or worktree.uncommitted())


def clear_merged(run: Run, *, keeping: Container[str] = ()) -> None:
    for branch in run.record.branches:
        if branch.short_name not in keeping and not holds_work(run, branch):
            worktree_of(run, branch).remove()
            run.update(branches=[other for other in run.record.branches if other != branch])
