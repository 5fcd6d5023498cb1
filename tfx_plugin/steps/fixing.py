"""Having a worker fix findings. A finding's test counts as one of the user's, and the finding closes when it passes."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tfx_plugin.checks.discover import find_check
from tfx_plugin.consensus.findings import Finding, Reproduction
from tfx_plugin.consensus.history import Entry
from tfx_plugin.consensus.voting import is_open
from tfx_plugin.runs.context import Draft, RunContext, job_request
from tfx_plugin.runs.job import JobRequest
from tfx_plugin.runs.records import Check, Job, decode
from tfx_plugin.runs.run import NotDone, Run
from tfx_plugin.runs.store import Store
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.text import counted, one_line, some_of
from tfx_plugin.steps.council_review import findings_for_prompt
from tfx_plugin.steps.findings import close_as_fixed, named_entries, with_ruling
from tfx_plugin.steps.proof import AttemptFailure, Prover, check_again_if_stale, prover_in_tree, withdraw_proof
from tfx_plugin.steps.retry import as_reply, stop_if_it_asked, work_until_accepted

_HOW = (
    "Fix the findings. The tests that reproduce them are in place and have to pass; any edit to those is taken back. "
    "For a finding that has no test, add one that fails without your fix. If a finding is wrong, leave it and say why."
)

_TO_FIX = "to-fix"


def findings_to_fix(run: Run, choose: Callable[[], list[Finding]]) -> list[Finding]:
    """They are journalled, and a reply takes over those of an unfinished run."""

    def first_time() -> list[Finding]:
        if not run.request.continues:
            return choose()
        earlier = run.store.get(run.request.continues.partition(".")[0])
        return [] if earlier.status == "done" else decode(list[Finding], run.store.step(earlier.id, _TO_FIX) or "[]")

    return run.step(_TO_FIX, list[Finding], first_time)


def has_begun_fixing(run: Run) -> bool:
    return run.store.step(run.id, _TO_FIX) is not None


def task_of(store: Store, run_id: str) -> str:
    """What a run's worker was asked for. With `review --fix`, the run's own task is the review."""
    request = store.request(run_id)
    fixed = decode(list[Finding], store.step(run_id, _TO_FIX) or "[]") if request.flow == "review" else []
    return task_for(fixed) if fixed else request.task


def named_findings(run: Run, ids: Sequence[str]) -> list[Finding]:
    return findings_to_fix(run, lambda: [with_ruling(entry) for entry in named_entries(run.store, run.root, ids)])


def prepare_fix(draft: Draft, ids: Sequence[str]) -> list[Entry]:
    """Sets the task, and the check that reproduced the findings. Refuses a finding that is not open."""
    with Store() as store:
        entries = named_entries(store, draft.root, ids)
    findings = [with_ruling(entry) for entry in entries]
    for finding in findings:
        if not is_open(finding):
            state = "fixed" if finding.history == "fixed" else finding.standing
            raise Misuse(
                f"finding {finding.id} is {state}", fix=f"if it stands, run `tfx findings accept {finding.id}`"
            )
    reproduced = [finding.reproduction for finding in findings if finding.reproduction and finding.is_reproduced]
    texts = {(name, text) for reproduction in reproduced for name, text in reproduction.files.items()}
    if len(texts) > len(dict(texts)):
        raise Misuse("two of these findings have different tests of the same name", fix="fix them one at a time")
    draft.change(task=task_for(findings), check=draft.request.check or _check_of(draft, reproduced))
    return entries


def _check_of(draft: Draft, reproduced: Sequence[Reproduction]) -> Check | None:
    """The one that ran their tests, wherever the user is now. None leaves the choice to the usual rules."""
    checks = {(each.check, each.folder) for each in reproduced}
    if len(checks) > 1:
        fix = "fix them one at a time, or pass a --check that runs all of their tests"
        raise Misuse("these findings were reproduced with different checks", fix=fix)
    if not checks:
        return None
    [(command, folder)], settings = checks, draft.lanes.settings
    if command:
        return Check(command, str(draft.root / folder))
    found = None if settings.project_check and folder == "." else find_check(draft.root / folder, draft.root)
    return found and Check(found[0], str(found[1]), "found", junit=settings.junit)


def task_for(findings: Sequence[Finding]) -> str:
    """Its first line becomes the subject of a commit."""
    titles = [one_line(finding.title, 200) for finding in findings]
    if len(titles) == 1:
        return f"Fix: {titles[0]}"
    return "\n".join([f"Fix {counted(len(titles), 'finding')} of a review\n", *(f"- {title}" for title in titles)])


class Fix:
    """The fixing of some findings in one folder, which is the user's tree or a worktree."""

    def __init__(self, ctx: RunContext, findings: Sequence[Finding], folder: Path) -> None:
        self._ctx, self._findings, self._folder = ctx, findings, folder
        self._tests = {f.id: f.reproduction.tests for f in findings if f.reproduction and f.is_reproduced}
        self.files = {
            name: text.encode() for f in findings if f.reproduction for name, text in f.reproduction.files.items()
        }

    def require_room(self) -> list[str]:
        """Returns the test files that are not there yet."""
        if others := [name for name in self._altered() if os.path.lexists(self._folder / name)]:
            message = f"a finding's test would replace {some_of(others)}"
            raise NotDone("failed", message, fix="move that away, or review again with --prove")
        return self._altered()

    def place_tests(self) -> list[str]:
        """Returns those that were missing or different."""
        for name in (altered := self._altered()):
            path = self._folder / name
            if path.parent.resolve() != self._folder.resolve() / Path(name).parent or path.is_dir():
                raise NotDone("failed", f"a link or a folder is in the way of {name}", fix="remove it")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            path.write_bytes(self.files[name])
        return altered

    def _altered(self) -> list[str]:
        def is_intact(path: Path, content: bytes) -> bool:
            is_alike = path.is_file() and not path.is_symlink() and path.stat().st_size == len(content)
            return is_alike and path.read_bytes() == content

        return [name for name, content in self.files.items() if not is_intact(self._folder / name, content)]

    def require_failing(self, prover: Prover) -> None:
        """Takes the baseline, which has to show the bugs. Call it once the tests are in place."""
        if not self._tests:
            prover.baseline()
            return
        before = prover.required_baseline()
        assert before
        passing = [name for name, tests in self._tests.items() if set(tests) <= set(before.named("passed"))]
        if passing:
            message = f"the test of {some_of(passing)} passes already"
            raise NotDone("failed", message, fix=f"if that was fixed, run `tfx findings close {' '.join(passing)}`")
        # A runner may stop at the first failure, so one is enough.
        if not any(before.tests.get(test) == "failed" for tests in self._tests.values() for test in tests):
            message = f"the check does not run {some_of(list(self.files))}"
            raise NotDone("failed", message, fix=f"read {before.result.log_path}, and name another with --check")

    def request(self, role: str, lane: str | None, task: str, cwd: Path | None = None) -> JobRequest:
        ctx = self._ctx
        material = {"findings": findings_for_prompt(self._findings), "their_tests": "\n".join(self.files), "how": _HOW}
        first = job_request(ctx, "work", role, lane=lane, task=task, cwd=cwd, **material if self._findings else {})
        return as_reply(ctx, first)

    def work(self, first: JobRequest, prover: Prover) -> Job:
        run = self._ctx.run

        def judge(label: str, is_last: bool) -> AttemptFailure | None:
            altered = self.place_tests()
            restored = run.step(f"restored-{label}", list[str], lambda: altered) if self.files else []
            if restored:
                run.notice(f"the worker edited {some_of(restored)}, which was put back")
            failure = prover(label, is_last) or self._unless_tests_pass(prover)
            if failure and restored:
                advice = f"Your edit to {some_of(restored)} was taken back. Make the code pass it."
                return dataclasses.replace(failure, advice=advice, changed_nothing=False)
            return failure

        return work_until_accepted(self._ctx, first, judge)

    def confirm(self, prover: Prover) -> None:
        """In the user's tree, which they may have edited meanwhile."""
        check_again_if_stale(self._ctx, prover)
        if failure := self._unless_tests_pass(prover):
            raise NotDone("failed", f"on the tree as it is now, {failure.reason}", fix=failure.fix)

    def _unless_tests_pass(self, prover: Prover) -> AttemptFailure | None:
        """A check that triflux found tolerates old failures, and these tests are among them."""
        if (verdict := prover.verdict) is None:
            return None
        proof = verdict.proof
        passing = {*proof.fixed, *(() if verdict.dispute else proof.added)}
        if failing := [test for tests in self._tests.values() for test in tests if test not in passing]:
            withdraw_proof(self._ctx.run)
            reason = f"the new code does not pass {some_of(failing)}"
            return AttemptFailure(reason, verdict.evidence, f"read {verdict.result.log_path}")
        return None

    def close_findings(self) -> list[str]:
        """Call it once the work is accepted. Returns the ids of the findings that it closed."""
        run, proven = self._ctx.run, list(self._tests)
        close_as_fixed(run.store, run.root, proven, run.id)
        if proven:
            run.notice(f"closed {some_of(proven)}, as the reproducing tests pass now")
        if untested := [finding.id for finding in self._findings if finding.id not in proven]:
            run.notice(f"no test had reproduced {some_of(untested)}, so only a later review closes that")
        return proven

    @contextlib.contextmanager
    def tests_in_users_tree(self) -> Iterator[None]:
        """They stay only with their fix."""
        added = self._ctx.run.step("added-tests", list[str], self.require_room)
        try:
            self.place_tests()
            yield
        except BaseException:
            for name in added:
                if (path := self._folder / name).is_file() and path.resolve().is_relative_to(self._folder.resolve()):
                    path.unlink()
            raise


def fix_in_tree(ctx: RunContext, findings: Sequence[Finding], role: str, lane: str | None, task: str) -> list[str]:
    """Returns the ids of the findings that are closed."""
    fix = Fix(ctx, findings, ctx.run.root)
    with ctx.tree.watching(), fix.tests_in_users_tree():
        prover = prover_in_tree(ctx, given=list(fix.files))
        fix.require_failing(prover)
        job = fix.work(fix.request(role, lane, task), prover)
        fix.confirm(prover)
    if not ctx.run.record.changed:
        stop_if_it_asked(job)
    return fix.close_findings()
