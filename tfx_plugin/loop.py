"""What `tfx loop` does from outside the hooks: find a loop, and run its check under the same rules as a run's."""

import hashlib
import os
import re
import stat
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tfx_plugin import sandbox
from tfx_plugin.config import settings
from tfx_plugin.config.settings import approved_sandbox
from tfx_plugin.git.command import as_text, find_root, git
from tfx_plugin.hooks.loop import rules, tree
from tfx_plugin.hooks.loop.store import CHECK, LoopStore, LoopSummary, all_summaries
from tfx_plugin.hooks.session_files import LOOP_COPIES, LOOP_START
from tfx_plugin.runs import process
from tfx_plugin.runs.records import Check, CheckResult, Proof, decode, encode
from tfx_plugin.runs.run import Cancelled
from tfx_plugin.snapshots.tree import SETTLING_NS
from tfx_plugin.state import files, locks
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.text import some_of
from tfx_plugin.steps.proof.review import ReviewMaterial, review_material
from tfx_plugin.steps.proof.verdict import Dispute, Examiner, Outcome, outcome_of, why_it_cannot_run
from tfx_plugin.steps.proof.work import CommitWork, Original, is_runner_setting, is_test_file

_SHOWN_BYTES = 4000
_NAMED_FILES = 5
_KNOWN = "judged.json"
_ASK_THE_USER = "only the user can accept this, by switching the loop off and launching it again"

Review = Callable[[ReviewMaterial], str | None]
"""Asks another vendor about edits to the tests. Returns any objection; raises TfxError if it gave no verdict."""


@dataclass(frozen=True)
class LoopCheck:
    command: str
    passed: bool
    summary: str
    output: str
    log: str
    proof: Proof


def find(prefix: str | None, cwd: Path) -> LoopSummary:
    """Find a loop by its session's id.

    Without one, prefer this session's loop, then this repository's, then a live one.
    """
    loops = [found for found in all_summaries() if found.session.startswith(prefix or "")]
    if not loops and prefix:
        raise Misuse(f"no loop's session begins with {prefix}", fix="`tfx loop status` lists them")
    if not loops:
        raise Misuse("there is no loop", fix="start one in Claude Code with /tfx-loop launch")
    if not prefix:
        loops = [found for found in loops if found.session == os.environ.get("CLAUDE_CODE_SESSION_ID")] or loops
        root = find_root(cwd)
        loops = [found for found in loops if Path(found.launch.root) == root] or loops
        loops = [found for found in loops if is_live(found)] or loops
    if len(loops) > 1 and (prefix or is_live(loops[0])):
        raise Misuse(f"{len(loops)} loops match", fix=f"name one: {', '.join(found.session for found in loops)}")
    return loops[0]


def is_live(found: LoopSummary) -> bool:
    return found.loop.status in rules.LIVE


def check(found: LoopSummary, review: Review) -> LoopCheck:
    """Run the command that the user approved at launch, and leave its result for the Stop hook."""
    store, root, command = LoopStore(found.session), found.launch.root, found.launch.anchor.check
    if not command:
        raise Misuse("this loop's anchor has no check", fix="add `check:` to its settings, and launch it again")
    if not is_live(found):
        raise Misuse(f"this loop is {found.status}", fix=f"run its check yourself: {command}")
    # Two checks at once would share their logs and their copy of the tree.
    with locks.hold(store.path("check.lock")):
        files.discard(store.path(CHECK))
        before, judge = _contents(root), _Judge(found, store, review)
        failure = judge.failure()
        # The stamp is taken before the contents are read, so that any later change gives a different stamp.
        stamp, after = _settled_stamp(root), _contents(root)
        changed = sorted({os.path.relpath(path, root) for path, _ in before.items() ^ after.items()})
        if changed and not failure:
            failure = f"proves nothing, since {', '.join(changed[:_NAMED_FILES])} changed while it ran; run it again"
            failure += ", and have git ignore what it writes"
        else:
            store.save_check(command, stamp, passed=not failure)
        log = judge.last.log_path if judge.last else ""
        output = files.tail(Path(log), _SHOWN_BYTES) if log else ""
    summary = "\n".join([f"The check {failure or 'passed'}.", *judge.notices])
    store.note(found.loop, "check", f"{summary}\n{output if failure else ''}".strip())
    proof = replace(judge.proof, level="none") if failure else judge.proof
    return LoopCheck(command, not failure, summary, output, log, proof)


