"""One job: starting a worker on a lane, reading its events, and recording how it ended."""

import contextlib
import dataclasses
import functools
import hashlib
import itertools
import json
import os
import re
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from tfx_plugin import sandbox
from tfx_plugin.git.command import find_root
from tfx_plugin.lanes import SECRETS_FILE, Failure, Lane, LaneJob, Launch, Tokens, Transcript, lane_for
from tfx_plugin.routing.roles import Candidate, price_of, role_table
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.runs.process import KEPT_LOG_BYTES, Child, ChildResult, run_child, worktree_env
from tfx_plugin.runs.records import Job, Problem
from tfx_plugin.runs.run import Run, writer_at
from tfx_plugin.snapshots import Snapshots
from tfx_plugin.state import files, paths, usage
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.files import read_json, write_json
from tfx_plugin.state.literals import Access, Outcome
from tfx_plugin.state.text import one_line

REFUSALS: tuple[Outcome, ...] = ("quota", "auth", "billing", "unavailable", "overloaded")
"""Outcomes that say nothing about the work, and so cost no attempt."""

_EVENTS = "events.jsonl"

MAX_EVENT_BYTES = 6 * 2**20
_BYTES_PER_CALL = 8 * 2**20
_CHUNK_BYTES = 2**16
_KEPT_EVENT_BYTES = 16_000_000
_MAX_LOGGED_ACTIVITIES = 10_000

# Codex is asked to log each piece of a stream, which keeps the stall limit away and explains no failure.
_SIGN_OF_LIFE = re.compile(r"(?m)^.*(app-server event: |targeted_connections=).*\n?")

_LEFTOVERS = "litter.json"
_TEMP = "temp.json"

RULE_FILES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "GEMINI.md", "CLAUDE.local.md")
RULES_FOLDER = ".claude/rules"


class Conversation(NamedTuple):
    """A conversation to continue that no job on this machine has a record of."""

    lane: str
    session: str | None


@dataclass(frozen=True)
class JobRequest:
    """One job, as a flow asks for it. `RunContext.work` picks one of its candidates."""

    step: str
    """Unique in its run, and the same when the run is resumed."""
    role: str
    prompt: str
    """The full prompt, for a worker that starts with no history."""
    cwd: Path
    access: Access
    options: Sequence[Candidate] = ()
    """The lanes and models that may take it, best first."""
    named: bool = False
    """The user chose these lanes."""
    extra: bool = False
    """It is a second opinion, which the user has not agreed to pay for by the token."""
    schema: Mapping[str, Any] | None = None
    follows: Job | Conversation | None = None
    """The job whose conversation to continue, if the same lane takes this one."""
    follow_up: str = ""
    """Sent in place of the prompt when a conversation is continued."""
    files_only: bool = False
    """As in `LaneJob`."""
    rules_from: str | None = None
    """The commit that has the house rules, if the user's tree has not."""
    rule_folders: Sequence[str] = ()
    """Folders whose house rules apply too, besides those above `cwd`."""

    def session_on(self, lane: str) -> str | None:
        return self.follows.session if self.follows and self.follows.lane == lane else None


def new_job(run: Run, available: AvailableLanes, request: JobRequest, candidate: Candidate) -> Job:
    return Job(
        id=_claim_id(run),
        step=request.step,
        role=request.role,
        lane=candidate.lane,
        model=candidate.model,
        effort=candidate.effort,
        started=time.time(),
        session=request.session_on(candidate.lane),
        cli=available.settings.lanes[candidate.lane].cli,
        vendor=available.vendor(candidate.lane),
        access=request.access,
        worker=run.worker,
    )


