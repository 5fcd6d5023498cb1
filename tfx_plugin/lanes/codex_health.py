"""Doctor's checks of Codex: its sandbox and its catalog of models. None of them calls a model."""

import json
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass

from tfx_plugin.lanes import Failure, codex, codex_models
from tfx_plugin.state import programs
from tfx_plugin.state.errors import Misuse


@dataclass(frozen=True)
class Model:
    efforts: list[str]
    successor: str | None
    retiring: bool
    """Codex itself asks its users to move to the successor."""


def sandbox_failure(binary: str, env: Mapping[str, str]) -> Failure | None:
    done = _run_codex(binary, env, "sandbox", "--", "true")
    if done.returncode == 0:
        return None
    message = f"Codex cannot run a command in its sandbox: {codex.safe_message(done.stderr.strip())}"
    return codex.sandbox_failure_in(done.stderr) or Failure("crashed", message, "try `codex sandbox -- true`")


def models(binary: str, env: Mapping[str, str]) -> dict[str, Model]:
    """Codex's catalog by model id; empty if it gives none."""
    try:
        entries = sorted(
            json.loads(_run_codex(binary, env, "debug", "models").stdout)["models"], key=lambda e: e["priority"]
        )
        listed = [entry["slug"] for entry in entries if entry["visibility"] == "list"]
        return {
            entry["slug"]: Model(
                efforts=[level["effort"] for level in entry["supported_reasoning_levels"]],
                successor=entry["upgrade"]["model"] if entry["upgrade"] else codex_models.newer(entry["slug"], listed),
                retiring=bool(entry["upgrade"]),
            )
            for entry in entries
        }
    except (ValueError, KeyError, TypeError):
        return {}


def _run_codex(binary: str, env: Mapping[str, str], *args: str) -> subprocess.CompletedProcess[str]:
    try:
        return programs.run([binary, *args], env=env, cwd="/", seconds=30)
    except (Misuse, OSError, programs.CommandFailed) as error:
        return subprocess.CompletedProcess(args, 1, "", str(error))
