"""Whether a bare `tfx` in Claude's shell starts this triflux, and what it may do there."""

from __future__ import annotations

import os
import re

from tfx_plugin import __version__
from tfx_plugin.state import claude_sandbox, files, paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_HEAD_BYTES = 4096
_MAX_COMMAND_CHARACTERS = 1_000_000
_LITERAL_WORDS = r"""tfx (?:[ \w@%+=:,./-]|'[^']*'|\\'|"[^"$`\\!]*")*"""
_QUOTED_HEREDOC = r"<<'([A-Z_]+)'\n(.*)"


def warnings(project: str) -> list[str]:
    found = []
    if other := other_tfx():
        found.append(
            f"triflux: another tfx, {other}, is on PATH, and the skills would start it instead of the plugin's "
            f"({__version__}). Remove it or update it."
        )
    if claude_sandbox.confines_tfx(project):
        found.append(f"triflux: {claude_sandbox.PROBLEM}. To fix that, {claude_sandbox.FIX}.")
    return found


def note_plan_mode(event: dict[str, Any]) -> None:
    """Only `tfx` can tell whether a command would write, and only a hook is told the mode."""
    if mark := paths.plan_mode_mark(event.get("session_id")):
        if event.get("permission_mode") == "plan":
            files.try_write_json(mark, {})
        elif not event.get("agent_id"):
            files.discard(mark)


def apply_sandbox_exclusion(event: dict[str, Any]) -> dict[str, Any] | None:
    """Claude Code passes over `excludedCommands` if there is a heredoc, or shell syntax even within single quotes.

    A task often has both. This grants no permission, and does nothing where unsandboxed commands are forbidden.
    """
    call, project = event.get("tool_input"), os.environ.get("CLAUDE_PROJECT_DIR") or str(event.get("cwd"))
    command = files.field(call, "command")
    if not (isinstance(call, dict) and isinstance(command, str) and command.startswith("tfx ")):
        return None
    if not (claude_sandbox.is_on(project) and claude_sandbox.user_has_excluded_tfx()) or other_tfx():
        return None
    if not (re.search(r"[\n$`;|&<>#]", command) and is_only_tfx(command)):
        return None
    unconfined = {**call, "dangerouslyDisableSandbox": True}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": unconfined}}


def is_only_tfx(command: str) -> bool:
    """Whether a shell would start `tfx` with literal text, and do nothing else."""
    if len(command) > _MAX_COMMAND_CHARACTERS or re.search(r"[\x00-\x08\x0b-\x1f\x7f]", command):
        return False
    found = re.fullmatch(f"{_LITERAL_WORDS}(?:{_QUOTED_HEREDOC})?", command.rstrip("\n"), re.DOTALL)
    if not found or found[1] is None:
        return bool(found)
    *text, last = found[2].split("\n")
    return last == found[1] and last not in text


def other_tfx() -> str | None:
    """Claude Code puts the plugin's `bin` last on PATH, so any other `tfx` wins. This version of ours is no rival."""
    found = paths.find_program("tfx", os.get_exec_path())
    if not found or os.path.realpath(found) == os.path.realpath(_own_launcher()):
        return None
    return None if found == paths.find_program("tfx") and _is_this_version(found) else found


def tfx_command() -> str:
    """What Claude should type. Permission rules and the sandbox's exclusion match only the bare name."""
    import shlex

    return shlex.quote(_own_launcher()) if other_tfx() else "tfx"


def _own_launcher() -> str:
    return os.path.join(os.environ.get("CLAUDE_PLUGIN_ROOT", ""), "bin", "tfx")


def _is_this_version(program: str) -> bool:
    prefix = os.path.dirname(os.path.dirname(os.path.realpath(program)))
    try:
        with open(os.path.join(prefix, "tfx_plugin", "__init__.py"), "rb") as file:
            return f'"{__version__}"'.encode() in file.read(_HEAD_BYTES)
    except OSError:  # Not a clone or the stable copy, but perhaps an installed wheel.
        libraries = ["Lib", *(os.path.join("lib", name) for name in files.names_in(os.path.join(prefix, "lib")))]
        record = os.path.join("site-packages", f"triflux-{__version__}.dist-info")
        return any(os.path.isdir(os.path.join(prefix, library, record)) for library in libraries)