def run_job(run: Run, available: AvailableLanes, request: JobRequest, candidate: Candidate) -> Job:
    """Run one job to its end. If the worker fails, that is the job's outcome, and nothing is raised."""
    run.stop_if_cancelled()
    lane = available.lane(candidate.lane)
    job = new_job(run, available, request, candidate)
    if lane.TRAITS.caution and not available.settings.lanes[candidate.lane].enabled:
        run.notice(lane.TRAITS.caution)
    on_copy = request.access == "read" and lane.TRAITS.reads_on_copy
    top = find_root(request.cwd)
    with _disposable_copy(run, request.cwd) if on_copy else contextlib.nullcontext((top, request.cwd)) as (top, cwd):
        try:
            task = lane_job(available, dataclasses.replace(request, cwd=cwd), candidate, job.folder, top)
            writer = functools.partial(writer_at, run.store, run.root)
            task = dataclasses.replace(task, images=() if task.session else _images(run), writer_at=writer)
            task = _with_house_rules(run, lane, _with_folders(run, task), job.vendor, request)
            launch = _launch(lane, task, candidate, job.cli, run.request.model)
            _say_once(run, job.lane, launch.notices)
            job = dataclasses.replace(job, model=launch.model, effort=launch.effort)
            job = _RunningJob(run, available, candidate, job).work(launch, cwd)
        finally:
            _remove_private_files(job.folder)
    run.stop_if_cancelled()
    return job


def _images(run: Run) -> list[Path]:
    """The run's own copies, as a screenshot may be gone by the time of a later job."""
    copies = []
    for number, given in enumerate(map(Path, run.request.images), start=1):
        copies.append(copy := run.record.folder / f"image-{number}{given.suffix.lower()}")
        with run.editing():
            if not copy.exists():
                os.replace(shutil.copyfile(given, f"{copy}.part"), copy)
    return copies


def _launch(lane: Lane, task: LaneJob, candidate: Candidate, cli: str, asked_model: str | None) -> Launch:
    """A Codex profile's file overrides a job's model and effort, but must not override --model and --effort."""
    launch = lane.launch(task)
    if cli != "codex" or not task.profile:
        return launch
    loses_effort = candidate.keeps_effort and launch.effort != task.effort
    if loses_effort and task.profile in role_table().profiles[cli]:
        return lane.launch(dataclasses.replace(task, profile=None, model=launch.model))
    if loses_effort or asked_model == task.model != launch.model:
        flag = "--effort" if loses_effort else "--model"
        fix = f"take that setting out of the profile, or drop {flag}"
        raise TfxError(f"your Codex profile {task.profile} overrides {flag}", fix=fix)
    return launch


def _claim_id(run: Run) -> str:
    numbers = itertools.count(len(run.store.jobs(run.id)) + 1)
    while True:
        with contextlib.suppress(FileExistsError):
            (run.record.folder / str(number := next(numbers))).mkdir()
            return f"{run.id}.{number}"


def lane_job(available: AvailableLanes, request: JobRequest, candidate: Candidate, scratch: Path, top: Path) -> LaneJob:
    binary = available.binary(candidate.lane)
    if binary is None:
        raise TfxError(f"{candidate.lane} is no longer installed", fix=available.lane(candidate.lane).TRAITS.install)
    return LaneJob(
        binary=binary,
        prompt=request.follow_up if request.session_on(candidate.lane) else request.prompt,
        cwd=request.cwd,
        access=request.access,
        model=candidate.model,
        effort=candidate.effort,
        env=available.env(candidate),
        schema=request.schema,
        scratch=scratch,
        profile=candidate.profile,
        session=request.session_on(candidate.lane),
        web=role_table().role(request.role).web,
        top=None if top == request.cwd.resolve() else top,
        files_only=request.files_only,
    )


def _with_folders(run: Run, task: LaneJob) -> LaneJob:
    """Add the package caches, a temp folder and, for a writer, the folders of --add-dir."""
    if task.access == "full":
        return task
    top, temp = task.top or task.cwd, sandbox.temp_folder("tfx-job-")
    write_json(str(task.scratch / _TEMP), {"path": temp})
    policy = sandbox.Policy("network" if task.access == "network" else "write", top, run.root)
    shell_env, writable = sandbox.worker_tools(task.env, task.cwd, policy, temp, reads_only=task.access == "read")
    for added in map(Path, run.request.added_dirs if task.access != "read" else ()):
        # In a worktree, a folder of the repository is the worktree's own.
        folder = top.resolve() / added.relative_to(run.root) if added.is_relative_to(run.root) else added
        if folder.resolve() != folder:
            raise TfxError(f"{folder}, which --add-dir names, has become a link", fix="remove the link")
        if not folder.is_relative_to(task.cwd.resolve()):
            folder.mkdir(parents=True, exist_ok=True)
            writable.append(folder)
    # The project's own programs and modules are for the worker's commands too, and not for the CLI or its servers.
    shell_env |= worktree_env(run.root, top.resolve(), task.env)
    searched, planted = os.get_exec_path(task.env), paths.split_search_path()[1]
    safe = [each for each in searched if each not in planted and not any(map(Path(each).is_relative_to, writable))]
    if safe != searched:
        shell_env.setdefault("PATH", os.pathsep.join(searched))
    env = {**task.env, "PATH": os.pathsep.join(safe)}
    return dataclasses.replace(task, env=env, shell_env=shell_env, writable=writable)


