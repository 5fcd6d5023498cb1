"""Trying to show findings with a failing test. A worker writes the test, and triflux runs it on untouched code."""

import contextlib
import dataclasses
import os
import stat
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from tfx_plugin.consensus.findings import Finding, Reproduction
from tfx_plugin.consensus.reproduction import why_not_shown
from tfx_plugin.consensus.voting import is_open
from tfx_plugin.git import export, secrets
from tfx_plugin.git.changes import Span
from tfx_plugin.git.command import git, split_paths
from tfx_plugin.git.worktrees import Worktree
from tfx_plugin.runs.context import RunContext, answer_of, job_request, resume_fix
from tfx_plugin.runs.job import JobRequest
from tfx_plugin.runs.records import SCRATCH, Job
from tfx_plugin.runs.worktrees import base_ref_of, discard_scratch_worktrees, inside, scratch_worktree
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import counted, one_line, some_of
from tfx_plugin.steps.council_review import findings_for_prompt
from tfx_plugin.steps.findings import save_reproductions, save_retests
from tfx_plugin.steps.proof.copies import copy_of
from tfx_plugin.steps.proof.verdict import Examiner, Outcome, compare, why_it_cannot_run
from tfx_plugin.steps.proof.work import CommitWork, Original, is_runner_setting, is_source, is_test_file

MAX_FINDINGS = 5
MAX_FILES, MAX_BYTES = 5, 50_000
_ATTEMPTS = 2
_OUTPUT_CHARS = 4000
_TASK = (
    "A reviewer claims this bug, and many such claims are wrong. Write one small test, in a new file, that fails "
    "because of the bug and will pass once it is fixed. It must call the project's code, be found by the test command, "
    "and fail by an assertion or with an error that the finding names. Change no existing file, and do not fix the "
    "bug. If the code is right, write no test, and say why."
)


@dataclasses.dataclass(frozen=True)
class _Rejection:
    reason: str
    evidence: str = ""
    is_final: bool = False
    """Asking again would only press the worker to make a test fail."""


def reproduce_findings(
    ctx: RunContext, findings: Sequence[Finding], span: Span, raised: Collection[str]
) -> tuple[list[Finding], TfxError | None]:
    """The findings, the first of the serious ones with the outcome of an attempt; and what stopped the attempts.

    Those that an earlier review reproduced have their test run again. `raised` are the ids that reviewers gave today.
    """
    run, failure = ctx.run, None
    wanted = [f for f in findings if is_open(f) and f.severity != "low" and not f.is_reproduced]
    # A resumed run must not count itself a new allowance for those that it has reproduced.
    chosen = run.step("to-reproduce", list[str], lambda: [finding.id for finding in wanted[:MAX_FINDINGS]])
    if untried := [finding.id for finding in wanted if finding.id not in chosen]:
        run.notice(f"--prove tries {MAX_FINDINGS} findings at most, so not {some_of(untried)}")
    taken = {name for finding in findings if finding.reproduction for name in finding.reproduction.files}
    earlier = [finding for finding in findings if finding.is_reproduced and finding.history != "new"]
    outcomes, retested = {}, {}
    discard_scratch_worktrees(run)
    try:
        with contextlib.ExitStack() as stack:
            reproducer = _Reproducer(ctx, span, stack)
            for finding in earlier:
                retested[finding.id] = _retested(finding, reproducer.still_fails(finding), finding.id in raised)
            for finding in (finding for finding in wanted if finding.id in chosen):
                outcomes[finding.id] = reproducer.outcome_for(finding, taken)
                taken.update(outcomes[finding.id].files)
    except TfxError as error:
        failure = error
    save_retests(run.store, run.root, list(retested.values()))
    findings = [retested.get(finding.id, finding) for finding in findings]
    findings = [dataclasses.replace(f, reproduction=outcomes.get(f.id, f.reproduction)) for f in findings]
    save_reproductions(run.store, run.root, [finding for finding in findings if finding.id in outcomes])
    return findings, failure


