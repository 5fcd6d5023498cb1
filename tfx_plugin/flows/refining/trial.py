"""One plan tried in a worktree of its own, which is thrown away whatever comes of it."""

from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.flows.refining import prose
from tfx_plugin.flows.refining.budget import OverBudget
from tfx_plugin.flows.refining.refinement import KINDS
from tfx_plugin.flows.refining.remedies import Fate, Remedy
from tfx_plugin.flows.work.mending import as_work
from tfx_plugin.flows.work.orders import order
from tfx_plugin.flows.work.persistence import Judge, Setback, by_check, persist
from tfx_plugin.flows.work.proof import is_test_file
from tfx_plugin.git import commits
from tfx_plugin.git.command import git
from tfx_plugin.git.worktrees import Worktree
from tfx_plugin.runs.checks import run_command
from tfx_plugin.runs.crew import REFUSALS, Crew
from tfx_plugin.runs.run import NotDone
from tfx_plugin.runs.workshop import check_inside, inside, open_worktree, remove
from tfx_plugin.state.text import one_line, some_of

_ADDS_RUST_TEST = r"-G#\[([a-z_]+::)?test"


@dataclass(frozen=True)
class _Made:
    commit: str
    objection: str | None


def try_out(crew: Crew, name: str, kind: str, remedy: Remedy, start: str) -> Fate:
    """If it holds, its fate has one commit on top of `start`."""
    run, unfinished = crew.run, f"{name}-unfinished"
    left_at = commits.resolve(run.root, run.store.step(run.id, unfinished) or start)
    worktree = open_worktree(run, name, left_at or start, crew.roster.settings.limits)
    try:
        return _apply(crew, worktree, name, kind, remedy, start)
    finally:
        # Set aside for `tfx resume`, and on no branch, or `tfx merge` would take work that nothing has judged.
        run.store.save_step(run.id, unfinished, worktree.commit(f"{remedy.title} (unfinished)"))
        remove(run, worktree)


def check_in(crew: Crew, worktree: Worktree) -> Judge:
    check = crew.run.request.check
    assert check
    return by_check(crew, check_inside(worktree, check))


def objection(root: Path, kind: str, old: str, new: str) -> str | None:
    """Why a change is rejected, whatever the check would say."""
    if not commits.differing(root, old, new):
        return "nothing was changed"
    if kind == "docs" and (code := prose.code_changes(root, old, new)):
        return f"it changes what may be executable code, in {some_of(code)}"
    if kind == "integrity":
        written = commits.differing(root, old, new, "--diff-filter=AM")
        tests = [file for file in written if is_test_file(file) and not prose.is_document(file)]
        if not (tests or _with_rust_tests(root, old, new)):
            return "it comes with no test"
    return None


def _with_rust_tests(root: Path, old: str, new: str) -> list[str]:
    return [file for file in commits.differing(root, old, new, _ADDS_RUST_TEST) if file.endswith(".rs")]


def _pins_nothing(crew: Crew, old: str, new: str) -> bool:
    """Whether the check passes with the new tests on the old code."""
    run, check, limits = crew.run, crew.run.request.check, crew.roster.settings.limits
    assert check
    # A test inside a source file cannot be run apart from the change.
    if not all(map(is_test_file, _with_rust_tests(run.root, old, new))):
        return False
    tests = filter(is_test_file, commits.differing(run.root, old, new))
    worktree = open_worktree(run, "without-the-change", old, limits)
    try:
        git(worktree.path, "--literal-pathspecs", "restore", f"--source={new}", "--", *tests)
        return run_command(run, f"without-{new[:7]}", check_inside(worktree, check), limits).passed
    finally:
        remove(run, worktree)


def _apply(crew: Crew, worktree: Worktree, name: str, kind: str, remedy: Remedy, start: str) -> Fate:
    run, request = crew.run, crew.run.request
    made: list[_Made] = []

    def commit() -> _Made:
        reasons = "\n".join(f"- {one_line(finding.title, 200)}" for finding in remedy.findings)
        tree = f"{worktree.commit(remedy.title)}^{{tree}}"
        squashed = commits.commit(run.root, tree, [start], f"{remedy.title}\n\n{reasons}")
        if outside := worktree.uncommitted():
            return _Made(squashed, f"it changes a submodule or a nested repository: {some_of(outside)}")
        return _Made(squashed, objection(run.root, kind, start, squashed))

    def judge(label: str) -> Setback | None:
        made.append(run.step(f"{label}-made", _Made, commit))
        if reason := made[-1].objection:
            return Setback(f"triflux rejected the work: {reason}", KINDS[kind].rule, "")
        if setback := check_in(crew, worktree)(label):
            return setback
        if kind == "integrity" and run.step(f"{label}-idle", bool, lambda: _pins_nothing(crew, start, made[-1].commit)):
            return Setback("triflux rejected the work: its tests pass without the change", KINDS[kind].rule, "")
        return None

    task = f"Carry out this plan, and nothing else. {KINDS[kind].rule}\n\n{remedy.title}\n{remedy.steps}"
    cwd, findings = inside(worktree, request.cwd), as_work(remedy.findings)
    work = order(crew, name, request.role, lane=request.lane, task=task, cwd=cwd, findings=findings, test=remedy.test)
    try:
        persist(crew, work, judge)
    except OverBudget:
        return Fate("rolled back", "the budget ran out before it held")
    except NotDone as end:
        if run.store.jobs(run.id)[-1].outcome in REFUSALS:
            raise
        return Fate("rolled back", "; ".join(filter(None, [end.message, end.fix])))
    return Fate("applied", commit=made[-1].commit, check=run.record.check)
