"""Whether Claude Code's sandbox could start, which it tells only once a model is at work."""

import shutil
import subprocess
import sys
from collections.abc import Mapping

from tfx_plugin.lanes import Failure
from tfx_plugin.lanes.claude_failures import no_sandbox


def sandbox_failure(binary: str, env: Mapping[str, str]) -> Failure | None:
    needed = ("bwrap", "socat") if sys.platform == "linux" else ("sandbox-exec",)
    if missing := [name for name in needed if not shutil.which(name, path=env.get("PATH"))]:
        return no_sandbox(f"{' and '.join(missing)} not found")
    if "bwrap" not in needed:
        return None
    trial = ["bwrap", "--ro-bind", "/", "/", "--unshare-net", "--unshare-pid", "true"]
    done = subprocess.run(trial, env=env, input="", capture_output=True, errors="replace")
    return no_sandbox(done.stderr.strip()) if done.returncode else None