def _retested(finding: Finding, still_fails: bool | None, is_raised: bool) -> Finding:
    if still_fails is None:
        return dataclasses.replace(finding, notes=[*finding.notes, "its test gives no result on this code"])
    if is_raised:
        outdated = Reproduction(reproduced=False, reason="the test of an earlier review passes now")
        return finding if still_fails else dataclasses.replace(finding, reproduction=outdated)
    if still_fails:
        return dataclasses.replace(finding, history="open", notes=["nobody raised it this time, but its test fails"])
    return dataclasses.replace(finding, history="fixed", notes=["its test passes now"])


class _Reproducer:
    """Makes each worktree when it is first needed, so a resumed run makes none for what it has journalled."""

    def __init__(self, ctx: RunContext, span: Span, stack: contextlib.ExitStack) -> None:
        self._ctx, self._span, self._stack = ctx, span, stack

    def outcome_for(self, finding: Finding, taken: Collection[str]) -> Reproduction:
        return self._ctx.run.step(f"reproduction-{finding.id}", Reproduction, lambda: self._attempt(finding, taken))

    def still_fails(self, finding: Finding) -> bool | None:
        tried = finding.reproduction
        assert tried
        return self._fails_in(self._head, f"prove-{finding.id}-earlier", finding, tried.files, tried.tests)

    @cached_property
    def _commit(self) -> str:
        run, base, head = self._ctx.run, self._span.base, self._span.head
        if base and head and run.request.worktrees and run.request.worktrees.is_untrusted:
            return export.with_settings_of(run.root, base, head)
        if head:
            return head
        base_ref = base_ref_of(run.record)
        self._stack.callback(base_ref.forget)
        return base_ref.catch_up()

    def _worktree(self, name: str, commit: str) -> contextlib.AbstractContextManager[Worktree]:
        is_users_tree = self._span.head is None and name != "base"
        return scratch_worktree(self._ctx.run, name, commit, self._ctx.lanes.settings.limits, borrows=is_users_tree)

    @cached_property
    def _head(self) -> CommitWork:
        return _work_in(self._stack.enter_context(self._worktree("head", self._commit)))

    @cached_property
    def _base(self) -> CommitWork | None:
        base = self._span.base
        return _work_in(self._stack.enter_context(self._worktree("base", base))) if base else None

    @cached_property
    def _baseline(self) -> tuple[Outcome, set[str]]:
        outcome, rewritten = self._run_tests("prove-baseline", self._head, {})
        log = outcome.result.log_path
        if why := why_it_cannot_run(outcome):
            raise TfxError(f"the check could not run: {one_line(why, 300)}", fix="name another with --check")
        if outcome.result.was_stopped or not outcome.report or outcome.report.problem:
            message = "the check does not report the result of each test"
            raise TfxError(message, fix=f"read {log}, and name the test runner's own command with --check")
        return outcome, rewritten

    def _attempt(self, finding: Finding, taken: Collection[str]) -> Reproduction:
        ctx = self._ctx
        _ = self._baseline  # Before any job, so that nothing is paid for if the check cannot run.
        ctx.run.log(f"asking for a test of finding {finding.id}")
        with self._worktree(finding.id, self._commit) as worktree:
            request = first = self._request(finding, worktree, taken)
            for number in range(1, _ATTEMPTS + 1):
                job = ctx.work(dataclasses.replace(request, step=f"{first.step}-{number}"))
                if job.error:
                    raise TfxError(job.error.message, fix=resume_fix(job))
                self._note_if_not_independent(finding, job)
                result = self._judge(finding, job, _work_in(worktree), taken)
                if isinstance(result, Reproduction):
                    return result
                if result.is_final:
                    break
                said = f"That does not count: {result.reason}. Put it right, or delete the test.\n\n{result.evidence}"
                request = dataclasses.replace(first, prompt=f"{first.prompt}\n\n{said}", follows=job, follow_up=said)
        assert isinstance(result, _Rejection)
        return Reproduction(reproduced=False, reason=secrets.masked(result.reason), lane=job.lane)

    def _request(self, finding: Finding, worktree: Worktree, taken: Collection[str]) -> JobRequest:
        ctx, check = self._ctx, self._ctx.run.request.check
        assert check
        # The worktree of an earlier life of the run is gone, and with it what that life's jobs wrote.
        step = f"{SCRATCH}-{finding.id}-{ctx.run.record.resumes}"
        request = job_request(
            ctx, step, "test-engineer", lane=None, task=_TASK, cwd=inside(worktree, check.cwd),
            finding=findings_for_prompt([finding]), test_command=check.command, names_in_use="\n".join(sorted(taken)),
        )  # fmt: skip
        options = sorted(request.options, key=lambda option: ctx.lanes.vendor(option.lane) in finding.vendors)
        return dataclasses.replace(request, options=options, extra=True)

    def _judge(self, finding: Finding, job: Job, work: CommitWork, taken: Collection[str]) -> Reproduction | _Rejection:
        if not work.changed:
            return _Rejection(f"{job.lane} wrote no test: {one_line(answer_of(job), 400)}", is_final=True)
        if problem := _why_not_only_new_tests(work, taken):
            return _Rejection(problem)
        files = {name: (work.folder / name).read_bytes().decode() for name in work.changed}
        (before, usual), name = self._baseline, f"prove-{finding.id}"
        after, rewritten = self._run_tests(name, self._head, files, before)
        failing = [test for test in after.named("failed") if test not in before.tests]
        output = _output(after, failing)
        if edited := sorted(rewritten - usual):
            return _Rejection(f"running its test changes {some_of(edited)}")
        if broken := [test for test in compare(before, after).broken if test in before.tests]:
            return _Rejection(f"its test makes others fail: {some_of(broken)}", output)
        if flaky := [test for test in after.flaky if test not in before.tests]:
            return _Rejection(f"{some_of(flaky)} failed only once in two runs")
        if not failing:
            has_run = any(test not in before.tests for test in after.named("passed"))
            reason = f"the test that {job.lane} wrote passes" if has_run else "the check does not run its test"
            return _Rejection(reason, output, is_final=has_run)
        if problem := _why_not_shown(finding, after, failing):
            return _Rejection(problem, output)
        if self._fails_without_the_code(finding, files, after, failing):
            return _Rejection(
                f"its test fails in the same way without {finding.file}, so it does not test that", output
            )
        check, base = self._ctx.run.request.check, self._base
        return Reproduction(
            reproduced=True,
            lane=job.lane,
            files=files,
            tests=failing,
            output=output,
            fails_on_base=self._fails_in(base, f"{name}-base", finding, files, failing) if base else None,
            check=check.command if check and check.origin == "flag" else None,
            folder=os.path.relpath(check.cwd, self._ctx.run.root) if check else ".",
        )

    def _note_if_not_independent(self, finding: Finding, job: Job) -> None:
        if job.vendor in finding.vendors:
            self._ctx.run.notice(f"no other vendor was left for {finding.id}, so a fresh {job.lane} session tested it")

    def _fails_without_the_code(
        self, finding: Finding, files: Mapping[str, str], after: Outcome, failing: Sequence[str]
    ) -> bool:
        """As a bare `assert False` does, or a test of its own copy of the code."""
        if not (finding.file and is_source(finding.file) and after.report):
            return False
        # A runner may run nothing if another test does not load, or if one that the command names is missing.
        alone = {file: "" for file in after.report.files if is_test_file(file)} | dict(files)
        outcome = self._run_tests(f"prove-{finding.id}-alone", self._head, alone, without=[finding.file])[0]
        return list(_details(outcome, failing)) == list(_details(after, failing))

    def _fails_in(
        self, work: CommitWork, name: str, finding: Finding, files: Mapping[str, str], tests: Sequence[str]
    ) -> bool | None:
        """None if the tests neither pass there nor fail as the finding says."""
        outcome = self._run_tests(name, work, files)[0]
        if failing := [test for test in tests if outcome.tests.get(test) == "failed"]:
            return None if _why_not_shown(finding, outcome, failing) else True
        return False if all(outcome.tests.get(test) == "passed" for test in tests) else None

    def _run_tests(
        self,
        name: str,
        work: CommitWork,
        files: Mapping[str, str],
        before: Outcome | None = None,
        without: Sequence[str] = (),
    ) -> tuple[Outcome, set[str]]:
        """The check in a copy of the work that also has `files`, and the source files that differ afterwards."""
        run = self._ctx.run
        assert run.request.check
        scratch = run.record.folder / "copies"
        added = {file: Original(stat.S_IFREG | 0o644, text.encode()) for file, text in files.items()}
        with copy_of(work, scratch / run.root.name, {**dict.fromkeys(without), **added}) as copy:
            check = dataclasses.replace(run.request.check.moved(run.root, copy), copied_from=str(work.folder))
            outcome = Examiner(check, self._ctx.check, scratch).run_here(name, before)
            differing = split_paths(git(copy, *work.git_options, "diff", "-z", "--name-only", "HEAD", "--"))
        return outcome, set(filter(is_source, differing))


