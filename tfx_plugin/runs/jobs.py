"""One job: what a worker is given, and its start on a lane."""

import contextlib
import dataclasses
import itertools
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfx_plugin.lanes import SECRETS_FILE, LaneJob, Launch
from tfx_plugin.routing.choice import Candidate
from tfx_plugin.routing.roles import role_table
from tfx_plugin.runs.copies import disposable_copy
from tfx_plugin.runs.follower import Follower
from tfx_plugin.runs.records import Job
from tfx_plugin.runs.roster import Roster
from tfx_plugin.runs.run import Run
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.literals import Access


@dataclass(frozen=True)
class Assignment:
    step: str
    role: str
    candidate: Candidate
    prompt: str
    cwd: Path
    access: Access
    check: str | None = None
    session: str | None = None
    schema: Mapping[str, Any] | None = None
    fresh_prompt: str = ""
    """In place of the prompt, for a worker that does not have the session."""


def new_job(run: Run, roster: Roster, assignment: Assignment) -> Job:
    candidate = assignment.candidate
    return Job(
        id=_claim_id(run),
        step=assignment.step,
        role=assignment.role,
        lane=candidate.lane,
        model=candidate.model,
        effort=candidate.effort,
        started=time.time(),
        session=assignment.session,
        cli=roster.settings.lanes[candidate.lane].cli,
        vendor=roster.vendor(candidate.lane),
        access=assignment.access,
        worker=run.worker,
    )


def run_job(run: Run, roster: Roster, assignment: Assignment) -> Job:
    """A worker that ran and failed is an outcome, not an exception."""
    run.stop_if_cancelled()
    candidate, lane = assignment.candidate, roster.lane(assignment.candidate.lane)
    job = new_job(run, roster, assignment)
    if lane.TRAITS.caution and not roster.settings.lanes[candidate.lane].enabled:
        run.notice(lane.TRAITS.caution)
    on_copy = assignment.access == "read" and lane.TRAITS.reads_on_copy
    with disposable_copy(run, assignment.cwd) if on_copy else contextlib.nullcontext(assignment.cwd) as cwd:
        launch = prepare(roster, dataclasses.replace(assignment, cwd=cwd), job.folder)
        job = dataclasses.replace(job, model=launch.model, effort=launch.effort)
        try:
            job = Follower(run, roster, candidate, job).work(launch, cwd)
        finally:
            (job.folder / SECRETS_FILE).unlink(missing_ok=True)
    run.stop_if_cancelled()
    return job


def _claim_id(run: Run) -> str:
    numbers = itertools.count(len(run.store.jobs(run.id)) + 1)
    while True:
        with contextlib.suppress(FileExistsError):
            (run.record.folder / str(number := next(numbers))).mkdir()
            return f"{run.id}.{number}"


def prepare(roster: Roster, assignment: Assignment, scratch: Path) -> Launch:
    candidate = assignment.candidate
    binary = roster.binary(candidate.lane)
    if binary is None:
        raise TfxError(f"{candidate.lane} is no longer installed", fix=roster.lane(candidate.lane).TRAITS.install)
    task = LaneJob(
        binary=binary,
        prompt=assignment.prompt,
        cwd=assignment.cwd,
        access=assignment.access,
        model=candidate.model,
        effort=candidate.effort,
        env=roster.env(candidate),
        schema=assignment.schema,
        scratch=scratch,
        profile=candidate.profile,
        session=assignment.session,
        check=assignment.check,
        web=role_table().role(assignment.role).web,
    )
    return roster.lane(candidate.lane).launch(task)
