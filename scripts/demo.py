"""A whole run on a small broken repository. Everything in it is real but the model."""

import shlex
import subprocess
import sys
from pathlib import Path

from rig.home import PROJECT, Home, toolbox
from rig.models import Models
from rig.replies import Call, Shell

SAMPLE = Path(__file__).with_name("sample")
CHECK = "python3 -B -m unittest --quiet"
PATCH = """\
*** Begin Patch
*** Update File: stats.py
@@
     middle = len(ordered) // 2
-    return ordered[middle]
+    if len(ordered) % 2:
+        return ordered[middle]
+    return (ordered[middle - 1] + ordered[middle]) / 2
*** End Patch"""
REPLIES = (
    Shell("cat stats.py test_stats.py"),
    Call("apply_patch", PATCH),
    "For an even count, median() returned the upper middle value. It now averages the two middle values.",
)
INTRODUCTION = """\
This demo runs the real tfx and the real Codex CLI, but THE MODEL IS SCRIPTED: a server on this machine
plays back fixed replies. It needs no account, and works in a throwaway home and repository."""


def show(home: Home, heading: str, *argv: str) -> int:
    print(f"\n== {heading}\n$ {shlex.join(argv)}", flush=True)
    return subprocess.run(argv, cwd=home.repo, env=home.env, stdin=subprocess.DEVNULL).returncode


def main() -> int:
    print(INTRODUCTION)
    with toolbox() as tools, Models() as models, Home(tools, models.url, clis=["codex"]) as home:
        home.uninstall("tfx")
        (home.bin / "tfx").symlink_to(PROJECT / "bin/tfx")
        home.commit({file.name: file.read_text() for file in SAMPLE.glob("*.py")})
        models.codex.answers(*REPLIES)

        show(home, "A test fails", *CHECK.split())
        task = ("tfx", "auto", "fix the failing test", "--check", CHECK)
        status = show(home, "Codex fixes it, and tfx runs the check itself", *task)
        return status or show(home, "What changed", "tfx", "diff")


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
