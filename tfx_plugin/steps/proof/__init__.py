"""The proof step, which every flow that writes goes through: the baseline before the work, and the verdict after it."""

import contextlib
import hashlib
import itertools
import math
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tfx_plugin import sandbox
from tfx_plugin.git.command import git, is_repository, split_paths
from tfx_plugin.runs.context import RunContext
from tfx_plugin.runs.lookup import undone_by
from tfx_plugin.runs.process import explain_failure
from tfx_plugin.runs.records import QUEUE_FLOW, Check, CheckResult, Proof, Request, RunRecord, decode, encode
from tfx_plugin.runs.run import PARENT_JOBS, NotDone, Run, pauses_of
from tfx_plugin.runs.store import Store
from tfx_plugin.snapshots import Snapshots
from tfx_plugin.state import files, paths
from tfx_plugin.state.text import one_line, some_of
from tfx_plugin.steps.proof.verdict import (
    Examiner,
    Outcome,
    Verdict,
    compare,
    evidence,
    has_lost_its_report,
    is_worse,
    outcome_of,
    why_it_cannot_run,
)
from tfx_plugin.steps.proof.work import CommitWork, SnapshotWork, Work, is_source

if TYPE_CHECKING:
    from tfx_plugin.git.worktrees import Worktree

FOUND_CHECK_SECONDS = 120
"""A check that the user did not ask for is dropped if its baseline takes longer."""
_RECENT_RUNS = 50
_REUSE_SECONDS, _REUSED_RESULTS = 3600, 8
_CHANGING_VARIABLES = {"_", "PWD", "OLDPWD", "SHLVL", PARENT_JOBS}
_MISSING_FILE = (
    r"No module named|Cannot find (module|package)|No such file or directory|ENOENT|command not found"
    r"|Failed to (resolve (entry|import)|load url)|Could not resolve [\"']"
)
_START = "proof-start"


@dataclass(frozen=True)
class AttemptFailure:
    reason: str
    evidence: str
    fix: str
    advice: str = "Find the cause and fix it."
    is_partial: bool = False
    """The work helps and breaks nothing, but the check still has failures that it had before."""
    changed_nothing: bool = False


Judge = Callable[[str, bool], AttemptFailure | None]
"""Looks at the work as it stands. It is given a label for its steps, and whether the worker is out of attempts."""


@dataclass(frozen=True)
class Baseline:
    result: CheckResult | None
    idle_digest: str
    """That of work in which nothing has changed but what the check itself writes."""
    dropped: str = ""
    """Why a check that triflux found cannot be used."""


