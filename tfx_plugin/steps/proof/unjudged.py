"""The edits to tests that a run left behind when it failed or was stopped, so that nobody was asked about them."""

from pathlib import Path

from tfx_plugin.git import commits
from tfx_plugin.git.command import git, is_repository, split_paths
from tfx_plugin.runs.records import RunRecord
from tfx_plugin.runs.store import Store
from tfx_plugin.snapshots import Snapshots
from tfx_plugin.snapshots.tree import SnapshotDamaged
from tfx_plugin.steps.proof.work import is_runner_setting, is_test_file


def unjudged_edits(store: Store, record: RunRecord) -> list[str]:
    """What the user has committed since is theirs."""
    request, root = store.request(record.id), Path(record.root)
    # A review makes worktrees only to reproduce findings, and fixes them in the user's tree.
    was_apart = request.worktrees and record.flow != "review"
    if record.status == "partial" or was_apart or not (request.check and record.before and record.after):
        return []
    if all(job.access == "read" for job in store.jobs(record.id)):
        return []
    try:
        changed = Snapshots(root).changed(record.before, record.after)
    except SnapshotDamaged:
        return []
    words = {word.strip("\"';").removeprefix("./") for word in request.check.command.split()}
    names = [name for name in changed if is_test_file(name) or is_runner_setting(name) or name in words]
    if not (names and is_repository(root)):
        return names
    status = split_paths(git(root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal"))
    committed = set(commits.outside(names, [row[3:] for row in status]))
    return [name for name in names if name not in committed]
