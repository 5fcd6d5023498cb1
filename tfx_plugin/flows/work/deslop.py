"""Removing what two vendors call slop. It is done apart from the user's tree, and lands only if the check passes."""

from collections.abc import Sequence

from tfx_plugin.consensus.findings import Finding
from tfx_plugin.flows.teams.delivery import deliver, merge_command
from tfx_plugin.flows.teams.members import commit_all
from tfx_plugin.flows.voices.council import Council
from tfx_plugin.flows.work.mending import agreed_findings, as_work
from tfx_plugin.flows.work.orders import order, require_ok
from tfx_plugin.flows.work.persistence import by_check
from tfx_plugin.git import commits
from tfx_plugin.runs.crew import Crew
from tfx_plugin.runs.run import NotDone
from tfx_plugin.runs.workshop import inside, open_worktree, tidy_up, trunk_of
from tfx_plugin.state.text import some_of

_FIND = (
    "Find slop where the request points, or else in the uncommitted work, or else in the whole project: dead code, "
    "wrappers that add nothing, comments that repeat the code, guards against what cannot happen, logic written "
    "twice. Report only what can go without changing behaviour, each with its file and quote. Its severity is low."
)
_REMOVE = "Remove the agreed slop, and nothing else. Edit only the files it names; skip an item that needs another."


def flow(crew: Crew) -> None:
    run, council = crew.run, Council(crew)
    if setback := by_check(crew, run.request.check)(f"first-{run.record.resumes}"):
        raise NotDone("failed", f"before any change, {setback.reason}", fix=f"{setback.fix}; `tfx qa` mends it")
    if slop := [finding for finding in agreed_findings(council, "quality-reviewer", _FIND) if finding.file]:
        trunk = trunk_of(run.record)
        base = run.step("base", str, trunk.catch_up)
        commit = run.step("removed", str, lambda: _remove(crew, base, slop))
        if faults := deliver(crew, trunk, {"deslop": commit}).faults:
            raise NotDone("conflict", faults[0], fix=f"run `{merge_command(run, 'deslop')}` to resolve it")
        tidy_up(run)
    council.adjourn()


def _remove(crew: Crew, base: str, slop: Sequence[Finding]) -> str:
    run, request = crew.run, crew.run.request
    worktree = open_worktree(run, "deslop", base, crew.roster.settings.limits)
    cwd = inside(worktree, request.cwd)
    job = crew.work(order(crew, "deslop", request.role, lane=request.lane, task=_REMOVE, cwd=cwd, slop=as_work(slop)))
    commit = commit_all(worktree, "Remove agreed slop")
    require_ok(job)
    if others := sorted(set(commits.differing(run.root, base, commit)) - {finding.file for finding in slop}):
        message = f"nothing has landed: the worker also changed {some_of(others)}, where no slop was agreed"
        raise NotDone("failed", message, fix=f"if you want it all the same, run `{merge_command(run, 'deslop')}`")
    return commit