def _work_in(worktree: Worktree) -> CommitWork:
    return CommitWork(worktree.path, str(worktree.tip()), worktree.git_options, worktree.provided, worktree.originals)


def _why_not_only_new_tests(work: CommitWork, taken: Collection[str]) -> str | None:
    if existing := [name for name in work.changed if work.original(name)]:
        return f"the worker changed {some_of(existing)}, and may only add tests"
    if others := [name for name in work.changed if not _is_plain_test(work.folder, name)]:
        return f"the worker added more than tests: {some_of(others)}"
    if in_use := [name for name in work.changed if name in taken]:
        return f"another finding's test is called {some_of(in_use)}"
    paths = [work.folder / name for name in work.changed]
    if len(paths) > MAX_FILES or sum(path.stat().st_size for path in paths) > MAX_BYTES:
        return f"its test has over {counted(MAX_FILES, 'file')} or {MAX_BYTES // 1000} kB"
    for name, path in zip(work.changed, paths, strict=True):
        text = path.read_bytes().decode(errors="replace")
        if "\0" in text or text.encode() != path.read_bytes():
            return f"{name} is not UTF-8 text"
        if secrets.holds_secret(text):
            return f"{name} has something like a key or password in it"
    return None


def _is_plain_test(folder: Path, name: str) -> bool:
    """Not a file that a runner loads by itself, since that could change what every test does."""
    is_loaded = is_runner_setting(name) or Path(name).name == "conftest.py" or "__mocks__" in Path(name).parts
    return is_test_file(name) and not is_loaded and stat.S_ISREG((folder / name).lstat().st_mode)


def _details(outcome: Outcome, tests: Sequence[str]) -> Iterator[tuple[str, str]]:
    return ((test, outcome.report.details.get(test, "") if outcome.report else "") for test in tests)


def _why_not_shown(finding: Finding, outcome: Outcome, failing: Sequence[str]) -> str | None:
    # A Go test fails with its subtest, and has no output of its own.
    own = [test for test in failing if not any(other.startswith(f"{test}/") for other in failing)]
    return next(filter(None, (why_not_shown(finding, test, detail) for test, detail in _details(outcome, own))), None)


def _output(outcome: Outcome, failing: Sequence[str]) -> str:
    text = "\n\n".join(detail for _, detail in _details(outcome, failing) if detail) or outcome.output
    return secrets.masked(text)[-_OUTPUT_CHARS:]
