"""What Codex can tell of itself without calling a model."""

import json
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass

from tfx_plugin.lanes import Failure, codex_failures
from tfx_plugin.state import programs
from tfx_plugin.state.errors import Misuse


@dataclass(frozen=True)
class Model:
    efforts: list[str]
    successor: str | None
    retiring: bool
    """Codex itself asks its users to move to the successor."""


def sandbox_failure(binary: str, env: Mapping[str, str]) -> Failure | None:
    done = _ask(binary, env, "sandbox", "--", "true")
    if done.returncode == 0:
        return None
    message = f"Codex cannot run a command in its sandbox: {codex_failures.printable(done.stderr.strip())}"
    return codex_failures.sandbox_failure(done.stderr) or Failure("crashed", message, "try `codex sandbox -- true`")


def models(binary: str, env: Mapping[str, str]) -> dict[str, Model]:
    """Codex's catalog by model id; empty if it gives none."""
    try:
        entries = sorted(json.loads(_ask(binary, env, "debug", "models").stdout)["models"], key=lambda e: e["priority"])
        listed = [entry["slug"] for entry in entries if entry["visibility"] == "list"]
        return {
            entry["slug"]: Model(
                efforts=[level["effort"] for level in entry["supported_reasoning_levels"]],
                successor=entry["upgrade"]["model"] if entry["upgrade"] else _newer(entry["slug"], listed),
                retiring=bool(entry["upgrade"]),
            )
            for entry in entries
        }
    except (ValueError, KeyError, TypeError):
        return {}


def _newer(slug: str, listed: list[str]) -> str | None:
    """The first of its family, such as gpt-6.2-sol for gpt-6.1-sol, if that is another."""
    first = next((other for other in listed if _family(other) == _family(slug)), slug)
    return None if first == slug else first


def _family(slug: str) -> str:
    return re.sub(r"[\d.]+", "", slug)


def _ask(binary: str, env: Mapping[str, str], *args: str) -> subprocess.CompletedProcess[str]:
    try:
        argv = programs.direct([binary, *args])
        return subprocess.run(argv, env=env, cwd="/", input="", capture_output=True, errors="replace", timeout=30)
    except (Misuse, OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(args, 1, "", str(error))
