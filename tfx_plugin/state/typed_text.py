"""What the user last typed after a triflux slash command, kept as it was typed.

Claude Code rewrites a skill's arguments (`!` gets a backslash, `${CLAUDE_…}` is expanded), and a model retypes
them. A hook sees them untouched, and leaves them here for `tfx --typed`.
"""

from __future__ import annotations

import os

from tfx_plugin.state import files, paths


def keep(session: str, skill: str, text: str) -> None:
    if path := _path(session):
        paths.private_state_dir()
        files.write_json(path, {"skill": skill, "text": text})


def recall(session: str) -> str | None:
    return files.read_json(_path(session)).get("text")


def forget_unless_typed_in(session: str, prompt: str) -> None:
    skill = files.read_json(_path(session)).get("skill")
    if skill and not prompt.lstrip().startswith((f"/{skill}", f"/triflux:{skill}")):
        files.discard(_path(session))


def _path(session: str) -> str:
    """Empty, which reads as no file, for an id that cannot name one."""
    return paths.of_session(session, os.path.join(paths.state_dir(), "typed")) or ""
