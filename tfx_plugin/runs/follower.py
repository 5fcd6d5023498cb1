"""Following a worker's process to its end, and judging how it ended."""

import dataclasses
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tfx_plugin.lanes import SECRETS_FILE, Failure, Launch, Tokens, Transcript, lane_for
from tfx_plugin.routing.choice import Candidate
from tfx_plugin.runs import litter
from tfx_plugin.runs.children import Child, Ending, run_child
from tfx_plugin.runs.events import EventFeed
from tfx_plugin.runs.records import Job, Problem
from tfx_plugin.runs.roster import Roster
from tfx_plugin.runs.run import Run
from tfx_plugin.state import files, usage
from tfx_plugin.state.text import one_line

_EVENTS = "events.jsonl"


class Follower:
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
        job, stderr = self._job, files.tail(child.stderr, 8192)
        job.answer_path.write_text(transcript.answer, encoding="utf-8", errors="replace")
        failure = (
            ending.interruption
            or self._lane.diagnose(transcript, ending.exit_code, stderr, child.env)
            or _judge(transcript, ending.exit_code, stderr)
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

    def _save(self, **fields: Any) -> None:
        self._job = dataclasses.replace(self._job, **fields)
        self._run.store.save_job(self._job)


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
        failure = lane.diagnose(transcript, 0, "", os.environ) or _judge(transcript, 0, "")
        closed = dataclasses.replace(
            job,
            outcome="crashed" if failure else "ok",
            seconds=round(max(0, (job.folder / _EVENTS).stat().st_mtime - job.started), 2),
            session=transcript.session or job.session,
            tokens=_own_share(run, job, transcript.tokens),
        )
        run.store.save_job(closed)


def _own_share(run: Run, job: Job, tokens: Tokens) -> Tokens:
    if not (lane_for(job.cli).TRAITS.counts_whole_session and job.session):
        return tokens
    earlier = [other.tokens for other in run.store.jobs_in_session(job.session)]
    return Tokens(
        input=max(0, tokens.input - sum(spent.input for spent in earlier)),
        output=max(0, tokens.output - sum(spent.output for spent in earlier)),
    )


def _judge(transcript: Transcript, exit_code: int, stderr: str) -> Failure | None:
    """What holds on every lane, where the lane itself finds no fault."""
    look = "look at `tfx logs`, then try again or pass another --cli"
    if exit_code != 0:
        return Failure("crashed", f"exited {exit_code}: {stderr[-400:] or 'it gave no reason'}", look)
    if not transcript.answer.strip():
        return Failure("empty", "exited 0 without an answer", look)
    if not transcript.finished:
        return Failure("malformed", "exited 0 without its closing event, so the answer may be cut short", look)
    return None
