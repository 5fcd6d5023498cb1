"""The released triflux, taken from git's history, and a comparison of what it printed with what this one prints."""

import json
import os
import signal
import subprocess

from rig.home import PINNED_CLIS, PROJECT, until
from rig.session import event, hook_env
from rig.tfx import Tfx

COMMIT = "0345c7b6e445dd5e488c02859e18e63e28026f81"
# A later release may reword these, but not lose them.
PROSE = {"notices", "message", "fix", "next", "why", "activity"}

CHANGE = "openspec/changes/fix-add"
SPEC = (
    "## ADDED Requirements\n\n### Requirement: Add\nThe calculator SHALL add.\n\n"
    "#### Scenario: Two numbers\n- **WHEN** given 2 and 3\n- **THEN** it gives 5\n"
)


def extract(folder, tools):
    env = {"PATH": str(tools), "HOME": str(folder), "GIT_CONFIG_NOSYSTEM": "1"}
    git = ["git", "-c", f"safe.directory={PROJECT}", "archive", COMMIT]
    archive = subprocess.run(git, cwd=PROJECT, env=env, capture_output=True, check=False)
    assert archive.returncode == 0, f"cannot read {COMMIT}; in a shallow clone, run `git fetch --unshallow`"
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, env=env, check=True)


class Released(Tfx):
    """The released `tfx --json`."""

    def __init__(self, home, root):
        super().__init__(home)
        self.root = root

    def text(self, *args, **options):
        return self.home.run(self.root / "bin/tfx", *args, **options)

    def kill(self, started, *, finished):
        """Kill a run's supervisor once so many jobs have finished, and return the last receipt before that."""

        def receipt():
            run = self("result", started["id"])
            assert run["status"] == "running", run
            return run.jobs("outcome").count("ok") == finished and run

        run = until(receipt)
        os.kill(started["pid"], signal.SIGKILL)
        return run

    def open_transaction(self, check, *, tasks=None, files=None):
        """With `tasks`, the plan is committed too, as a user may write it by hand."""
        # Starting npm would double the cost of each call of OpenSpec.
        npx = f'#!/bin/sh\nshift 4\nexec {PINNED_CLIS}/openspec "$@"\n'
        self.home.write(self.home.bin / "npx", npx).chmod(0o755)
        opened = self("tx", "open", "fix-add", "mend the sum", "--type", "fix", "--check", check)
        assert opened.exit_code == 0, opened
        if tasks:
            self.home.commit({f"{CHANGE}/tasks.md": tasks, f"{CHANGE}/specs/calc/spec.md": SPEC, **(files or {})})


def hook(home, root, name, **fields):
    """What the hooks of the triflux in `root` answer to an event; empty if nothing."""
    env = hook_env() | {"CLAUDE_PLUGIN_ROOT": str(root)}
    stdin = event(name, cwd=str(home.repo), **fields)
    done = home.run("python3", "-I", "-S", root / "hooks/run.py", stdin=stdin, env=env)
    log = home.state / "hook-errors.log"
    assert (done.returncode, done.stderr) == (0, "")
    assert not log.exists(), log.read_text()
    return json.loads(done.stdout or "{}")


def losses(then, now, *, ignoring=(), path=""):
    """Each value of `then` that `now` lacks or has otherwise. `now` may have more keys, and other prose."""
    if isinstance(then, dict) and isinstance(now, dict):
        found = []
        for key in sorted(then.keys() - set(ignoring)):
            if key not in now or (key in PROSE and then[key] and not now[key]):
                found.append(f"{path}.{key} is gone")
            elif key not in PROSE:
                found += losses(then[key], now[key], ignoring=ignoring, path=f"{path}.{key}")
        return found
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        pairs = enumerate(zip(then, now, strict=True))
        return [loss for n, pair in pairs for loss in losses(*pair, ignoring=ignoring, path=f"{path}[{n}]")]
    return [] if then == now else [f"{path} was {then!r}, and is {now!r}"]