def _with_house_rules(run: Run, lane: Lane, task: LaneJob, vendor: str, request: JobRequest) -> LaneJob:
    if task.session:
        return task
    below = task.cwd.resolve().relative_to(task.top.resolve()) if task.top else Path()
    folders = list(dict.fromkeys([*reversed(below.parents), below, *map(Path, request.rule_folders)]))
    places = (
        top / folder / name
        for top in {run.root, task.top or task.cwd}
        for folder in folders
        for name in (*RULE_FILES, RULES_FOLDER)
    )
    # The work under review may have deleted them.
    if not (request.rules_from or any(map(os.path.lexists, places)) or (task.access == "read" and run.record.before)):
        return task
    from tfx_plugin.runs import house_rules

    names = [folder / name for folder in folders for name in RULE_FILES]
    loaded, lists = lane.instruction_files(task), [folder / RULES_FOLDER for folder in folders]
    rules = house_rules.for_prompt(run, task, vendor, loaded, names, lists, request.rules_from)
    opening, _, rest = task.prompt.partition("\n\n")
    return dataclasses.replace(task, prompt="\n\n".join(filter(None, [opening, rules, rest]))) if rules else task


def _say_once(run: Run, lane: str, notices: Sequence[str]) -> None:
    for notice in notices:
        text = f"{lane}: {one_line(notice, 600)}"
        mark = Path(paths.private_state_dir("notices"), hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32])
        with contextlib.suppress(FileExistsError):
            mark.touch(exist_ok=False)
            run.notice(text)


def _remove_private_files(job_folder: Path) -> None:
    (job_folder / SECRETS_FILE).unlink(missing_ok=True)
    if temp := read_json(str(job_folder / _TEMP)).get("path"):
        sandbox.remove_temp_folder(temp)
        (job_folder / _TEMP).unlink()


