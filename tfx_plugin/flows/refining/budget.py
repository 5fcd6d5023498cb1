"""A hard cap on a run's jobs, and what the run expects to spend of it."""

import threading
from dataclasses import dataclass

from tfx_plugin.runs.jobs import Assignment, run_job
from tfx_plugin.runs.records import Job
from tfx_plugin.runs.roster import Roster
from tfx_plugin.runs.run import Run
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import counted


@dataclass(frozen=True)
class Forecast:
    fewest_jobs: int
    most_jobs: int
    budget: int
    regions: int
    regions_in_budget: int

    def __str__(self) -> str:
        return (
            f"{self.fewest_jobs} to {self.most_jobs} jobs, and never over the budget of {self.budget}, "
            f"to read {self.regions_in_budget} of {counted(self.regions, 'region')}"
        )


class OverBudget(TfxError):
    """A job was not started."""


class Budget:
    """Every job counts: repairs, refusals, and those from before a resume."""

    def __init__(self, run: Run, limit: int) -> None:
        self.limit, self.spent = limit, len(run.store.jobs(run.id))
        self.held_back = 0
        """Jobs that are kept for later in the run."""
        self._lock = threading.Lock()

    @property
    def is_spent(self) -> bool:
        return self.spent >= self.limit - self.held_back

    def run_job(self, run: Run, roster: Roster, assignment: Assignment) -> Job:
        with self._lock:
            if self.is_spent:
                raise OverBudget("the budget ran out", fix="start anew with a larger --budget")
            self.spent += 1
        return run_job(run, roster, assignment)
