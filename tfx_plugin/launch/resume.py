"""Taking up a run that has ended: `tfx reply` and `tfx resume`."""

import functools
import math
from dataclasses import replace
from pathlib import Path

from tfx_plugin import flows
from tfx_plugin.config import settings
from tfx_plugin.config.files import require_sendable
from tfx_plugin.config.settings import approved_sandbox
from tfx_plugin.git.command import find_root
from tfx_plugin.launch.start import available_lanes_for, projects_check, run_flow, start_run
from tfx_plugin.routing.roles import role_table
from tfx_plugin.runs import branch_runs, lookup, supervisor
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.runs.process import given_check, refuse_deep_nesting
from tfx_plugin.runs.records import (
    BRANCH_FLOW,
    FLEET_ATTEMPT,
    QUEUE_FLOW,
    SCRATCH,
    Check,
    Job,
    Request,
    RunRecord,
    money,
    total_cost,
)
from tfx_plugin.runs.run import note_pause, refuse_writing_in_plan_mode, report_fields
from tfx_plugin.runs.store import Store
from tfx_plugin.state import files
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.literals import Access, CheckAccess

_SHORTEST_PREFIX = 4
_LEFT_WORKTREE = "You have left your worktree: you now work in the user's own tree, where its work may have landed."
_AFTER_REPORT = "A person reads your answer now, so give it in prose, not JSON. They were shown this report:"
_MAY_WRITE = "You could only read until now. The user has given you write access."
_REPORT_BYTES = 30_000


def reply(
    name: str | None,
    text: str,
    check: str | None,
    cwd: Path,
    *,
    access: Access | None = None,
    check_access: CheckAccess | None = None,
) -> str:
    """`name` may be a job's id, to pick that job's conversation. Returns the new run's id."""
    refuse_deep_nesting()
    require_sendable(text)
    # The first word of an unquoted text, such as "a", must not pick a run.
    if name is not None and len(name) < _SHORTEST_PREFIX:
        raise Misuse(f"'{name}' is too short to name a run", fix="give more of the id, or put the text in quotes")
    with Store() as store:
        if name is None and [run for run in store.with_prefix(text[:6]) if text.partition(".")[0] == run.id]:
            raise Misuse(f"there is nothing to say to {text}", fix=f'add it: tfx reply {text} "…"')
        record = find_ended(store, name, cwd)
        is_on_branch = record.flow == BRANCH_FLOW
        if is_on_branch:
            record = find_ended(store, branch_runs.latest_of(store, record).id, cwd)
            branch_runs.require_open(store, record)
            is_on_branch = bool(record.branches)
        earlier, jobs = store.request(record.id), store.jobs(record.id)
        if is_on_branch:  # The last reply may have ended before it had a job.
            jobs = [job for each in branch_runs.conversation(store, record) for job in store.jobs(each.id)]
    if is_on_branch and access == "read":
        raise Misuse(f"a reply to run {record.id} adds to its branch", fix="drop --access read")
    if not is_on_branch and (number := (name or "").partition(".")[2]):
        jobs = [job for job in jobs if job.id == f"{record.id}.{number}"]
    spoken = [job for job in reversed(jobs) if job.session and not job.step.startswith(SCRATCH)]
    job = max(spoken, key=lambda job: _precedence(job, record, earlier), default=None)
    if record.flow == QUEUE_FLOW:
        raise Misuse(f"run {record.id} is a queue", fix=f"reply to a task's run; `tfx result {record.id}` lists them")
    if job is None:
        raise Misuse(f"{name or record.id} has no conversation to continue", fix="start a new run with `tfx auto`")
    require_folder(earlier)
    role, access = _reply_role(job, access, has_check=check is not None)
    current = settings.load(root := Path(record.root))
    notices = [*current.warnings]
    granted = approved_sandbox(root, current, lambda _: False, notices, at_least=earlier.sandbox.access)
    granted = approved_sandbox(root, current, lambda _: False, [], at_least=access) if access != job.access else granted
    if is_on_branch and earlier.worktrees and earlier.worktrees.is_untrusted:
        granted = earlier.sandbox
    goes_on_writing = "read" not in (access, job.access) and record.flow in flows.FLOWS
    request = Request(
        flow=flows.load(record.flow).replies_as if goes_on_writing else flows.DEFAULT,
        task=text,
        cwd=earlier.cwd,
        role=role,
        access=access,
        lane=job.lane,
        excluded=earlier.excluded,
        check=_reply_check(record, earlier, access, current)
        if check is None
        else replace(given_check(check, cwd), junit=current.junit),
        sandbox=replace(granted, access=check_access or granted.access),
        added_dirs=earlier.added_dirs,
        retry="0" if earlier.retry == "0" else "1",
        context=_reply_context(record, job) if access == "read" or job.access != "read" else _MAY_WRITE,
        continues=job.id,
        model=earlier.model if job.lane == earlier.lane else None,
        effort=earlier.effort,
        fleet=earlier.fleet,
    )
    if is_on_branch:
        request = replace(request, flow=record.flow, worktrees=earlier.worktrees, params=earlier.params)
    available = _current_lanes(record, request)
    available.pick(request.role, request.lane)
    if check_access and not request.check:
        raise Misuse("--check-access has no effect without a check", fix="drop it, or pass --check")
    if access == "read":
        notices.append("read-only, like the run that it continues; for changes, pass --access write")
    if others := {other.lane: other.id for other in spoken if other.lane != job.lane and job.access == "read"}:
        ways = ", ".join(f"`tfx reply {job_id} …` asks {lane}" for lane, job_id in others.items())
        notices.append(f"only {job.lane} was asked; {ways}")
    return start_run(request, notices, available)


