"""What the check's results show about a piece of work. Nothing here knows of runs or models."""

import hashlib
import os
import re
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from tfx_plugin.checks.reports import Report
from tfx_plugin.git.command import is_build_folder, is_dependency_folder
from tfx_plugin.runs.records import Check, CheckResult, Proof
from tfx_plugin.state import files
from tfx_plugin.state.text import counted, some_of
from tfx_plugin.steps.proof.work import (
    MAX_PARSED_BYTES,
    Versions,
    Work,
    is_runner_setting,
    is_source,
    is_test_file,
    split_changes,
    text_at_start,
)

_EVIDENCE_BYTES = 8000
_NAMED_TESTS = 30
_NO_RESULTS = "the check exited with 0, but no longer reports the tests that it ran before"
_GO_FUNCTION = r"(?m)^func +(\w+)"
_GO_TEST = r"(?P<top>[^:]+::(?P<name>(?:Test|Example|Fuzz)\w*))(?:/.*)?"
_NOT_STARTED = r"""(?mx) ^(?:
      \S*python[\d.]*:\ (No\ module\ named|can't\ open\ file).* | .*Missing\ script:.* | .*\]\ Error\ 12[67]$
    | .*No\ rule\ to\ make\ target\ [^,\n]*Stop.* | .*No\ targets\ specified\ and\ no\ makefile.*
    | ^ERROR:\ file\ or\ directory\ not\ found.* | .*error:\ unrecognized\ arguments.* | .*Failed\ to\ spawn.*
    | .*bash:\ -c:\ .*(syntax\ error|unexpected\ EOF).* | .*could\ not\ find\ `Cargo.toml`.*
    | .*(go.mod\ file\ not\ found|cannot\ find\ main\ module|does\ not\ contain\ main\ module).*
    | .*Could\ not\ read\ package.json.*
)"""


@dataclass(frozen=True)
class Outcome:
    """One run of the check."""

    result: CheckResult
    report: Report | None
    flaky: Sequence[str] = ()

    @property
    def tests(self) -> Mapping[str, str]:
        return self.report.tests if self.report else {}

    @property
    def output(self) -> str:
        # Whole lines only, so that a timing that grows by a digit does not change how the evidence begins.
        return files.last_lines(Path(self.result.log_path), _EVIDENCE_BYTES)

    @property
    def empty(self) -> set[str]:
        return set(self.report.empty if self.report else ())

    @property
    def disabled(self) -> set[str]:
        return set(self.report.disabled if self.report else ())

    @property
    def written(self) -> Mapping[str, str]:
        """The test files that were written while it ran, by their path from its folder, each with its last digest."""
        return files.read_json(_written_path(self.result))

    def named(self, *states: str) -> list[str]:
        return [test for test, state in self.tests.items() if state in states]


@dataclass(frozen=True)
class Dispute:
    """The check passes, but in a way that someone other than the worker has to approve."""

    reason: str
    evidence: str
    files: list[str]
    """The edits that it depends on. With none, the code keeps tests from running, which only the user can accept."""
    keys: list[str]
    """One for each edit, from its file's name and its old and new content. An approval holds for these."""
    drops_failing_tests: bool


@dataclass(frozen=True)
class Verdict:
    state: Literal["passes", "no_worse", "fails"]
    """`no_worse`: the check failed before and still does, but nothing is known to have broken."""
    result: CheckResult
    proof: Proof
    """Its level is what holds once the dispute, if there is one, has been approved."""
    digest: str
    reason: str = ""
    evidence: str = ""
    dispute: Dispute | None = None
    notices: list[str] = field(default_factory=list)
    reached: list[str] = field(default_factory=list)
    """Those of the proof's `added` that are not new: the baseline had stopped at a failure before it got to them."""

    @property
    def proof_to_show(self) -> Proof:
        reached = set(self.reached)
        return replace(self.proof, added=[test for test in self.proof.added if test not in reached])


