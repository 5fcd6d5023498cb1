"""Claude Code's own sandbox, in which `tfx` can neither keep its state nor reach a model."""

from __future__ import annotations

import os

from tfx_plugin.state import files, paths
from tfx_plugin.state.errors import Misuse, TfxError

KEYS, RULE = ("sandbox", "excludedCommands"), "tfx *"
PROBLEM = "Claude Code's sandbox is on, and tfx cannot work inside it"
FIX = f"add '{RULE}' to {'.'.join(KEYS)} in Claude Code's settings.json, which `tfx setup` offers to do"
_EQUIVALENT_RULES = (RULE, "tfx:*")


def confines_tfx(project: str) -> bool:
    """The exclusions of all settings files add up."""
    return is_on(project) and not any(map(_excludes_tfx, _settings(project)))


def is_on(project: str) -> bool:
    """The last file that says so decides."""
    said = [files.field(settings, "sandbox", "enabled") for settings in _settings(project)]
    return next((value for value in reversed(said) if isinstance(value, bool)), False)


def user_has_excluded_tfx() -> bool:
    """In their own settings, and not in a file that came with a repository."""
    return _excludes_tfx(_users_settings())


def _excludes_tfx(settings: object) -> bool:
    rules = files.field(settings, *KEYS)
    return isinstance(rules, list) and any(rule in rules for rule in _EQUIVALENT_RULES)


def _settings(project: str) -> list[object]:
    names = ("settings.json", "settings.local.json")
    return [_users_settings(), *(files.read_json(os.path.join(project, ".claude", name)) for name in names)]


def _users_settings() -> object:
    return files.read_json(os.path.join(paths.claude_dir(), "settings.json"))


def explained(error: TfxError) -> TfxError:
    """The error with its real cause, if this process is in that sandbox."""
    if isinstance(error, Misuse) or not (os.environ.get("SANDBOX_RUNTIME") and os.environ.get("CLAUDECODE")):
        return error
    fix = f"{FIX}; then run a bare `tfx`, as a command of its own, with no `cd` or redirection"
    return TfxError(f"{PROBLEM} ({error.message})", fix=fix)