class _Baselines:
    """How the check did before the work: from the journal, from a recent run on the same files, or by running it."""

    def __init__(self, ctx: RunContext, look: Callable[[], Work], *, commits: bool) -> None:
        self._ctx, self._look, self._commits = ctx, look, commits

    def get(self, *, must_run: bool = True) -> Baseline:
        """Workers that start from the same commit share one, so its step is not a worker's own."""
        run, work = self._ctx.run, self._look()
        check = run.request.check
        if check is None or not check.has_baseline:
            return Baseline(None, work.digest([]))
        if saved := run.store.step(run.id, _baseline_step(work)):
            return decode(Baseline, saved)
        run.log("running the check before the work")
        baseline = self._run(check, work, must_run)
        run.store.save_step(run.id, _baseline_step(work), encode(baseline))
        return baseline

    def _has_begun(self) -> bool:
        """Whether there is work already, which may have brought what the check needs."""
        run = self._ctx.run
        return bool(run.store.jobs(run.id) or run.request.continues or self._commits or _unfinished_runs(run))

    def _run(self, check: Check, work: Work, must_run: bool) -> Baseline:
        is_found, name, began = check.origin == "found", _baseline_step(work), time.time()
        examiner, idle_digest = _examiner(self._ctx, work, FOUND_CHECK_SECONDS if is_found else None), work.digest([])
        try:
            if work.changed:
                outcome = examiner.run_in_copy(name, work, {file: work.original(file) for file in work.changed})
            elif reused := self._reused(work, key := self.reuse_key(work)):
                self._ctx.run.log("reused the check's last result, as nothing has changed since")
                outcome = outcome_of(reused)
            else:
                outcome = examiner.run_here(name, None)
                idle_digest = self._look().digest()
                if not why_it_cannot_run(outcome):
                    self.keep_for_reuse(key, outcome.result, began)
        except sandbox.Unavailable as error:
            if not is_found:
                raise
            return Baseline(None, idle_digest, f"`{check.command}` cannot run: {error.message}; {error.fix}")
        problem = self._problem(work, outcome)
        if is_found and outcome.result.was_stopped:
            problem = f"it took over {FOUND_CHECK_SECONDS} s", "pass it, or a faster one, with --check"
        elif is_found and outcome.report and not (problem or outcome.report.problem or outcome.tests):
            problem = "it finds no tests", "name another with --check"
        if problem and is_found:
            return Baseline(None, idle_digest, f"`{check.command}` cannot be used: {problem[0]}; {problem[1]}")
        if problem and must_run and not (work.changed and self._has_begun()):
            _record(self._ctx.run, outcome.result, Proof(), None)
            raise NotDone("failed", f"the check could not run: {problem[0]}", fix=problem[1])
        return Baseline(outcome.result, idle_digest)

    def _problem(self, work: Work, outcome: Outcome) -> tuple[str, str] | None:
        """Why no work could make the check pass, and what to do about it."""
        run = self._ctx.run
        why, needs = why_it_cannot_run(outcome), _withheld(run, outcome)
        if needs and not outcome.named("passed"):
            return needs.removesuffix("."), f"its output is in {outcome.result.log_path}"
        if needs:
            run.notice(needs)
        missing = _missing_file(outcome)
        if missing and work.folder != run.root and run.request.check and not run.request.fleet:
            at_home = outcome_of(self._ctx.check("baseline-in-your-tree", run.request.check))
            if not _missing_file(at_home):
                fix = "name the ignored files that it needs in .worktreeinclude, or have the check build them"
                return f"a worktree lacks something that your tree has: {one_line(missing, 200).rstrip('.')}", fix
        if why:
            return one_line(why, 300), "correct the command; if the task is to create it, pass --no-baseline"
        return None

    def reuse_key(self, work: Work) -> str | None:
        request = self._ctx.run.request
        if not (isinstance(work, SnapshotWork) and request.check) or request.fleet:
            return None
        env = sorted(item for item in os.environ.items() if item[0] not in _CHANGING_VARIABLES)
        ignored = sorted(name for name, kind in work.ignored.items() if kind != "cache")
        check = (request.check.command, request.check.cwd, request.check.junit, request.sandbox)
        return hashlib.sha256(ascii((work.content_id, check, env, ignored)).encode()).hexdigest()

    def _reused(self, work: Work, key: str | None) -> CheckResult | None:
        entry = files.read_json(self._reuse_path()).get(key or "")
        if not entry or time.time() - entry["began"] > _REUSE_SECONDS:
            return None
        result = decode(CheckResult, entry["result"])
        is_stale = any(file.written > entry["began"] for file in work.ignored_files)
        return None if is_stale or not os.path.exists(result.log_path) else result

    def keep_for_reuse(self, key: str | None, result: CheckResult, began: float) -> None:
        # Outside the strictest sandbox, a failure may be that of a server which is up by the next run.
        if key and not result.was_stopped and (result.passed or self._ctx.run.request.sandbox.access == "write"):
            kept = files.read_json(self._reuse_path()) | {key: {"began": began, "result": encode(result)}}
            files.try_write_json(self._reuse_path(), dict(list(kept.items())[-_REUSED_RESULTS:]))

    def _reuse_path(self) -> str:
        return os.path.join(paths.state_dir(), "checks", hashlib.sha256(os.fsencode(self._ctx.run.root)).hexdigest())


