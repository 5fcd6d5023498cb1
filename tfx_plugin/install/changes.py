"""What setup and uninstall mean to do, as values that can be shown before they are carried out."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tfx_plugin.install import ledger
from tfx_plugin.state import locks, paths


@dataclass(frozen=True)
class Change:
    subject: str
    summary: str
    make: Callable[[], object]


@dataclass
class Plan:
    changes: list[Change] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def add(self, subject: str, summary: str, make: Callable[[], object]) -> None:
        self.changes.append(Change(subject, summary, make))


def carry_out(planner: Callable[[], Plan]) -> Plan:
    """Plans anew under the lock, since another tfx may have done the work meanwhile."""
    made_for_the_lock = ledger.absent(Path(paths.state_dir()))
    with locks.hold(os.path.join(paths.private_state_dir(), "setup.lock")):
        if made_for_the_lock:
            ledger.load().note_created(made_for_the_lock)
        plan = planner()
        for change in plan.changes:
            change.make()
    return plan
