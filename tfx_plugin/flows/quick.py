"""Quick mode: one worker, then the check, whose failure goes back to the same worker."""

import dataclasses
from pathlib import Path

from tfx_plugin.flows import proof
from tfx_plugin.routing.table import table
from tfx_plugin.runs import excerpts
from tfx_plugin.runs.checks import COMMAND_NOT_FOUND, run_check
from tfx_plugin.runs.jobs import Assignment, run_job
from tfx_plugin.runs.records import CheckResult, Problem
from tfx_plugin.runs.roster import Roster
from tfx_plugin.runs.run import Run
from tfx_plugin.runs.tree import watched_tree
from tfx_plugin.templates.briefing import briefing
from tfx_plugin.templates.render import render

MAX_ATTEMPTS = 3
_FEEDBACK_BYTES = 8000


def quick(run: Run, roster: Roster) -> Problem | None:
    with watched_tree(run):
        problem = _attempts(run, roster)
    for notice in proof.caveats(run.record, run.request, succeeded=problem is None):
        run.notice(notice)
    return problem


def _attempts(run: Run, roster: Roster) -> Problem | None:
    request = run.request
    allowed = MAX_ATTEMPTS if request.retry == "1" and request.access != "read" else 1
    assignment = first = _first_assignment(run, roster)
    attempt = 1
    while True:
        job = run_job(run, roster, assignment)
        if job.error or request.check is None:
            return job.error
        result = run_check(run, f"check-{attempt}", request.check, roster.settings.limits)
        run.update(check=result, verified=result.passed)
        if result.passed:
            return None
        if attempt == allowed or result.exit_code == COMMAND_NOT_FOUND:
            return _still_failing(run, result, attempt)
        attempt += 1
        output = excerpts.tail(Path(result.log_path), _FEEDBACK_BYTES)
        feedback = render("prompts/check_failed", check=result, output=output)
        prompt = feedback if job.session else f"{first.prompt}\n\n{feedback}"
        assignment = dataclasses.replace(first, step=f"attempt-{attempt}", prompt=prompt, session=job.session)


def _first_assignment(run: Run, roster: Roster) -> Assignment:
    request = run.request
    role = table().role(request.role)
    check = request.check.command if request.check else None
    prompt = briefing(
        role.name,
        role.brief,
        writes=request.access != "read",
        skill=request.skill,
        context=request.context,
        check_that_must_pass=check,
        task=request.task,
    )
    candidate = roster.pick(role.name, request.lane).candidate
    return Assignment(
        "attempt-1", role.name, candidate, prompt, Path(request.cwd), request.access, check, request.session
    )


def _still_failing(run: Run, result: CheckResult, attempts: int) -> Problem:
    if result.exit_code == COMMAND_NOT_FOUND:
        said = excerpts.tail(Path(result.log_path), 200).rpartition("\n")[2]
        return Problem(f"the check could not run: {said}", f"correct it with `tfx reply {run.id} continue --check …`")
    return Problem(
        f"the check still fails after {attempts} attempt{'s' * (attempts > 1)}",
        f'read {result.log_path}; then steer with `tfx reply {run.id} "…"`, or take it back with `tfx undo {run.id}`',
    )