class Prover:
    """A `Judge` for the work in one folder. `look` gives that work as it is now."""

    def __init__(self, ctx: RunContext, look: Callable[[], Work], *, ready: float = 0, commits: bool = False) -> None:
        """Ignored files from before `ready` are not the worker's. `commits`: only what git holds will be kept."""
        self._ctx, self._look, self._ready, self._commits = ctx, look, ready, commits
        self.verdict: Verdict | None = None
        self.allows_no_change = False
        self.is_repeat = False
        """The tree has changed since it passed."""
        self.needs_failing_test = False
        """Where the runner names tests, work is `tested` only if one that passes now fails on the old code."""
        self.tolerates_old_failures = True
        """With a check that the user did not name, what failed before the work is not the worker's to fix."""
        self.needs_work_while_failing = False
        """Old failures are tolerated only beside a change: without one, they may well be the task."""
        self._baselines = _Baselines(ctx, look, commits=commits)
        self._has_warned = self._has_worked = self._was_idle = False
        self._last_digest: str | None = None
        self._caveat = ""

    def baseline(self, *, must_run: bool = True) -> Outcome | None:
        """The check before the work. Call it before the first job, so that nothing is paid for if it cannot run."""
        baseline = self._baselines.get(must_run=must_run)
        if baseline.dropped:
            self._ctx.run.notice(f"unverified, because {baseline.dropped}")
            self._ctx.run.request = replace(self._ctx.run.request, check=None)
        if not (baseline.result and (check := self._ctx.run.request.check)):
            return None
        outcome = outcome_of(baseline.result)
        self._ctx.failing_before = None if outcome.result.passed else _failing_before(check, outcome)
        return outcome

    def required_baseline(self, *, must_pass: bool = False) -> Outcome | None:
        """For a flow that cannot go on unverified. With `must_pass`, a later failure has to be the work's doing."""
        outcome, check = self.baseline(), self._ctx.run.request.check
        if check is None:
            raise NotDone("failed", f"a {self._ctx.run.request.flow} run needs a check", fix="pass one with --check")
        if outcome and must_pass:
            run, passed = self._ctx.run, outcome.result.passed
            if run.record.check is None:  # A resumed run may have a later verdict.
                _record(run, outcome.result, compare(outcome, outcome), None if passed else False)
            if not (passed or (check.origin == "found" and outcome.named("passed"))):
                message = f"before any change, the check failed with exit {outcome.result.exit_code}"
                raise NotDone("failed", message, fix=f"read {outcome.result.log_path}; `tfx qa` can fix it")
        return outcome

    def first_failure(self) -> AttemptFailure | None:
        """What is wrong before any work, for a flow whose task is to make the check pass."""
        outcome = self.required_baseline()
        assert outcome
        if failure := self._failure_in_first_format("first"):
            return failure
        if self._earlier_runs():  # The baseline is not of the tree as it stands.
            return self("first", is_last=False)
        result, proof = outcome.result, compare(outcome, outcome)
        _record(self._ctx.run, result, replace(proof, level="passing" if result.passed else "none"), result.passed)
        self._note_checked(self._look(), by_baseline=True)
        self._ctx.failing_before = None
        reason = f"the check failed with exit {result.exit_code}"
        return None if result.passed else AttemptFailure(reason, evidence(outcome, proof), f"read {result.log_path}")

    def __call__(self, label: str, is_last: bool = True) -> AttemptFailure | None:
        run, before = self._ctx.run, self.baseline()
        if (check := run.request.check) is None:
            return None
        if failure := self._failure_in_first_format(label):
            return failure
        run.withdraw_notice(self._caveat)  # It was about an earlier attempt, which another judge sent back.
        idle_digest, previous = self._baselines.get().idle_digest, self.verdict
        verdict = self._current_verdict(label)
        changed_nothing = verdict.digest == (self._last_digest or idle_digest)
        self._has_worked = verdict.digest != idle_digest and (self._has_worked or not changed_nothing)
        if changed_nothing and previous and previous.state != "passes" and verdict.state == "passes":
            verdict = _with_flaky(verdict, previous)
        self.verdict, self._last_digest = verdict, verdict.digest
        _record(run, verdict.result, replace(verdict.proof_to_show, level="none"), False)
        for notice in verdict.notices:
            run.notice(notice)
        # Format 1 had passed this work, which no longer counts as a change if the user has since edited its files.
        may_be_idle = self.allows_no_change or run.store.step(run.id, run.qualified(f"check-{label}")) is not None
        if verdict.state == "passes" and not (self._has_worked or may_be_idle):
            self._end_unchanged(check, before, verdict)
            return None
        is_tolerant = check.origin == "found" and self.tolerates_old_failures
        if is_tolerant and verdict.state == "no_worse" and not (self._has_worked or may_be_idle):
            is_tolerant = self._tolerates_idleness(is_last=is_last)
        if verdict.state != "passes" and not (is_tolerant and (verdict.state == "no_worse" or before is None)):
            # What the check itself has just written is not the next attempt's work.
            self._last_digest = run.step(f"checked-{label}", str, lambda: self._look().digest())
            return replace(self._failure(verdict, before), changed_nothing=changed_nothing)
        if failure := self._settle_dispute(verdict, is_last=is_last):
            return failure
        if verdict.state == "passes":
            self._ctx.failing_before = None
        else:
            reason = verdict.reason + ", as it did before the work" * (before is not None)
            self._caveat = f"unverified, because {reason}; read {verdict.result.log_path}"
            run.notice(self._caveat)
        self.record_verdict(verdict)
        return None

    def is_untouched(self) -> bool:
        work = self._look()
        return not work.changed or work.digest() == self._baselines.get().idle_digest

    def examine(self, label: str) -> Verdict:
        """The verdict alone: nothing is recorded in the receipt, and no model is asked."""
        return self._ctx.run.step(f"proof-{label}", Verdict, lambda: self._examine(label))

    def record_verdict(self, verdict: Verdict) -> None:
        is_judged = verdict.proof.level != "none" or bool(verdict.proof.still_failing)
        verified = verdict.proof.level != "none" if is_judged else None
        _record(self._ctx.run, verdict.result, verdict.proof_to_show, verified)

    def pass_on_as_baseline(self, commit: str) -> None:
        """The accepted work has become this commit, so further work on top of it needs no baseline of its own."""
        if self.verdict:
            run, work = self._ctx.run, CommitWork(self._ctx.run.root, commit)
            run.store.save_step(run.id, _baseline_step(work), encode(Baseline(self.verdict.result, work.digest([]))))

    def confirm(self, label: str, expected: CheckResult) -> str | None:
        """Run the check on work that has landed. Returns how it does worse here than where it was proven."""
        run, proven = self._ctx.run, outcome_of(expected)

        def check() -> Verdict:
            work, self._ctx.tree.is_unproven = self._look(), False
            self._note_checked(work)
            work.remove_bytecode(math.inf)
            now = _examiner(self._ctx, work).run_here(f"check-{label}", proven)
            proof, is_bad = compare(proven, now), is_worse(proven, now) or has_lost_its_report(proven, now)
            if is_bad and run.request.check and run.request.check.origin == "found":
                is_bad = is_worse(self.baseline(must_run=False), now)
            reason = f"fails in {some_of(proof.broken)}" if proof.broken else f"fails with exit {now.result.exit_code}"
            return Verdict("fails" if is_bad else "passes", now.result, proof, "", reason)

        verdict = run.step(f"proof-{label}", Verdict, check)
        run.update(check=verdict.result)
        if verdict.state == "fails" or not verdict.result.passed:
            run.update(verified=False, proof=replace(run.record.proof or Proof(), level="none"))
        return verdict.reason if verdict.state == "fails" else None

    def _current_verdict(self, label: str) -> Verdict:
        """A resumed run replays the verdicts that it acted on. The one that stopped it may no longer hold."""
        run, step = self._ctx.run, self._ctx.run.qualified(f"proof-{label}")
        is_replayed, verdict = run.store.step(run.id, step) is not None, self.examine(label)
        last_steps = [job.step for job in run.store.jobs(run.id) if job.access != "read"][-1:]
        is_unsettled = verdict.state != "passes" or verdict.dispute
        if is_replayed and is_unsettled and last_steps in ([], [run.qualified(label)]) and not self._commits:
            verdict = self._examine(f"{label}-resumed-{run.record.resumes}")
            run.store.save_step(run.id, step, encode(verdict))
        return verdict

    def _examine(self, label: str) -> Verdict:
        run, before, work, began = self._ctx.run, self.baseline(), self._look(), time.time()
        idle_digest = self._baselines.get().idle_digest
        self._ctx.tree.is_unproven = False
        # What changed while the baseline ran counts as idle, though the baseline may not have seen it.
        if before and before.result.passed and work.digest() == idle_digest and not (self.is_repeat and work.changed):
            self._note_checked(work, by_baseline=True)
            return Verdict("passes", before.result, Proof("passing"), idle_digest)
        self._note_checked(work)
        records = [run.record, *self._earlier_runs()]
        jobs = [job for record in records for job in run.store.jobs(record.id) if job.access != "read"]
        since = max(self._ready, min((job.started for job in jobs), default=self._ready or math.inf))
        if pauses := _pauses(run, records):
            work.ignored_files = [
                file for file in work.ignored_files if not any(start < file.written < end for start, end in pauses)
            ]
        key = self._baselines.reuse_key(work)
        plain, results = _examiner(self._ctx, work), dict[str, CheckResult]()
        examiner = replace(plain, run=lambda step, check: results.setdefault(step, plain.run(step, check)))
        verdict = examiner.examine(f"check-{label}", work, before, since, commits=self._commits)
        if self.needs_failing_test and verdict.proof.level == "tested":
            verdict = _unless_no_test_failed(verdict, outcome_of(results[f"check-{label}-old-code"]))
        self._baselines.keep_for_reuse(key, verdict.result, began)
        return verdict

    def _note_checked(self, work: Work, *, by_baseline: bool = False) -> None:
        """Record which state of the user's tree the proof is of. The fleet finds out for itself what a check missed."""
        run, tree = self._ctx.run, self._ctx.tree
        if isinstance(work, SnapshotWork) and not run.request.fleet:
            tree.checked = work.start if by_baseline else work.keep_as(f"{run.id}/checked")

    def _settle_dispute(self, verdict: Verdict, *, is_last: bool) -> AttemptFailure | None:
        """Returns a warning for the worker, or None if there is nothing left to approve. Otherwise the run ends."""
        if (dispute := verdict.dispute) is None:
            return None
        if (dispute.drops_failing_tests or not dispute.files) and not (is_last or self._has_warned):
            self._has_warned = True
            advice = "A test that is removed or skipped is not fixed. Restore it, and make the code pass it."
            return AttemptFailure(dispute.reason, dispute.evidence, f"read {verdict.result.log_path}", advice)
        from tfx_plugin.steps.proof.review import require_approval

        require_approval(self._ctx, self._look(), dispute, [record.id for record in self._earlier_runs()])
        return None

    def _earlier_runs(self) -> list[RunRecord]:
        return [] if self._commits else _unfinished_runs(self._ctx.run)

    def _tolerates_idleness(self, *, is_last: bool) -> bool:
        """A worker that has changed nothing while the check fails is sent back once, and then the user is asked."""
        run = self._ctx.run
        if not self.needs_work_while_failing or (run.request.continues and not self._earlier_runs()):
            return True
        if is_last or self._was_idle:
            raise _needs_direction(run, "the worker changed nothing, and the check still fails")
        self._was_idle = True
        return False

    def _end_unchanged(self, check: Check, before: Outcome | None, verdict: Verdict) -> None:
        run = self._ctx.run
        _record(run, verdict.result, Proof(), False if check.origin == "flag" else None)
        if before and not before.result.passed:
            _record(run, verdict.result, Proof(flaky=verdict.proof.fixed or [check.command]), False)
            message = "the check passes now although no file changed, so it is flaky or depends on ignored files"
            raise _needs_direction(run, message)
        if check.origin == "flag" or run.worker:
            raise _needs_direction(run, "the worker changed nothing, and the check passes without it")

    def _failure(self, verdict: Verdict, before: Outcome | None) -> AttemptFailure:
        run, proof, outcome = self._ctx.run, verdict.proof, outcome_of(verdict.result)
        if before is None and (why := why_it_cannot_run(outcome)):
            fix = f"correct it with `tfx reply {run.id} continue --check …`"
            raise NotDone("failed", f"the check could not run: {why}", fix=fix)
        if needs := _withheld(run, outcome):
            run.notice(needs)
        failure = AttemptFailure(verdict.reason, verdict.evidence, f"read {verdict.result.log_path}")
        if verdict.state == "no_worse" and proof.still_failing:
            advice = (
                "These failed before you began, too. Find the cause of those that belong to your task, and fix it. "
                "If the others have nothing to do with it, leave them and say so."
            )
            is_partial = bool(proof.fixed or proof.added) and not verdict.dispute
            return replace(failure, advice=advice, is_partial=is_partial)
        return failure

    def _failure_in_first_format(self, label: str) -> AttemptFailure | None:
        """Format 1 journalled only the check's result. A failure has to be replayed, as the next job followed it."""
        saved = self._ctx.run.store.step(self._ctx.run.id, self._ctx.run.qualified(f"check-{label}"))
        if saved is None or (result := decode(CheckResult, saved)).passed:
            return None
        reason = f"the check failed with exit {result.exit_code}"
        return AttemptFailure(reason, outcome_of(result).output, f"read {result.log_path}")