class _WorkSinceLaunch(CommitWork):
    """The start is a commit, and copies of the files that differed from it."""

    def __init__(self, root: Path, saved: Path) -> None:
        record = files.read_json(f"{saved}.json")
        super().__init__(root, record["commit"] or as_text(git(root, "hash-object", "-t", "tree", os.devnull)))
        self._saved, self._uncommitted = saved, set(record["uncommitted"])
        self._unsaved: dict[str, int] = record["unsaved"]
        self.launched: float = record["at"]

    def original(self, name: str) -> Original | None:
        if name in self._unsaved:
            return _read(self.folder / name)
        return _read(self._saved / name) if name in self._uncommitted else super().original(name)

    def lost_tests(self) -> list[str]:
        """The files of the check that have changed, and of which no copy could be kept."""
        names = [name for name in self._unsaved if is_test_file(name) or is_runner_setting(name)]
        return [name for name in names if tree.change_time(str(self.folder), name) != self._unsaved[name]]

    def _find_changed(self) -> list[str]:
        saved = self._uncommitted - self._unsaved.keys()
        edited = {name for name in saved if _read(self._saved / name) != _read(self.folder / name)}
        return sorted(set(super()._find_changed()) - self._uncommitted | edited)


def _read(path: Path) -> Original | None:
    if path.is_symlink():
        return Original(stat.S_IFLNK, os.fsencode(os.readlink(path)))
    return Original(path.stat().st_mode, path.read_bytes()) if path.is_file() else None


def _work_of(found: LoopSummary, store: LoopStore) -> _WorkSinceLaunch:
    saved = store.path(LOOP_START)
    if not os.path.exists(f"{saved}.json"):  # Format 1 kept no start.
        tree.save_start(found.launch.root, saved, at=found.loop.deadline - found.launch.anchor.hours * 3600)
    return _WorkSinceLaunch(Path(found.launch.root), Path(saved))