class _RunningJob:
    """Keeps a job's record up to date while its process runs."""

    def __init__(self, run: Run, available: AvailableLanes, candidate: Candidate, job: Job) -> None:
        self._run, self._available, self._candidate, self._job = run, available, candidate, job
        self._lane = available.lane(job.lane)
        self._activity, self._logged = "", 0
        self._billing = job.billing

    def work(self, launch: Launch, cwd: Path) -> Job:
        job, run = self._job, self._run
        folder = job.folder
        env = {**launch.env, **run.env}
        if job.access == "full":
            env |= worktree_env(run.root, find_root(cwd), env)
        child = Child(job.id, launch.argv, cwd, env, folder / _EVENTS, folder / "stderr", folder / "stdin")
        child.stdin.write_bytes(launch.stdin)
        child.stdout.touch()
        _prepare_for_sandbox(folder, launch)
        self._save()
        run.publish()
        run.log(f"{job.lane} starts job {job.id} as {job.role} on {job.model}")
        with child.stdout.open("rb") as output:
            reader = EventReader(output, self._lane, self._on_event)
            asking = threading.Thread(target=self._ask_who_pays)
            asking.start()

            def keep_going() -> bool:
                reader.read_some()
                if self._billing != self._job.billing:
                    self._save(billing=self._billing)
                return not run.is_cancelled()

            ending = run_child(child, self._available.settings.limits, keep_going=keep_going)
            transcript = reader.read_rest()
        _clear_sandbox_leftovers(folder)
        asking.join()
        self._job = dataclasses.replace(self._job, billing=self._billing)
        self._record_result(transcript, ending, child)
        files.cut_middle(child.stdout, _KEPT_EVENT_BYTES)
        files.cut_middle(child.stderr, KEPT_LOG_BYTES)
        return self._job

    def _ask_who_pays(self) -> None:
        self._billing = self._available.billing(self._candidate)

    def _on_event(self, transcript: Transcript) -> None:
        if transcript.session and transcript.session != self._job.session:
            self._save(session=transcript.session)
        if transcript.activity != self._activity and self._logged < _MAX_LOGGED_ACTIVITIES:
            self._activity, self._logged = transcript.activity, self._logged + 1
            self._run.log(f"{self._job.lane}: {transcript.activity}")

    def _record_result(self, transcript: Transcript, ending: ChildResult, child: Child) -> None:
        job, stderr = self._job, _SIGN_OF_LIFE.sub("", files.tail(child.stderr, 8192))
        job.answer_path.write_text(transcript.answer, encoding="utf-8", errors="replace")
        failure = (
            ending.interruption
            or self._lane.diagnose(transcript, ending.exit_code, stderr, child.env)
            or _common_failure(transcript, ending.exit_code, stderr)
        )
        self._job = dataclasses.replace(
            job,
            outcome=failure.outcome if failure else "ok",
            error=Problem(f"{job.lane}: {one_line(failure.message, 600)}", failure.fix) if failure else None,
            model=transcript.model or job.model,
            seconds=ending.seconds,
            tokens=_own_tokens(self._run, job, transcript.tokens),
            resets_at=failure.resets_at if failure else None,
            only_model=failure is not None and (failure.only_model or failure.outcome == "unavailable"),
        )
        self._save(dollars=_dollars(self._job, transcript.dollars))
        self._run.publish()
        lane_said_so = any("credits" in notice for notice in transcript.notices)
        for window in usage.record_windows(job.lane, transcript.windows):
            if not (failure or lane_said_so) and window.percent >= 100 and window.seen_at >= job.started:
                self._run.notice(f"{job.lane} has used all of its {window.name} allowance; beyond it, credits pay")
        for notice in transcript.notices:
            self._run.notice(f"{job.lane}: " * (job.lane != self._run.worker) + one_line(notice, 400))
        for line in stderr.splitlines()[-20:] if failure else ():
            self._run.log(f"{job.lane} stderr: {line}")
        self._run.log(f"job {job.id} ended {self._job.outcome}; its raw output is in {job.folder}")

    def _save(self, **fields: Any) -> None:
        self._job = dataclasses.replace(self._job, **fields)
        self._run.store.save_job(self._job)


def close_unfinished_jobs(run: Run) -> None:
    """Close the records of jobs whose supervisor is gone. A job whose worker had finished keeps its result."""
    if run.request.fleet:
        return  # Those jobs keep running on other machines.
    for job in run.store.jobs(run.id):
        if job.outcome is not None:
            continue
        _clear_sandbox_leftovers(job.folder)
        _remove_private_files(job.folder)
        job.folder.mkdir(exist_ok=True)
        lane = lane_for(job.cli)
        with (job.folder / _EVENTS).open("a+b") as output:
            output.seek(0)
            transcript = EventReader(output, lane, lambda _: None).read_rest()
        job.answer_path.write_text(transcript.answer, encoding="utf-8", errors="replace")
        failure = lane.diagnose(transcript, 0, "", os.environ) or _common_failure(transcript, 0, "")
        closed = dataclasses.replace(
            job,
            outcome="crashed" if failure else "ok",
            seconds=round(max(0, (job.folder / _EVENTS).stat().st_mtime - job.started), 2),
            session=transcript.session or job.session,
            model=transcript.model or job.model,
            tokens=_own_tokens(run, job, transcript.tokens),
        )
        run.store.save_job(dataclasses.replace(closed, dollars=_dollars(closed, transcript.dollars)))


def _own_tokens(run: Run, job: Job, tokens: Tokens) -> Tokens:
    if not (lane_for(job.cli).TRAITS.counts_whole_session and job.session):
        return tokens
    earlier = [other.tokens for other in run.store.jobs_in_session(job.session)]
    read = max(0, tokens.input - sum(spent.input for spent in earlier))
    return Tokens(
        input=read,
        output=max(0, tokens.output - sum(spent.output for spent in earlier)),
        cached=min(read, max(0, tokens.cached - sum(spent.cached for spent in earlier))),
    )


def _dollars(job: Job, reported: float | None) -> float | None:
    tokens = job.tokens
    if job.vendor == "local":
        return 0.0
    # Claude Code reports a cost even for a model whose price it does not know.
    if reported and (job.cli != "claude" or "claude" in job.model):
        return reported
    if not (tokens.input or tokens.output):
        # A worker that was stopped may have used tokens that it never got to report.
        return 0.0 if job.outcome in REFUSALS else None
    if (price := price_of(job.model)) is None:
        return None
    fresh = max(0, tokens.input - tokens.cached)
    return (fresh * price.input + tokens.cached * price.cached + tokens.output * price.output) / 1e6


