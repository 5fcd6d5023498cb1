"""What flows ask of workers, with the parts that come from the run's request filled in."""

from pathlib import Path

from tfx_plugin.routing.roles import role_table
from tfx_plugin.runs.crew import Crew, Order
from tfx_plugin.runs.records import Job
from tfx_plugin.runs.run import NotDone
from tfx_plugin.state import files
from tfx_plugin.templates.briefing import briefing

_SAID_BYTES = 16_000


def order(
    crew: Crew, step: str, role: str, *, lane: str | None, task: str, cwd: Path | None = None, **material: str | None
) -> Order:
    """A role that may write gets the request's access; any other reads."""
    request, found = crew.run.request, role_table().role(role)
    access = "read" if found.access == "read" else request.access
    check = request.check.command if request.check and access != "read" else None
    material = {"skill": request.skill, "context": request.context, "check_that_must_pass": check, **material}
    prompt = briefing(found.name, found.brief, writes=access != "read", task=task, **material)
    options = crew.roster.options(role, lane)
    return Order(step, role, prompt, cwd or Path(request.cwd), access, options, named=lane is not None, check=check)


def require_ok(job: Job) -> None:
    if job.error:
        raise NotDone("failed", job.error.message, fix=resume_fix(job))


def resume_fix(failed: Job) -> str:
    assert failed.error
    return f"{failed.error.fix}; `tfx resume {failed.run_id}` then goes on"


def said(job: Job, limit: int = _SAID_BYTES) -> str:
    """A job's answer, short enough to go into another's prompt."""
    text, was_cut = files.head(job.answer_path, limit)
    return f"{text}\n[cut]" if was_cut else text
