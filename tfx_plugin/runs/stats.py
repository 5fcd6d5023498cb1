"""How each lane and model has done in one repository."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.runs.job import REFUSALS
from tfx_plugin.runs.lookup import undone_by
from tfx_plugin.runs.records import FLEET_ATTEMPT, Cost, Job, RunRecord, total_cost
from tfx_plugin.runs.store import Store

MAX_RUNS = 2000


@dataclass(frozen=True)
class Effort:
    """One model's writing jobs in one run."""

    lane: str
    model: str
    was_judged: bool
    """A check decided how the run ended."""
    is_proven: bool
    is_first_try: bool
    is_undone: bool
    seconds: float
    cost: Cost


@dataclass(frozen=True)
class ModelStats:
    lane: str
    model: str
    runs: int
    proven: int
    proven_first_try: int
    undone: int
    median_seconds: float
    dollars_per_proven: float | None
    """Failed runs included. None if nothing was proven, or a job has no price."""
    unpriced_jobs: int


@dataclass(frozen=True)
class Stats:
    root: str
    models: list[ModelStats]


def stats_of(root: Path | None) -> Stats:
    """Without a root, of all repositories together."""
    groups: dict[tuple[str, str], list[Effort]] = defaultdict(list)
    for effort in efforts(root):
        groups[effort.lane, effort.model].append(effort)
    return Stats(str(root or ""), [_summed(groups[key]) for key in sorted(groups)])


def _summed(group: Sequence[Effort]) -> ModelStats:
    proven, unpriced = sum(effort.is_proven for effort in group), sum(effort.cost.unpriced_jobs for effort in group)
    dollars = sum(effort.cost.known_dollars for effort in group)
    return ModelStats(
        lane=group[0].lane,
        model=group[0].model,
        runs=len(group),
        proven=proven,
        proven_first_try=sum(effort.is_proven and effort.is_first_try for effort in group),
        undone=sum(effort.is_undone for effort in group),
        median_seconds=round(statistics.median(effort.seconds for effort in group), 2),
        dollars_per_proven=round(dollars / proven, 8) if proven and not unpriced else None,
        unpriced_jobs=unpriced,
    )


def efforts(root: Path | None) -> list[Effort]:
    with Store() as store:
        ended = [run for run in store.latest(root, MAX_RUNS) if not run.is_live and run.flow != FLEET_ATTEMPT]
        return [effort for run in ended if run.access != "read" for effort in _efforts_in(store, run)]


def _efforts_in(store: Store, run: RunRecord) -> Iterator[Effort]:
    """The result counts for whoever wrote last: for each worker of a team, and for the winner of a race."""
    writers = [job for job in store.jobs(run.id) if job.access != "read" and job.outcome]
    tries = [job for job in writers if job.outcome not in REFUSALS]
    last = {job.worker: job.id for job in tries if job.worker not in run.losers}.values()
    groups: dict[tuple[str, str], list[Job]] = defaultdict(list)
    for job in tries:
        groups[job.lane, job.model].append(job)
    for (lane, model), own in groups.items():
        is_kept = any(job.id in last for job in own)
        paid = [job for job in writers if (job.lane, job.model) == (lane, model)]
        yield Effort(
            lane=lane,
            model=model,
            was_judged=run.verified is not None and run.status in ("done", "failed", "stuck") and not run.losers,
            is_proven=is_kept and run.status == "done" and bool(run.verified),
            is_first_try=len(own) == len({job.worker for job in own}),
            is_undone=is_kept and undone_by(store, run.id) is not None,
            seconds=sum(job.seconds for job in paid),
            cost=total_cost(paid),
        )
