"""A run that has not started, as its flow's `prepare` sees it."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tfx_plugin.routing.choice import lane_name
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.runs.records import Request
from tfx_plugin.state.text import counted


@dataclass(frozen=True)
class Forecast:
    """How many jobs a run with a budget expects to start."""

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


@dataclass
class Draft:
    request: Request
    root: Path
    lanes: AvailableLanes
    named_role: str | None
    """What --role gave, if anything."""
    notices: list[str]
    council_lanes: list[str] = field(default_factory=list)
    """The lanes that are asked side by side."""
    first_lane: str | None = None
    """The lane of the first job, where the flow chooses it."""
    has_workers: bool = False
    """Workers go side by side in worktrees, so there is a team to watch."""
    forecast: Forecast | None = None

    def change(self, **fields: Any) -> None:
        self.request = dataclasses.replace(self.request, **fields)

    def usable_lane(self, name: str) -> str:
        """The lane that the user means by `name`. Refuses one that cannot take a job."""
        return self.lanes.pick(self.request.role, lane_name(name, self.lanes.settings)).candidate.lane
