"""Refusing edits and commits on the branches that a repository lists in .triflux/guarded-branches."""

from __future__ import annotations

import os

from tfx_plugin.git.runner import repository_top, try_read_git
from tfx_plugin.hooks import protocol

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LIST = ".triflux/guarded-branches"
_MAX_CHARS = 65_536


def before_edit(event: dict[str, Any]) -> dict[str, Any] | None:
    if not (path := protocol.edited_path(event)):
        return None
    root = _opted_in(path)
    if not root or path.startswith(os.path.join(root, ".git", "")):
        return None
    reply = _guard(root, "edits")
    return reply if reply and not try_read_git(root, "check-ignore", "--", path) else None


def before_commit(event: dict[str, Any]) -> dict[str, Any] | None:
    from tfx_plugin.hooks.commits import commit_in

    commit = commit_in(event)
    root = commit and _opted_in(os.path.realpath(commit.folder))
    return _guard(root, "commits") if root else None


def _opted_in(path: str) -> str | None:
    """The top of the working tree around `path`, if it has a list of guarded branches."""
    root = repository_top(path)
    return root if root and os.path.isfile(os.path.join(root, _LIST)) else None


def _guard(root: str, what: str) -> dict[str, Any] | None:
    with open(os.path.join(root, _LIST), encoding="utf-8-sig", errors="replace") as file:
        text = file.read(_MAX_CHARS + 1)
    if "\0" in text or len(text) > _MAX_CHARS:
        return {"systemMessage": f"triflux: no branch is guarded: save {_LIST} as UTF-8, and keep it under 64 KB."}
    listed = [name for line in text.lower().splitlines() for name in line.partition("#")[0].split()]
    branch = os.fsdecode(try_read_git(root, "branch", "--show-current") or b"").strip()
    return _refusal(what, branch) if branch.lower() in listed else None


def _refusal(what: str, branch: str) -> dict[str, Any]:
    from tfx_plugin.hooks.readiness import tfx_command

    return protocol.deny(
        f"triflux: this repository allows no {what} on {branch} ({_LIST}). Open a transaction first, as a command of "
        f"its own: `{tfx_command()} tx open NAME 'what to change' --check 'TEST COMMAND'`. The user can type /tfx-tx."
    )