def prover_in_tree(ctx: RunContext, given: Sequence[str] = ()) -> Prover:
    """For work in the user's own tree. Use it while `ctx.tree` is watching.

    `given` are tests that triflux has just put there. They are among the run's changes, but are judged as the user's.
    """
    run = ctx.run

    def look() -> Work:
        assert run.record.before
        return SnapshotWork(run.root, run.step(f"{_START}-{run.record.before[:8]}", str, start), f"{run.id}/judged")

    def start() -> str:
        """Unfinished work that this run takes over is judged with it, as the tests that it left are not the user's."""
        snapshot = now = str(run.record.before)
        for earlier in _unfinished_runs(run):
            if earlier.before and earlier.after:
                snapshot = Snapshots(run.root).rebase(
                    f"{run.id}/start-{now[:8]}", earlier.before, earlier.after, snapshot
                )
        if given:
            with_them = Snapshots(run.root).take(f"{run.id}/given", since=now).id
            snapshot = Snapshots(run.root).adopt(f"{run.id}/start-given-{now[:8]}", snapshot, with_them, given)
        return snapshot

    return Prover(ctx, look)


def prover_in_worktree(ctx: RunContext, worktree: "Worktree", start: str) -> Prover:
    """For work in a worktree, against the commit `start`."""
    return Prover(
        ctx,
        lambda: CommitWork(worktree.path, start, worktree.git_options, worktree.provided, worktree.originals),
        ready=worktree.ready_since,
        commits=True,
    )