def _reply_role(job: Job, access: Access | None, *, has_check: bool) -> tuple[str, Access]:
    """A reader becomes a writer only when the user says so."""
    if has_check and (access or job.access) == "read":
        raise Misuse("--check proves a change, and this conversation only reads", fix="add --access write")
    becomes_writer = access not in (None, "read") and role_table().role(job.role).access == "read"
    return role_table().default_role if becomes_writer else job.role, access or job.access


def _reply_check(record: RunRecord, earlier: Request, access: Access, current: settings.Settings) -> Check | None:
    if access == "read":
        return None
    if earlier.access != "read" and (check := earlier.check):
        return replace(check, origin="reply") if record.status == "done" and check.origin == "flag" else check
    if earlier.access != "read":
        return None
    return projects_check(Path(earlier.cwd), Path(record.root), current, lambda _: False, [])


def _precedence(job: Job, record: RunRecord, request: Request) -> tuple[bool, bool, bool]:
    """Who did the work comes before a reviewer or judge who spoke later, and a race's winner before its losers."""
    writes = job.access != "read"
    was_asked = not writes and job.outcome == "ok" and job.role == request.role
    return writes, was_asked, str(job.answer_path) == record.answer_path


def _reply_context(record: RunRecord, job: Job) -> str:
    """One lane of a council has seen neither the others' findings nor the ids by which the user knows them."""
    if job.access == "read" and record.answer_path and report_fields(record):
        return f"{_AFTER_REPORT}\n\n{files.head(Path(record.answer_path), _REPORT_BYTES)[0]}"
    return _LEFT_WORKTREE if job.worker or (record.flow == BRANCH_FLOW and not record.branches) else ""


def accept(name: str | None, cwd: Path) -> str:
    """Approve the edits to tests that a run is waiting for, and let it go on. Returns the id of the run that does."""
    from tfx_plugin.steps.proof import review

    with Store() as store:
        record = find_ended(store, name, cwd)
        if record.status != "needs_input" or not review.accept(store, record.id):
            fix = f'`tfx result {record.id}` shows its status; answer a question with `tfx reply {record.id} "…"`'
            raise Misuse(f"run {record.id} is not waiting for you to accept anything", fix=fix)
        request = store.request(record.id)
    return resume(record.id, cwd) if flows.load(record.flow).resumable else start_run(request)


def resume(name: str | None, cwd: Path, check_access: CheckAccess | None = None, budget: float | None = None) -> str:
    refuse_deep_nesting()
    with Store() as store:
        record = find_ended(store, name, cwd)
        request = store.request(record.id)
        has_finished_work = any(job.outcome == "ok" and job.access != "read" for job in store.jobs(record.id))
        undo_id = lookup.undone_by(store, record.id)
        branch_runs.require_open(store, record)
        if record.flow == BRANCH_FLOW and branch_runs.has_landed(store, record):
            raise Misuse(f"run {record.id} has been merged", fix=f'ask for more with `tfx reply {record.id} "…"`')
    if record.status == "done":
        raise Misuse(f"run {record.id} is done", fix=f'ask for more with `tfx reply {record.id} "…"`')
    if record.flow not in flows.FLOWS or not flows.load(record.flow).resumable:
        raise Misuse(f"run {record.id} has nothing to resume", fix=f"run `tfx {record.flow}` again")
    if undo_id and has_finished_work:
        fix = f"bring it back with `tfx undo {undo_id}` and resume then, or start a new run with `tfx auto`"
        raise Misuse(f"run {record.id} would build on work that has been undone", fix=fix)
    require_folder(request)
    if check_access:
        if not (request.check or request.worktrees):
            raise Misuse(f"--check-access has no effect, as run {record.id} has no check", fix="drop it")
        with Store() as store:
            store.save_request(record.id, replace(request, sandbox=replace(request.sandbox, access=check_access)))
    available = _current_lanes(record, request)
    with Store() as store:
        if budget is not None:
            _change_budget(store, record, budget)
        note_pause(store, record)
    refuse_writing_in_plan_mode(record.access)
    with supervisor.resumed_run(record) as revived:
        supervisor.detach(revived, functools.partial(run_flow, available=available))
    return record.id


def _change_budget(store: Store, record: RunRecord, budget: float) -> None:
    if "dollars" not in flows.load(record.flow).flags:
        raise Misuse(f"a {record.flow} run has no budget in dollars", fix="drop --budget")
    if budget <= (spent := total_cost(store.jobs(record.id)).known_dollars):
        raise Misuse(f"run {record.id} has spent {money(spent)} already", fix="give --budget a higher total")
    store.save_request(record.id, replace(store.request(record.id), budget=None if math.isinf(budget) else budget))


def find_ended(store: Store, name: str | None, cwd: Path) -> RunRecord:
    record = lookup.find(store, name, find_root(cwd))
    lookup.require_ended(record)
    if record.flow == FLEET_ATTEMPT:
        fix = "reply to the run, or resume it, on the machine that sent it"
        raise Misuse(f"run {record.id} was a worker's attempt", fix=fix)
    return record


def require_folder(request: Request) -> None:
    if not Path(request.cwd).is_dir():
        raise TfxError(f"the run's folder {request.cwd} is gone", fix="start a new run with `tfx auto`")


def _current_lanes(record: RunRecord, request: Request) -> AvailableLanes:
    return available_lanes_for(request, settings.load(Path(record.root)))
