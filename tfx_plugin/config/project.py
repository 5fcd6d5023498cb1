"""A project's escalation chain, and the user's approvals of the commands in its config.toml."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path

from tfx_plugin.config.files import fold_case, read_text, validate
from tfx_plugin.config.settings import Settings
from tfx_plugin.state import paths
from tfx_plugin.state.errors import Misuse

Approve = Callable[[str], bool]
"""May ask the user about a command from the project's file that they have not yet approved."""


def is_approved(root: Path, command: str) -> bool:
    return _approval_path(root, command).exists()


def save_approval(root: Path, command: str) -> None:
    paths.private_state_dir("approved")
    _approval_path(root, command).write_bytes(os.fsencode(f"{root}\n{command}\n"))


def _approval_path(root: Path, command: str) -> Path:
    return Path(paths.state_dir(), "approved", hashlib.sha256(os.fsencode(f"{root}\0{command}")).hexdigest())


def chain_path(root: Path) -> Path:
    return root / ".triflux" / "config" / "escalation-chain.json"


def read_chain(root: Path) -> list[dict[str, str]] | None:
    """Each step's `cli` and `model`, and perhaps its `profile`; None without the file."""
    path = chain_path(root)
    if (text := read_text(path)) is None:
        return None
    try:
        document = json.loads(text, object_hook=lambda table: fold_case(table, path))
    except (ValueError, RecursionError) as error:
        raise Misuse(f"{path} is not valid JSON: {error}", fix="correct it, or remove the file") from None
    validate(document, "chain", path)
    return list(document["chain"])


def approved_setup(root: Path, settings: Settings, approve: Approve) -> str | None:
    setup = settings.worktree_setup
    if setup and not is_allowed(root, setup, approve):
        raise Misuse(f"the project's worktree setup `{setup}` is not approved", fix="read it, then run `tfx approve`")
    return setup


def is_allowed(root: Path, command: str, approve: Approve) -> bool:
    """Whether a command from the project's file may run."""
    if not is_approved(root, command):
        if not approve(command):
            return False
        save_approval(root, command)
    return True