def check_again_if_stale(ctx: RunContext, prover: Prover | None = None) -> None:
    """A pass proves only the tree that it ran on."""
    run, tree = ctx.run, ctx.tree
    if not run.record.verified or run.request.access == "read" or not (tree.is_unproven or _has_unchecked_edits(ctx)):
        return
    with tree.watching():
        prover = prover or prover_in_tree(ctx)
        prover.allows_no_change = prover.is_repeat = True
        failure = prover(f"again-{run.record.resumes}" + (f"-{tree.checked[:8]}" if tree.checked else ""))
    if failure:
        raise NotDone("failed", f"on the tree as it is now, {failure.reason}", fix=failure.fix)
    # Any other file that changes both times is the output of the check, or of a program that is running.
    if sources := list(filter(is_source, tree.changed_since_check())):
        withdraw_proof(run)
        run.notice(f"unverified, because {some_of(sources)} changed again while the check was repeated")


def _has_unchecked_edits(ctx: RunContext) -> bool:
    """Reports and logs are neither source code nor tracked by git."""
    names, root = ctx.tree.changed_since_check(), ctx.run.root
    if not names or any(map(is_source, names)):
        return bool(names)
    return is_repository(root) and not set(names).isdisjoint(split_paths(git(root, "ls-files", "-z")))


