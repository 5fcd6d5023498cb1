"""Before a commit, a word about the files that a model wrote and no other vendor has reviewed."""

from __future__ import annotations

import os

from tfx_plugin.hooks import git, tool_call
from tfx_plugin.hooks.commit_line import Commit
from tfx_plugin.state import authorship
from tfx_plugin.state.text import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SHOWN = 5


def before_commit(event: dict[str, Any]) -> dict[str, Any] | None:
    commit = tool_call.commit(event)
    if not (commit and (names := _to_mention(commit))):
        return None
    shown = ", ".join(one_line(name, 100) for name in names[:_SHOWN])
    more = f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
    text = (
        f"triflux: this commit has model-written changes that no other vendor has reviewed: {shown}{more}. "
        "Once it is made, `tfx review --commit HEAD` reviews it."
    )
    # With no `permissionDecision`, the user's rules still apply.
    return {"systemMessage": text, "hookSpecificOutput": {"hookEventName": "PreToolUse", "additionalContext": text}}


def _to_mention(commit: Commit) -> list[str]:
    if not (os.path.isdir(commit.folder) and (root := git.top(os.path.realpath(commit.folder)))):
        return []
    staged = _names(root, "diff", "--cached", "--name-only", "--no-renames", "--", *commit.only)
    added = _listed(commit.folder, "--modified", commit.tracked) | _listed(commit.folder, "--others", commit.untracked)
    if not (known := [name for name in sorted(staged | added) if authorship.is_known(os.path.join(root, name))]):
        return []
    blobs = git.blobs(root, [f"HEAD:{name}" for name in known] + [f":0:{name}" for name in known if name not in added])
    found = {}
    for name in known:
        path = os.path.join(root, name)
        after = authorship.content(path) if name in added else blobs.get(f":0:{name}")
        if authorship.is_unreviewed(path, blobs.get(f"HEAD:{name}"), after):
            found[name] = after
    # Last, so that a hook that runs out of time has used up no mention.
    return [name for name, text in found.items() if authorship.first_mention(os.path.join(root, name), text)]


def _listed(folder: str, kind: str, specs: list[str]) -> set[str]:
    return _names(folder, "ls-files", "--full-name", "--exclude-standard", kind, "--", *specs) if specs else set()


def _names(folder: str, verb: str, *args: str) -> set[str]:
    return {os.fsdecode(name) for name in (git.try_read(folder, verb, "-z", *args) or b"").split(b"\0") if name}
