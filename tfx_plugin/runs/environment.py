"""The environment of a worker or a check: the user's own, less what belongs to the caller."""

import os
from collections.abc import Mapping

from tfx_plugin.git.command import REPOSITORY_VARIABLES

LINEAGE = "TFX_JOBS"
"""The jobs that a process runs under, outermost first. It bounds nesting, and marks a job's strays."""

HUB_TOKEN = "TFX_HUB_TOKEN"

_CALLERS_OWN = {
    *REPOSITORY_VARIABLES, HUB_TOKEN, "TFX_NO_FORK",
    "CLAUDECODE", "CLAUDE_PID", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SESSION_ID", "CLAUDE_ENV_FILE",
    "CLAUDE_CODE_MESSAGING_SOCKET", "CLAUDE_CODE_MESSAGING_TOKEN",
    "CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA", "CLAUDE_PROJECT_DIR",
}  # fmt: skip


def inherited() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _CALLERS_OWN}


def lineage(env: Mapping[str, str] = os.environ) -> list[str]:
    return env.get(LINEAGE, "").split()


def marked(env: Mapping[str, str], owner: str) -> dict[str, str]:
    return {**env, LINEAGE: " ".join([*lineage(), owner])}