@contextlib.contextmanager
def baseline_worktree(ctx: RunContext, start: str) -> Iterator[Prover]:
    """For finding out, before any job, how the check does in a worktree of the commit that workers start from."""
    from tfx_plugin.runs.worktrees import open_worktree, remove_worktree

    run, work = ctx.run, CommitWork(ctx.run.root, start)
    if not (run.request.check and run.request.check.has_baseline) or run.store.step(run.id, _baseline_step(work)):
        yield Prover(ctx, lambda: work)  # Nothing is left to run.
        return
    worktree = open_worktree(run, "baseline", start, ctx.lanes.settings.limits)
    try:
        yield prover_in_worktree(ctx, worktree, start)
    finally:
        remove_worktree(run, worktree)


def share_baseline(source: Run, target: RunRecord, start: str) -> None:
    """For a run that starts from the same commit. It gets copies of the logs, as either run may be removed first."""
    step = _baseline_step(CommitWork(source.root, start))
    if not (saved := source.store.step(source.id, step)):
        return
    baseline = decode(Baseline, saved)
    if theirs := baseline.result:
        ours = replace(theirs, log_path=str(target.folder / Path(theirs.log_path).name))
        shutil.copyfile(theirs.log_path, ours.log_path)
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile(theirs.tests_path, ours.tests_path)
        baseline = replace(baseline, result=ours)
    source.store.save_step(target.id, step, encode(baseline))


