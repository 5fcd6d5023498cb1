"""One job: a worker started on a lane, followed to its end, and judged."""

import contextlib
import dataclasses
import itertools
import os
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfx_plugin.lanes import lane_for
from tfx_plugin.lanes.protocol import SECRETS_FILE, Failure, Launch, Task, Tokens, Transcript
from tfx_plugin.routing.candidates import Candidate
from tfx_plugin.routing.table import table
from tfx_plugin.runs import excerpts, litter
from tfx_plugin.runs.children import Child, Ending, run_child
from tfx_plugin.runs.copies import disposable_copy
from tfx_plugin.runs.events import EventFeed
from tfx_plugin.runs.records import Job, Problem
from tfx_plugin.runs.roster import Roster
from tfx_plugin.runs.run import Run
from tfx_plugin.state import usage
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.terminal import one_line
from tfx_plugin.state.words import Access

_EVENTS = "events.jsonl"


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
            job = _Follower(run, roster, candidate, job).work(launch, cwd)
        finally:
            (job.folder / SECRETS_FILE).unlink(missing_ok=True)
    run.stop_if_cancelled()
    return job


def close_open(run: Run) -> None:
    """End the records of jobs that nobody follows any more. One whose worker had finished keeps its result."""
    if run.request.fleet:
        return  # They go on elsewhere.
    for job in run.store.jobs(run.id):
        if job.outcome is not None:
            continue
        litter.clear(job.folder)
        (job.folder / SECRETS_FILE).unlink(missing_ok=True)
        job.folder.mkdir(exist_ok=True)
        lane = lane_for(job.cli)
        with (job.folder / _EVENTS).open("a+b") as output:
            output.seek(0)
            transcript = EventFeed(output, lane, lambda _: None).read_rest()
        job.answer_path.write_text(transcript.answer, encoding="utf-8", errors="replace")
        failure = lane.diagnose(transcript, 0, "", os.environ) or _judge(transcript, Ending(0, 0, None), "")
        closed = dataclasses.replace(
            job,
            outcome="crashed" if failure else "ok",
            seconds=round(max(0, (job.folder / _EVENTS).stat().st_mtime - job.started), 2),
            session=transcript.session or job.session,
            tokens=_own_share(run, job, transcript.tokens),
        )
        run.store.save_job(closed)


def _claim_id(run: Run) -> str:
    numbers = itertools.count(len(run.store.jobs(run.id)) + 1)
    while True:
        with contextlib.suppress(FileExistsError):
            (run.record.folder / str(number := next(numbers))).mkdir()
            return f"{run.id}.{number}"


def _own_share(run: Run, job: Job, tokens: Tokens) -> Tokens:
    if not (lane_for(job.cli).TRAITS.counts_whole_session and job.session):
        return tokens
    earlier = [other.tokens for other in run.store.jobs_in_session(job.session)]
    return Tokens(
        input=max(0, tokens.input - sum(spent.input for spent in earlier)),
        output=max(0, tokens.output - sum(spent.output for spent in earlier)),
    )


def _judge(transcript: Transcript, ending: Ending, stderr: str) -> Failure | None:
    """What holds on every lane, where the lane itself finds no fault."""
    look = "look at `tfx logs`, then try again or pass another --cli"
    if ending.exit_code != 0:
        return Failure("crashed", f"exited {ending.exit_code}: {stderr[-400:] or 'it gave no reason'}", look)
    if not transcript.answer.strip():
        return Failure("empty", "exited 0 without an answer", look)
    if not transcript.finished:
        return Failure("malformed", "exited 0 without its closing event, so the answer may be cut short", look)
    return None


def prepare(roster: Roster, assignment: Assignment, scratch: Path) -> Launch:
    candidate = assignment.candidate
    binary = roster.binary(candidate.lane)
    if binary is None:
        raise TfxError(f"{candidate.lane} is no longer installed", fix=roster.lane(candidate.lane).TRAITS.install)
    task = Task(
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
        web=table().role(assignment.role).web,
    )
    return roster.lane(candidate.lane).launch(task)


class _Follower:
    """Keeps a job's record true while its process runs."""

    def __init__(self, run: Run, roster: Roster, candidate: Candidate, job: Job) -> None:
        self._run, self._roster, self._candidate, self._job = run, roster, candidate, job
        self._lane = roster.lane(job.lane)
        self._activity = ""

    def work(self, launch: Launch, cwd: Path) -> Job:
        job, run = self._job, self._run
        folder = job.folder
        child = Child(
            job.id, launch.argv, cwd, {**launch.env, **run.env}, folder / _EVENTS, folder / "stderr", folder / "stdin"
        )
        child.stdin.write_bytes(launch.stdin)
        child.stdout.touch()
        litter.expect(folder, launch.litter)
        self._save()
        run.publish()
        run.log(f"{job.lane} starts job {job.id} as {job.role} on {job.model}")
        with child.stdout.open("rb") as output, ThreadPoolExecutor(1) as beside:
            feed = EventFeed(output, self._lane, self._on_event)
            billing = beside.submit(self._roster.billing, self._candidate)

            def keep_going() -> bool:
                feed.read_some()
                if billing.done() and billing.result() != self._job.billing:
                    self._save(billing=billing.result())
                return not run.is_cancelled()

            ending = run_child(child, self._roster.settings.limits, keep_going=keep_going)
            transcript = feed.read_rest()
        litter.clear(folder)
        self._job = dataclasses.replace(self._job, billing=billing.result())
        self._conclude(transcript, ending, child)
        return self._job

    def _on_event(self, transcript: Transcript) -> None:
        if transcript.session and transcript.session != self._job.session:
            self._save(session=transcript.session)
        if transcript.activity != self._activity:
            self._activity = transcript.activity
            self._run.log(f"{self._job.lane}: {transcript.activity}")

    def _conclude(self, transcript: Transcript, ending: Ending, child: Child) -> None:
        job, stderr = self._job, excerpts.tail(child.stderr, 8192)
        job.answer_path.write_text(transcript.answer, encoding="utf-8", errors="replace")
        failure = (
            ending.interruption
            or self._lane.diagnose(transcript, ending.exit_code, stderr, child.env)
            or _judge(transcript, ending, stderr)
        )
        self._save(
            outcome=failure.outcome if failure else "ok",
            error=failure and Problem(f"{job.lane}: {one_line(failure.message, 600)}", failure.fix),
            model=transcript.model or job.model,
            seconds=ending.seconds,
            tokens=_own_share(self._run, job, transcript.tokens),
            resets_at=failure.resets_at if failure else None,
        )
        self._run.publish()
        if transcript.windows:
            usage.record_windows(job.lane, transcript.windows)
        for notice in transcript.notices:
            self._run.notice(f"{job.lane}: {one_line(notice, 400)}")
        for line in stderr.splitlines()[-20:] if failure else ():
            self._run.log(f"{job.lane} stderr: {line}")
        self._run.log(f"job {job.id} ended {self._job.outcome}; its raw output is in {job.folder}")

    def _save(self, **fields: object) -> None:
        self._job = dataclasses.replace(self._job, **fields)  # type: ignore[arg-type]
        self._run.store.save_job(self._job)