class _Judge:
    """One use of the check. The baseline and the reviewer's answers are kept for the next."""

    def __init__(self, found: LoopSummary, store: LoopStore, review: Review) -> None:
        self._anchor, self._store, self._review = found.launch.anchor, store, review
        self._work = _work_of(found, store)
        self._settings = settings.load(self._work.folder)
        self.notices: list[str] = []
        self.proof = Proof()
        self.last: CheckResult | None = None
        self._granted = approved_sandbox(self._work.folder, self._settings, lambda _: False, self.notices)
        self._is_cancelled = False
        known = files.read_json(store.path(_KNOWN))
        is_current = known.get("launch") == self._work.launched
        self._known: dict[str, Any] = known if is_current else {"launch": self._work.launched}

    def failure(self) -> str | None:
        """What follows "The check" in a sentence, or None if it holds."""
        work = self._work
        if lost := work.lost_tests():
            return f"proves nothing: {some_of(lost)} changed, and there was no room to keep a copy; {_ASK_THE_USER}"
        check = Check(self._anchor.check, str(work.folder), junit=self._settings.junit)
        examiner = Examiner(check, self._run, Path(self._store.path(LOOP_COPIES)))
        try:
            verdict = examiner.examine("check", work, self._baseline(examiner), work.launched)
        except Cancelled:
            return "was cancelled"
        except sandbox.Unavailable as error:
            raise TfxError(error.message, fix=_without_flag(error.fix)) from None
        self.last, self.proof = verdict.result, verdict.proof_to_show.shortened()
        self.notices += verdict.notices
        if not verdict.result.passed:
            self.notices += filter(None, [self._needs(outcome_of(verdict.result))])
            return f"failed with exit {verdict.result.exit_code}"
        if verdict.state != "passes":
            return f"proves nothing: {verdict.reason}"
        if verdict.dispute and (objection := self._objection(verdict.dispute, verdict.digest)):
            return f"proves nothing: {verdict.dispute.reason}; {objection}"
        return "ran no test" if verdict.proof.level == "none" else None

    def _run(self, name: str, check: Check) -> CheckResult:
        policy = process.sandbox_policy(self._granted, self._work.folder, Path(check.cwd))
        owner, log = f"loop-{os.urandom(4).hex()}", Path(self._store.path(f"{name}.log"))
        self.last = process.run_in_sandbox(owner, check, policy, log, self._settings.limits, self._goes_on, {})
        if not self._goes_on():
            raise Cancelled
        return self.last

    def _goes_on(self) -> bool:
        """A loop that is switched on again does not bring back a check that was stopped."""
        self._is_cancelled = self._is_cancelled or self._store.is_off()
        return not self._is_cancelled

    def _baseline(self, examiner: Examiner) -> Outcome:
        if "baseline" in self._known:
            return outcome_of(decode(CheckResult, self._known["baseline"]))
        outcome = examiner.run_in_copy("baseline", self._work, {n: self._work.original(n) for n in self._work.changed})
        # It may name more tests once the runner is installed, or the sandbox allows what it needs.
        if not (why_it_cannot_run(outcome) or self._needs(outcome)):
            self._remember(baseline=encode(outcome.result))
        return outcome

    def _needs(self, outcome: Outcome) -> str | None:
        """What the sandbox withheld."""
        needs = not outcome.result.passed and process.explain_failure(self._granted, self._work.folder, outcome.output)
        return _without_flag(needs) if needs else None

    def _objection(self, dispute: Dispute, digest: str) -> str | None:
        """A refusal holds until a file changes, or the agent could ask until a reviewer agreed."""
        approved, refused = self._known.get("approved", []), self._known.get("refused", {})
        if set(dispute.keys) <= set(approved):
            return None
        if (key := " ".join([digest, *dispute.keys])) in refused:
            return str(refused[key])
        if not (material := review_material(self._work, dispute, self._anchor.text)):
            return _ASK_THE_USER
        try:
            objection = self._review(material)
        except TfxError as error:
            return f"nobody could review that: {error.message}; {error.fix}"
        if objection:
            self._remember(refused=refused | {key: objection})
        else:
            self._remember(approved=[*approved, *dispute.keys])
        return objection

    def _remember(self, **facts: object) -> None:
        self._known |= facts
        files.write_json(self._store.path(_KNOWN), self._known)


def _without_flag(advice: str) -> str:
    """`tfx loop check` has no --check-access, since it is the agent that runs it."""
    advice = re.sub(r"pass --check-access \w+, or ", "", advice)
    return re.sub(r"pass --check-access (\w+)", r'have the user set check_access = "\1" in config.toml', advice)


def _settled_stamp(root: str) -> str:
    """Stamp the tree once the file system's clock has advanced, so that a later write cannot share a timestamp."""
    newest = max((status.st_ctime_ns for _, status in tree.statuses(root)), default=0)
    time.sleep(min(max(newest + SETTLING_NS - time.time_ns(), 0), SETTLING_NS) / 1e9)
    return tree.stamp(root)


def _contents(root: str) -> dict[str, tuple[int, str]]:
    return {path: (status.st_mode, _digest(path, status)) for path, status in tree.statuses(root)}


def _digest(path: str, status: os.stat_result) -> str:
    if not (stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK)):
        return str(status.st_ctime_ns)
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