def caveats(record: RunRecord, request: Request, *, succeeded: bool) -> Iterator[str]:
    if request.access == "read":
        if record.changed:
            yield f"files changed during this read-only run, by you or against its rules: {some_of(record.changed)}"
        return
    if succeeded and not (record.changed or record.branches or record.flow == QUEUE_FLOW):
        yield "no file was changed"
    if record.verified and request.check and not request.check.has_baseline:
        yield "the check did not run before the work, so tests that the new code keeps from running would go unnoticed"
    if succeeded and request.check is None and not any(text.startswith("unverified") for text in record.notices):
        yield "unverified, because no check ran; to prove the work, pass --check 'YOUR TEST COMMAND'"


def _baseline_step(work: Work) -> str:
    return f"baseline-{work.start[:8]}"


def _unfinished_runs(run: Run) -> list[RunRecord]:
    """Newest first, the runs whose work in the user's tree is judged together with this one's."""

    def find() -> list[str]:
        records, request = [], run.request
        while (job := request.continues and run.store.job(request.continues)) and run.store.with_prefix(job.run_id):
            if (earlier := run.store.get(job.run_id)).status == "done":
                break
            records.append(earlier)
            request = run.store.request(earlier.id)
        if waiting := runs_with_unapproved_edits(run.store, run.root, run.id):
            if waiting[-1] not in records:
                run.notice(f"nobody approved the test edits of run {waiting[-1].id}, so they are judged with this work")
            records += [record for record in waiting if record not in records]
        return [record.id for record in sorted(records, key=lambda record: -record.started)]

    if run.request.check is None or (run.request.worktrees and not run.request.continues):
        return []
    return [record for name in run.step("unfinished-runs", list[str], find) for record in run.store.with_prefix(name)]


