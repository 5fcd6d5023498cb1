"""What holds for every request, whichever command it comes from."""

from collections.abc import Callable
from pathlib import Path

from tfx_plugin.config import project
from tfx_plugin.config.files import MAX_BYTES
from tfx_plugin.runs import environment
from tfx_plugin.runs.records import Check
from tfx_plugin.state.errors import Misuse, TfxError

MAX_NESTING = 2

Approve = Callable[[str], bool]
"""May ask the user about a command from the project's file that they have not yet approved."""


def refuse_deep_nesting() -> None:
    if len(jobs := environment.lineage()) >= MAX_NESTING:
        message = f"this is already a worker's worker (jobs {', '.join(jobs)}), and triflux nests no deeper"
        raise TfxError(message, fix="do the task yourself")


def require_sendable(task: str, *material: str) -> None:
    if not task.strip():
        raise Misuse("the task is empty", fix="say what you want after the command, in quotes")
    if sum(_size(text, "the task") for text in (task, *material)) > MAX_BYTES:
        raise Misuse(
            "the task, its context and its skill are over 1 MB", fix="put long material in a file, and name it"
        )


def given_check(command: str, cwd: Path) -> Check:
    if not _size(command.strip(), "--check") or "\0" in command:
        raise Misuse("--check is not a command", fix="give the command that proves the work, or drop the flag")
    return Check(command, str(cwd))


def is_allowed(root: Path, command: str, approve: Approve) -> bool:
    """Whether a command from the project's file may run."""
    if not project.is_approved(root, command):
        if not approve(command):
            return False
        project.save_approval(root, command)
    return True


def _size(text: str, what: str) -> int:
    try:
        return len(text.encode())
    except UnicodeEncodeError:
        raise Misuse(f"{what} is not UTF-8 text", fix="pass it as UTF-8") from None
