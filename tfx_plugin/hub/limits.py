"""What the hub starts for an MCP client or the dashboard: work in a project's folder, with the usual access."""

import os
from pathlib import Path

from tfx_plugin.config import settings
from tfx_plugin.git.command import find_root, is_repository
from tfx_plugin.runs.branch_runs import conversation, latest_of
from tfx_plugin.runs.records import BRANCH_FLOW, Request, RunRecord
from tfx_plugin.runs.store import Store
from tfx_plugin.state.errors import Misuse


def project_folder(folder: Path, *, fix: str) -> Path:
    """A worker may write anywhere in its folder, so that has to be in a project's repository."""
    if not os.path.isdir(folder):
        raise Misuse(f"there is no folder {folder}", fix=fix)
    root = find_root(folder)
    if not is_repository(root) or Path.home().resolve().is_relative_to(root):
        raise Misuse(f"{folder} is not in a project's git repository", fix=fix)
    # A sandbox shields .git, with its hooks, only from a worker that starts above it.
    if any(name.startswith(".") for name in folder.resolve().relative_to(root).parts):
        raise Misuse(f"{folder} is in a hidden folder of {root}", fix=fix)
    return folder.resolve()


def require_usual_access(record: RunRecord, command: str) -> None:
    """A reply, resume or merge inherits what the user gave a run with flags, so the hub leaves those runs to them."""
    fix = f"the user can run `tfx {command} {record.id}` in a terminal"
    with Store() as store:
        # Those commands also go on from the run whose branches a merge took.
        sources = [record, *(store.with_prefix(record.merges) if record.merges else [])]
        related = [each for source in sources for each in _runs_of_branch(store, source)]
        requests = [store.request(each.id) for each in related]
    for request in requests:
        project_folder(Path(request.cwd), fix=fix)
        if extra := _extra_access(request, Path(record.root)):
            raise Misuse(f"run {record.id} had {extra}, which the hub never grants", fix=fix)


def _runs_of_branch(store: Store, record: RunRecord) -> list[RunRecord]:
    """A reply to any run of a branch may take up the job of any other."""
    return [record, *conversation(store, latest_of(store, record))] if record.flow == BRANCH_FLOW else [record]


def _extra_access(request: Request, root: Path) -> str | None:
    if request.access not in ("read", "write"):
        return f"{request.access} access"
    if request.added_dirs:
        return "access to other folders"
    if (access := request.sandbox.access) == "write":
        return None
    usual = settings.approved_sandbox(root, settings.load(root), lambda _: False, []).access
    return None if usual in (access, "full") else f"a check with {access} access"
