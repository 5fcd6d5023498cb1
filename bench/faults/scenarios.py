"""For each flow: a user's project with unsaved work in it, what they ask for, and what `done` has to mean."""

import shlex
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from bench.faults.model import DEAD_CODE, PART, TASKS
from bench.harness import succeed
from rig.home import PINNED_CLIS, PROJECT
from rig.tfx import CALCULATOR, CHECK, FIXED, TFX

# The check is an injection point too, so it needs to reach our server from its sandbox.
# The second lane is the same Codex, which as a local model counts as another vendor.
_CHECK = f"pause check; {CHECK}"
_CONFIG = 'check_access = "network"\n[lanes.second]\ncli = "codex"\nlocal = true\ntrusted = true\n'
_CHECKED, _BOTH = f"--check '{_CHECK}'", "--lanes codex,second"
# `tfx tx open` would cost more than the run.
_OPEN = """
import pathlib, sys
from tfx_plugin.flows.tx.record import Transaction
Transaction("fix-add", "fix add", "fix", "main", None, sys.argv[2]).save(pathlib.Path(sys.argv[1]))
"""
_SLOPPY = DEAD_CODE + FIXED
_FIXED = {"calc.py": FIXED}
_TEAM_FILES = {**_FIXED, "part.txt": PART}


def _unsaved_work(home: Any) -> None:
    home.write(home.repo / "staged.txt", "staged\n")
    home.git("add", "staged.txt")
    for name in ("notes.txt", "untracked.txt", "ignored.txt"):
        home.write(home.repo / name, f"only in {name}\n")


def _unsaved_slop(home: Any) -> None:
    _unsaved_work(home)
    home.write(home.repo / "calc.py", _SLOPPY)


def _kept_branches(home: Any) -> None:
    _unsaved_work(home)
    home.run(TFX, "auto", "build it", "--parallel", 2, "--check", "false", "--retry", 0)


def _planned_transaction(home: Any) -> None:
    home.write(home.bin / "npx", f'#!/bin/sh\nshift 4\nexec {PINNED_CLIS}/openspec "$@"\n').chmod(0o755)
    home.git("switch", "--quiet", "--create", "tx-fix-add")
    succeed(home, sys.executable, "-c", _OPEN, home.repo, _CHECK, cwd=PROJECT)
    home.commit({TASKS: "- [ ] 1.1 Fix add\n", "ignored.txt": "only here\n"})


@dataclass(frozen=True)
class Scenario:
    command: str
    writes: Mapping[str, str] = field(default_factory=dict)
    """The files that a done run has written. It changes no other."""
    answer_has: str = ""
    """What a done run's answer has."""
    prepare: Callable[[Any], None] = _unsaved_work
    commits: bool = False

    def set_up(self, home: Any) -> None:
        home.write(".config/triflux/config.toml", _CONFIG)
        home.commit({**CALCULATOR, "notes.txt": "", ".gitignore": "ignored.txt\n"})
        self.prepare(home)

    @property
    def argv(self) -> list[str]:
        return shlex.split(self.command)


SCENARIOS = {
    "quick": Scenario(f"auto 'fix it' {_CHECKED}", _FIXED),
    "ralph": Scenario(f"auto 'fix it in two tries' --retry ralph {_CHECKED}", _FIXED),
    "deep": Scenario(f"auto 'fix it' --mode deep {_CHECKED}", _FIXED),
    "qa": Scenario(f"qa {_CHECKED}", _FIXED),
    "deslop": Scenario(f"deslop {_BOTH} {_CHECKED}", _FIXED, "dead code", _unsaved_slop),
    "team": Scenario(f"auto 'build it' --parallel 2 {_CHECKED}", _TEAM_FILES),
    "race": Scenario(f"auto 'fix it' --race --agents codex,second {_CHECKED}", _FIXED),
    "merge": Scenario(f"merge {_CHECKED}", _TEAM_FILES, prepare=_kept_branches),
    "review": Scenario(f"review --deep {_BOTH}", answer_has="dead code", prepare=_unsaved_slop),
    "consensus": Scenario(f"analyze 'what is idle?' --deep {_BOTH}", answer_has="dead code", prepare=_unsaved_slop),
    "debate": Scenario(f"debate 'which cache?' --options 'Redis|Files' --criteria Cost {_BOTH}", answer_has="Redis"),
    "panel": Scenario("panel 'what next?' --experts 'codex:DBA;second:SRE'", answer_has="Add an index."),
    "plan": Scenario(f"plan 'fix add' --deep {_BOTH}", answer_has="Fix add"),
    "research": Scenario(f"research 'who blocks?' --deep {_BOTH}", answer_has="Readers do not block"),
    "refine": Scenario(f"refine code calc.py {_BOTH} {_CHECKED}", answer_has="applied", prepare=_unsaved_slop),
    "tx.apply": Scenario("tx apply", {**_FIXED, TASKS: "- [x] 1.1 Fix add\n"}, "", _planned_transaction, commits=True),
}
