"""Continuing a worker's conversation, as a new run with the same role, lane, access and check."""

from pathlib import Path

from tfx_plugin.flows.afterwards.continuing import current_roster, find_ended, require_folder
from tfx_plugin.flows.intake.requests import given_check, refuse_deep_nesting, require_sendable
from tfx_plugin.flows.intake.start import start
from tfx_plugin.runs import report
from tfx_plugin.runs.records import Job, Request, RunRecord
from tfx_plugin.runs.store import Store
from tfx_plugin.state import files
from tfx_plugin.state.errors import Misuse

_SHORTEST_PREFIX = 4
_LEFT_WORKTREE = "You have left your worktree: you now work in the user's own tree, where its work may have landed."
_AFTER_REPORT = "A person reads your answer now, so give it in prose, not JSON. They were shown this report:"
_REPORT_BYTES = 30_000


def reply(name: str | None, text: str, check: str | None, cwd: Path) -> str:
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
        earlier, jobs = store.request(record.id), store.jobs(record.id)
    if number := (name or "").partition(".")[2]:
        jobs = [job for job in jobs if job.id == f"{record.id}.{number}"]
    spoken = [job for job in reversed(jobs) if job.session]
    job = max(spoken, key=lambda job: _precedence(job, record, earlier), default=None)
    if job is None:
        raise Misuse(f"{name or record.id} has no conversation to continue", fix="start anew with `tfx auto`")
    require_folder(earlier)
    request = Request(
        flow="quick",
        task=text,
        cwd=earlier.cwd,
        role=job.role,
        access=job.access,
        lane=job.lane,
        check=earlier.check if check is None else given_check(check, cwd),
        retry="0" if earlier.retry == "0" else "1",
        context=_context(record, job),
        continues=job.id,
        fleet=earlier.fleet,
    )
    roster = current_roster(record, request)
    roster.pick(request.role, request.lane)
    notices = [*roster.settings.warnings]
    if others := {other.lane: other.id for other in spoken if other.lane != job.lane and job.access == "read"}:
        ways = ", ".join(f"`tfx reply {job_id} …` asks {lane}" for lane, job_id in others.items())
        notices.append(f"only {job.lane} was asked; {ways}")
    return start(request, Path(record.root), roster, notices)


def _precedence(job: Job, record: RunRecord, request: Request) -> tuple[bool, bool, bool]:
    """Who did the work comes before a reviewer or judge who spoke later, and a race's winner before its losers."""
    writes = job.access != "read"
    is_asked_voice = not writes and job.outcome == "ok" and job.role == request.role
    return writes, is_asked_voice, str(job.answer_path) == record.answer_path


def _context(record: RunRecord, job: Job) -> str:
    """A voice has seen neither the others' findings nor the ids by which the user knows them."""
    if job.access == "read" and record.answer_path and report.fields_of(record):
        return f"{_AFTER_REPORT}\n\n{files.head(Path(record.answer_path), _REPORT_BYTES)[0]}"
    return _LEFT_WORKTREE if job.worker else ""