def will_have_price(available: AvailableLanes, candidate: Candidate) -> bool:
    is_reported = available.settings.lanes[candidate.lane].cli == "claude" and "claude" in (candidate.model or "claude")
    return is_reported or bool(price_of(candidate.model, or_alias=True)) or available.is_local(candidate.lane)


def _common_failure(transcript: Transcript, exit_code: int, stderr: str) -> Failure | None:
    """The checks that apply to every lane, for a job in which the lane itself found no failure."""
    look = "look at `tfx logs`, then try again or pass another --cli"
    if exit_code != 0:
        return Failure("crashed", f"exited {exit_code}: {stderr[-400:] or 'it gave no reason'}", look)
    if not transcript.answer.strip():
        return Failure("empty", "exited 0 without an answer", look)
    if not transcript.finished:
        return Failure("malformed", "exited 0 without its closing event, so the answer may be cut short", look)
    return None


class EventReader:
    def __init__(self, file: BinaryIO, lane: Lane, on_event: Callable[[Transcript], None]) -> None:
        self.transcript = Transcript()
        self._file, self._lane, self._on_event = file, lane, on_event
        self._line = bytearray()
        self._skipping = False

    def read_some(self) -> bool:
        """Take in new lines; True if more are waiting. It returns soon, however fast the worker prints."""
        stop = self._file.tell() + _BYTES_PER_CALL
        while self._file.tell() < stop:
            chunk = self._file.readline(_CHUNK_BYTES)
            if not chunk:
                return False
            if not self._skipping:
                self._line += chunk
            if len(self._line) > MAX_EVENT_BYTES:
                self._skip()
            if chunk.endswith(b"\n"):
                self._read_line()
        return True

    def read_rest(self) -> Transcript:
        while self.read_some():
            pass
        self._read_line()
        return self.transcript

    def _skip(self) -> None:
        self._line.clear()
        self._skipping = True
        # The skipped event may have been the final answer, and an earlier message must not be mistaken for it.
        self.transcript.answer = ""
        self.transcript.note(
            f"an event over {MAX_EVENT_BYTES // 2**20} MB was not read; it is in the job's events.jsonl"
        )

    def _read_line(self) -> None:
        line = self._line.decode(errors="replace")
        self._line.clear()
        self._skipping = False
        if not line.startswith("{"):
            return
        try:
            self._lane.read_event(json.loads(line), self.transcript)
        except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
            return  # Not an event, or one whose shape has changed. A job without its closing event fails.
        self._on_event(self.transcript)


def _prepare_for_sandbox(job_folder: Path, launch: Launch) -> None:
    if absent := [str(path) for path in launch.sandbox_leftovers if not os.path.lexists(path)]:
        write_json(str(job_folder / _LEFTOVERS), {"absent": absent})
    for folder in launch.mount_points:
        with contextlib.suppress(OSError):
            folder.mkdir()


def _clear_sandbox_leftovers(job_folder: Path) -> None:
    """Remove what was absent before the job and is empty now."""
    for path in read_json(str(job_folder / _LEFTOVERS)).get("absent", ()):
        with contextlib.suppress(OSError):
            if os.path.isdir(path):
                os.rmdir(path)
            elif os.path.getsize(path) == 0:
                os.remove(path)


@contextlib.contextmanager
def _disposable_copy(run: Run, cwd: Path) -> Iterator[tuple[Path, Path]]:
    """The top of the copy, and its folder that matches `cwd`."""
    root = find_root(cwd)
    copy = run.record.folder / run.qualified("copy")
    shutil.rmtree(copy, ignore_errors=True)
    Snapshots(root).export_present(copy)
    inside = copy / cwd.relative_to(root)
    inside.mkdir(parents=True, exist_ok=True)
    stamps = _stamps(copy)
    try:
        yield copy, inside
        if _stamps(copy) != stamps:
            run.notice("a reader edited its disposable copy; those edits were dropped")
    finally:
        shutil.rmtree(copy, ignore_errors=True)


def _stamps(folder: Path) -> dict[Path, int]:
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}