def runs_with_unapproved_edits(store: Store, root: Path, apart_from: str = "") -> list[RunRecord]:
    """Newest first: the unfinished runs since, and including, one whose edits to tests are still in the tree."""
    others = (record for record in store.latest(root, _RECENT_RUNS) if record.id != apart_from and record.after)
    since_last_judged = itertools.takewhile(lambda record: not (record.status == "done" and record.check), others)
    unfinished = [record for record in since_last_judged if record.status != "done" and record.access != "read"]
    if not (unfinished := [record for record in unfinished if not undone_by(store, record.id)]):
        return []
    from tfx_plugin.steps.proof.review import back_to_unapproved

    return back_to_unapproved(store, unfinished)


def _pauses(run: Run, records: Sequence[RunRecord]) -> list[list[float]]:
    """When none of these runs, given newest first, was at work."""
    between = [[older.ended, newer.started] for newer, older in itertools.pairwise(records) if older.ended]
    return [*between, *(pause for record in records for pause in pauses_of(run.store, record))]


def _examiner(ctx: RunContext, work: Work, seconds: float | None = None) -> Examiner:
    run = ctx.run
    assert run.request.check
    scratch = Path(paths.state_dir(), "runs", run.id, run.qualified("copies"))
    return Examiner(
        run.request.check.moved(run.root, work.folder), lambda step, check: ctx.check(step, check, seconds), scratch
    )


def _record(run: Run, result: CheckResult, proof: Proof, verified: bool | None) -> None:
    if run.worker is None:
        run.update(check=result, proof=proof.shortened(), verified=verified)


def _needs_direction(run: Run, message: str) -> NotDone:
    fix = f'read its answer, then say what you want with `tfx reply {run.id} "…"`'
    return NotDone("needs_input", message, fix=fix)


def withdraw_proof(run: Run) -> None:
    """Call it before more work is done on a proven tree, as that work may end without being checked."""
    if run.worker is None and run.record.verified:
        run.update(verified=False, proof=Proof())


def _missing_file(outcome: Outcome) -> str | None:
    """The line in which a check that failed says that it lacks a file."""
    if outcome.result.passed:
        return None
    printed = "\n".join([*(outcome.report.details.values() if outcome.report else ()), outcome.output])
    found = re.search(f"(?m)^.*({_MISSING_FILE}).*", printed)
    return found[0] if found else None


def _withheld(run: Run, outcome: Outcome) -> str | None:
    """What the sandbox withheld from a check that failed."""
    return None if outcome.result.passed else explain_failure(run.request.sandbox, run.root, outcome.output)


def _with_flaky(passed: Verdict, failed: Verdict) -> Verdict:
    """For two verdicts on the same files."""
    flaky = [*failed.proof.broken, *failed.proof.still_failing] or [passed.result.command]
    proof = replace(passed.proof, flaky=sorted({*passed.proof.flaky, *flaky}))
    notice = f"flaky, as it failed once and passed once: {some_of(flaky)}"
    return replace(passed, proof=proof, notices=[*passed.notices, notice])


def _unless_no_test_failed(tested: Verdict, on_old_code: Outcome) -> Verdict:
    """A test file that cannot be loaded, or a linter's complaint, shows no fault in what the old code does."""
    passing = set(outcome_of(tested.result).named("passed"))
    if not passing or passing.intersection(on_old_code.named("failed")):
        return tested
    reason = "none of its tests runs and fails without the change; test through names that the old code has too"
    return replace(tested, proof=replace(tested.proof, level="passing"), reason=reason)


def _failing_before(check: Check, outcome: Outcome) -> str:
    advice = " Fix only what belongs to your task." if check.origin == "found" else ""
    return f"The check fails already.{advice}\n\n{evidence(outcome, compare(outcome, outcome))}"