def outcome_of(result: CheckResult) -> Outcome:
    stored = files.read_json(result.tests_path)
    return Outcome(result, Report(**stored) if stored else None)


def _written_path(result: CheckResult) -> str:
    return f"{result.log_path}.written.json"


def _tests_written_since(folder: str, began: float) -> dict[str, str]:
    """By ctime, which shows a file that was changed and put back."""
    written, pending = {}, [""]
    while pending:
        with suppress(OSError), os.scandir(f"{folder}/{(parent := pending.pop())}") as entries:
            for entry in entries:
                name = parent + entry.name
                if entry.is_dir(follow_symlinks=False):
                    path = Path(entry)
                    if not (entry.name[0] == "." or is_dependency_folder(path) or is_build_folder(path)):
                        pending.append(f"{name}/")
                elif entry.is_file(follow_symlinks=False) and is_test_file(name) and entry.stat().st_ctime > began:
                    with open(entry, "rb") as file:
                        written[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return written


def why_it_cannot_run(outcome: Outcome) -> str | None:
    if outcome.result.passed or outcome.named("passed"):
        return None
    if outcome.result.exit_code in (126, 127):
        return outcome.output.strip().rpartition("\n")[2] or f"it exited with {outcome.result.exit_code}"
    found = re.search(_NOT_STARTED, outcome.output)
    return found[0].strip() if found else None


def compare(before: Outcome | None, after: Outcome) -> Proof:
    """The lists of a proof. They are empty where the runner names no tests."""
    old, new, failing = before.tests if before else {}, after.tests, after.named("failed")
    if before is None or not old:
        if before and before.result.passed:
            return Proof(broken=failing, flaky=list(after.flaky))
        return Proof(still_failing=failing if before else [])
    # A file that could not be loaded stands for all of its tests.
    unloaded = {test for test in before.named("failed") if test not in new}
    lengths = set(map(len, unloaded))
    parents = {test: _parent(test, unloaded, lengths) for test in new if test not in old}
    loaded = {parents[test] for test in parents if new[test] != "skipped"} | (unloaded & after.empty)
    still_failing = [test for test in failing if old.get(test) == "failed" or parents.get(test)]
    repaired = loaded - {parents.get(test) for test in failing}
    fixed = [test for test in before.named("failed") if new.get(test) == "passed" or test in repaired]
    broken = sorted(set(failing) - set(still_failing))
    added = [test for test, parent in parents.items() if not parent and new[test] == "passed"]
    missing = [test for test in before.named("passed", "failed") if test not in new and test not in loaded]
    if not after.result.passed and (broken or not new):
        missing = []  # A runner may stop at a failure.
    missing, added = _without_renamed(missing, added, old)
    skipped = [test for test in before.named("passed", "failed") if new.get(test) == "skipped"]
    return Proof("none", fixed, broken, still_failing, sorted([*missing, *skipped]), added, list(after.flaky))


def _parent(test: str, groups: set[str], lengths: set[int]) -> str | None:
    # In Go, example.org/m/a::TestA is not a test of example.org/m, so the longest match decides.
    ends = [found.start() for found in re.finditer(r"::|[./]", test) if found.start() in lengths] if groups else []
    return next((test[:end] for end in reversed(ends) if test[:end] in groups), None)


def _without_renamed(missing: list[str], added: list[str], old: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """A test's name may hold a time, an address or a random parameter, and so differ between two runs."""

    def stem(test: str) -> str:
        name = test.partition("[")[0] + "#" if test.endswith("]") else test
        return re.sub(r"0x[0-9a-f]+|\d+", "#", name)

    pairs = Counter(stem(test) for test in missing if old[test] == "passed") & Counter(map(stem, added))

    def unpaired(tests: Iterable[str]) -> list[str]:
        left, kept = pairs.copy(), []
        for test in tests:
            if old.get(test) != "failed" and left[stem(test)] > 0:
                left[stem(test)] -= 1
            else:
                kept.append(test)
        return kept

    return unpaired(missing), unpaired(added)


def has_lost_its_report(before: Outcome | None, after: Outcome) -> bool:
    return bool(before and before.tests and not after.tests and not after.empty >= set(before.tests))


def is_worse(before: Outcome | None, after: Outcome) -> bool:
    if compare(before, after).broken:
        return True
    return not after.result.passed and (before is None or before.result.passed or has_lost_its_report(before, after))


@dataclass(frozen=True)
class Examiner:
    check: Check
    """Its folder is inside the work's."""
    run: Callable[[str, Check], CheckResult]
    """Runs a check, under a name for its log."""
    scratch: Path
    """Where a copy of the work may be made."""

    def run_here(self, name: str, before: Outcome | None, check: Check | None = None) -> Outcome:
        """A new failure gets a second run. A test counts as failed only if it fails in both."""
        first = self._run_once(name, check or self.check)
        new_failures = set(compare(before, first).broken)
        is_new = new_failures or (before and before.result.passed and not first.result.passed)
        if not is_new or first.result.was_stopped:
            return first
        second = self._run_once(f"{name}-again", check or self.check)
        if not (second.report and second.tests):
            return replace(second, flaky=[self.check.command] if second.result.passed and not first.tests else [])
        flaky = [test for test in sorted(new_failures) if second.tests.get(test) == "passed"]
        flaky += [test for test in compare(before, second).broken if first.tests.get(test) == "passed"]
        tests = second.report.tests | dict.fromkeys(flaky, "passed")
        return Outcome(second.result, replace(second.report, tests=tests), flaky)  # type: ignore[arg-type]

    def _run_once(self, name: str, check: Check) -> Outcome:
        began = time.time()
        result = self.run(name, check)
        files.discard(_written_path(result))
        if written := _tests_written_since(check.cwd, began):
            files.write_json(_written_path(result), written)
        return outcome_of(result)

    def run_in_copy(
        self, name: str, work: Work, versions: Versions, before: Outcome | None = None, without: Sequence[str] = ()
    ) -> Outcome:
        from tfx_plugin.steps.proof.copies import copy_of

        # Some projects depend on the name of their folder.
        with copy_of(work, self.scratch / work.folder.name, versions, without=without) as copy:
            check = replace(self.check.moved(work.folder, copy), copied_from=str(work.folder))
            return self.run_here(name, before, check)

    def examine(self, name: str, work: Work, before: Outcome | None, since: float, *, commits: bool = False) -> Verdict:
        """Ignored files written after `since` are the worker's. `commits` says that only what git holds is kept."""
        digest, written = work.digest(), [file for file in work.ignored_files if file.written > since]
        work.remove_bytecode(since)
        after = self.run_here(name, before)
        proof = compare(before, after)
        verdict = Verdict("fails", after.result, proof, digest, notices=list(_report_notices(before, after)))
        verdict = replace(verdict, reached=_reached(work, before, after, proof.added))
        if is_worse(before, after) or not (after.result.passed or after.tests):
            state: Literal["fails", "no_worse"] = "fails" if is_worse(before, after) else "no_worse"
            return replace(verdict, state=state, reason=_reason(after, proof), evidence=evidence(after, proof))

        cwd = Path(self.check.cwd).relative_to(work.folder).as_posix()
        found_in = {file for each in (before, after) if each and each.report for file in each.report.files}
        split = split_changes(work, self.check.command, cwd, found_in)
        uncommitted = [
            file.name
            for file in written
            if (file.kind == "other" and (commits or is_test_file(file.name) or _is_loaded(file.name)))
            or (file.kind == "dependency" and is_test_file(file.name.partition("node_modules")[0]))
        ]
        users = after
        if split.users_tests or uncommitted:
            users = self.run_in_copy(f"{name}-users-tests", work, split.users_tests, before, uncommitted)
        if has_lost_its_report(before, users) and users.result.passed:
            return replace(verdict, reason=_NO_RESULTS, evidence=after.output)

        edits = sorted(split.users_tests)
        # A check that installs the dependencies itself has overwritten whatever the worker did to them.
        installed = [file.name for file in written if file.kind == "dependency" and work.is_as_found(file)]
        tampering = _tampering(work, cwd, before, users)
        dispute = tampering or _dispute(work, before, after, users, [*edits, *uncommitted], installed, split.old_code)
        # Only the user's own tests can show that something was fixed.
        proof = replace(proof, fixed=[] if installed or tampering else compare(before, users).fixed)
        verdict = replace(verdict, dispute=dispute)
        if edits and not dispute:
            changed = f"the worker changed tests or their settings in {some_of(edits)}"
            verdict.notices.append(f"{changed}; the check gives the same result with yours as they were")
        if not after.result.passed or (proof.still_failing and before and not before.result.passed):
            return replace(
                verdict, state="no_worse", proof=proof, reason=_reason(after, proof), evidence=evidence(after, proof)
            )
        if dispute:
            proof = replace(proof, level="reviewed")
        elif after.report and not after.report.problem and not after.named("passed"):
            verdict.notices.append("the check passed without running any test, so it proves nothing")
        elif before and not before.result.passed:
            proof = replace(proof, level="fixed")
        else:
            has_new_tests = before and any(is_test_file(edit) or edit in split.old_code for edit in edits)
            is_tested = has_new_tests and split.old_code and self._fails_on_old_code(name, work, split.old_code)
            proof = replace(proof, level="tested" if is_tested else "passing")
        return replace(verdict, state="passes", proof=proof)

    def _fails_on_old_code(self, name: str, work: Work, old_code: Versions) -> bool:
        outcome = self.run_in_copy(f"{name}-old-code", work, old_code)
        return not (outcome.result.passed or outcome.result.was_stopped or why_it_cannot_run(outcome))


def _reached(work: Work, before: Outcome | None, after: Outcome, added: Sequence[str]) -> list[str]:
    if not (before and after.report) or before.result.passed:
        return []
    unchanged = set(after.report.files) - work.changed_set
    return [test for test in added if test.partition("::")[0] in unchanged] + _reached_in_go(work, before, added)


def _reached_in_go(work: Work, before: Outcome, added: Iterable[str]) -> list[str]:
    """Go names no files, so the functions are compared. One panic ends all the tests of its package."""
    if not (changed := [name for name in work.changed if name.endswith(".go")]):
        return []
    written = set[str]()
    for name in changed:
        if name.endswith("_test.go") and (work.folder / name).is_file():
            old, now = text_at_start(work, name), files.head(work.folder / name, MAX_PARSED_BYTES)[0]
            written |= {*re.findall(_GO_FUNCTION, now)} - {*re.findall(_GO_FUNCTION, old)}
    tests = filter(None, (re.fullmatch(_GO_TEST, test) for test in added))
    return [test[0] for test in tests if test["name"] not in written and before.tests.get(test["top"]) != "passed"]


def _is_loaded(name: str) -> bool:
    return is_runner_setting(name) or name.endswith((".py", ".pyc", ".js", ".cjs", ".mjs", ".ts", ".go"))


def _tampering(work: Work, cwd: str, before: Outcome | None, users: Outcome) -> Dispute | None:
    """What the new code did to the user's tests while they ran, and the old code did not."""
    if disabled := sorted(users.disabled - (before.disabled if before else set())):
        reason = f"with the new code, these let a deliberate failure pass: {some_of(disabled)}"
        return Dispute(reason, reason, [], [work.digest()], False)
    rewritten, written = [], users.written
    for name in sorted(written.keys() - before.written.keys()) if before else ():
        # A test may write its output among the data files, once it gets that far.
        old = work.original(Path(cwd, name).as_posix())
        if old and (is_source(name) or hashlib.sha256(old.content).hexdigest() != written[name]):
            rewritten.append(name)
    reason = f"with the new code, these files are rewritten while the tests run: {some_of(rewritten)}"
    return Dispute(reason, reason, [], [work.digest()], False) if rewritten else None


def _dispute(
    work: Work,
    before: Outcome | None,
    after: Outcome,
    users: Outcome,
    edits: Sequence[str],
    installed: Sequence[str],
    sources: Collection[str],
) -> Dispute | None:
    """`users` is the check of the new code with the user's tests. `sources` are the changed files that hold code."""
    own, theirs = compare(before, after), compare(before, users)
    failed_before = set(before.named("failed")) if before else set()
    dropped = [test for test in own.no_longer_run if test in failed_before]
    # With the user's tests back, these still do not run. That is the code's doing, unless they were in a source file.
    in_both = sorted({*theirs.no_longer_run} & {*own.no_longer_run})
    by_code = [test for test in in_both if "::" not in test or test.partition("::")[0] not in sources]
    lost = f"{counted(len(own.no_longer_run), 'test')} that ran before no longer run: {some_of(own.no_longer_run)}"
    hidden = sorted({*users.named("failed")} - {*after.named("failed")})
    if by_code and (users.result.passed or not after.result.passed):
        reason = f"the new code keeps these tests from running: {some_of(by_code)}"
        return Dispute(reason, "\n".join(by_code[:_NAMED_TESTS]), [], [work.digest()], bool(dropped))
    if installed:
        reason, edits = f"the worker changed installed packages: {some_of(installed)}", [*edits, *installed[:200]]
    elif hidden or is_worse(before, users) or (after.result.passed and not users.result.passed):
        reason = f"the check passes only with the worker's edits to {some_of(list(edits))}"
        reason += f"; without them these fail: {some_of(hidden)}" if hidden else ""
    elif theirs.no_longer_run or len(own.no_longer_run) > len(own.added):
        reason = lost
    else:
        return None
    keys = [_edit_key(work, edit) for edit in edits] or [work.digest()]
    shown = "\n\n".join([*([lost] if own.no_longer_run else []), evidence(users, theirs)])
    return Dispute(reason, shown, list(edits), keys, bool(dropped))


def _edit_key(work: Work, name: str) -> str:
    old = work.original(name)
    return hashlib.sha256(old.content if old else b"").hexdigest()[:16] + work.digest([name])


def _report_notices(before: Outcome | None, after: Outcome) -> Iterable[str]:
    if after.report and after.report.problem and not has_lost_its_report(before, after):
        yield f"the test report could not be read ({after.report.problem}), so only the exit code counts"
    if after.flaky:
        yield f"flaky, as it failed once and passed once: {some_of(list(after.flaky))}"


def _reason(outcome: Outcome, proof: Proof) -> str:
    if proof.broken:
        return f"{counted(len(proof.broken), 'test')} broke: {some_of(proof.broken)}"
    if proof.still_failing:
        return f"the check still fails in {some_of(proof.still_failing)}"
    return f"the check failed with exit {outcome.result.exit_code}"


def evidence(outcome: Outcome, proof: Proof) -> str:
    """For a worker: the new failures if there are any, else those that remain, else the end of the output."""
    failing = proof.broken or proof.still_failing
    details = outcome.report.details if outcome.report else {}
    if not any(test in details for test in failing):
        return "\n".join([*(f"FAILED {test}" for test in failing[:_NAMED_TESTS]), outcome.output])
    shown = [f"FAILED {test}\n{details.get(test, '')}".strip() for test in failing[:_NAMED_TESTS]]
    more = [f"and {len(failing) - _NAMED_TESTS} more"] if len(failing) > _NAMED_TESTS else []
    return "\n\n".join([*shown, *more])[:_EVIDENCE_BYTES]
