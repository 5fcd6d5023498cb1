"""What `tfx loop` does from outside the hooks: find a loop, and run its check under the same rules as a run's."""

import hashlib
import os
import stat
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.config import settings
from tfx_plugin.config.settings import approved_sandbox
from tfx_plugin.git.command import as_text, find_root, git
from tfx_plugin.hooks.loop import rules, tree
from tfx_plugin.hooks.loop.store import CHECK, START, LoopStore, LoopSummary, all_summaries
from tfx_plugin.runs import process
from tfx_plugin.runs.records import Check, CheckResult, decode, encode
from tfx_plugin.snapshots.tree import SETTLING_NS
from tfx_plugin.state import files
from tfx_plugin.state.errors import Misuse
from tfx_plugin.steps.proof.review import ReviewMaterial, review_material
from tfx_plugin.steps.proof.verdict import Examiner, outcome_of
from tfx_plugin.steps.proof.work import CommitWork, Original

_SHOWN_BYTES = 4000
_NAMED_FILES = 5

Review = Callable[[ReviewMaterial], str | None]
"""Asks another vendor about edits to the tests. Returns why they are not approved, or None if they are."""


@dataclass(frozen=True)
class LoopCheck:
    command: str
    passed: bool
    summary: str
    output: str
    log: str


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
    files.discard(store.path(CHECK))
    before = _contents(root)
    log = Path(store.path("check.log"))
    failure, output = _prove(found, store, log, review)
    # The stamp is taken before the contents are read, so that any later change gives a different stamp.
    stamp, after = _settled_stamp(root), _contents(root)
    changed = sorted({os.path.relpath(path, root) for path, _ in before.items() ^ after.items()})
    if changed and not failure:
        failure = f"proves nothing, since {', '.join(changed[:_NAMED_FILES])} changed while it ran; run it again"
        failure += ", and have git ignore what it writes"
    else:
        store.save_check(command, stamp, passed=not failure)
    result = LoopCheck(command, not failure, f"The check {failure or 'passed'}.", output[-_SHOWN_BYTES:], str(log))
    store.note(found.loop, "check", f"{result.summary}\n{result.output if failure else ''}".strip())
    return result


class _WorkSinceLaunch(CommitWork):
    """The start is a commit, and copies of the files that differed from it."""

    def __init__(self, root: Path, saved: Path) -> None:
        record = files.read_json(f"{saved}.json")
        super().__init__(root, record["commit"] or as_text(git(root, "hash-object", "-t", "tree", os.devnull)))
        self._saved, self._uncommitted, self._unsaved = saved, set(record["uncommitted"]), set(record["unsaved"])
        self.launched: float = record["at"]

    def original(self, name: str) -> Original | None:
        return _read(self._saved / name) if name in self._uncommitted else super().original(name)

    def _find_changed(self) -> list[str]:
        saved = self._uncommitted - self._unsaved
        edited = {name for name in saved if _read(self._saved / name) != _read(self.folder / name)}
        return sorted(set(super()._find_changed()) - self._uncommitted | edited)


def _read(path: Path) -> Original | None:
    if path.is_symlink():
        return Original(stat.S_IFLNK, os.fsencode(os.readlink(path)))
    return Original(path.stat().st_mode, path.read_bytes()) if path.is_file() else None


def _prove(found: LoopSummary, store: LoopStore, log: Path, review: Review) -> tuple[str | None, str]:
    """Why the check proves nothing, or None if it holds; and its output."""
    root, saved = Path(found.launch.root), Path(store.path(START))
    if not os.path.exists(f"{saved}.json"):  # Format 1 kept no start.
        tree.save_start(str(root), str(saved))
    current, notices = settings.load(root), list[str]()
    granted = approved_sandbox(root, current, lambda _: False, notices)

    def run(name: str, check: Check) -> CheckResult:
        policy = process.sandbox_policy(granted, root, find_root(Path(check.cwd)))
        owner, path = f"loop-{os.urandom(4).hex()}", log.with_stem(name)
        return process.run_in_sandbox(owner, check, policy, path, current.limits, lambda: not store.is_off(), {})

    work, check = _WorkSinceLaunch(root, saved), Check(found.launch.anchor.check, str(root), junit=current.junit)
    examiner = Examiner(check, run, Path(store.path("copies")))
    state = files.read_json(f"{saved}.json")
    if "baseline" not in state:
        versions = {name: work.original(name) for name in work.changed}
        state["baseline"] = encode(examiner.run_in_copy("baseline", work, versions).result)
        files.write_json(f"{saved}.json", state)
    verdict = examiner.examine(log.stem, work, outcome_of(decode(CheckResult, state["baseline"])), work.launched)
    output = outcome_of(verdict.result).output
    if verdict.state != "passes":
        needs = process.explain_failure(granted, root, output)
        reason = "was cancelled" if store.is_off() else f"failed with exit {verdict.result.exit_code}"
        return "; ".join(filter(None, [verdict.reason if verdict.result.passed else reason, needs, *notices])), output
    if (dispute := verdict.dispute) and not set(dispute.keys) <= set(state.get("approved", ())):
        material = review_material(work, dispute, found.launch.anchor.text)
        if objection := review(material) if material else "only the user can accept this, by launching the loop again":
            return f"proves nothing: {dispute.reason}; {objection}", output
        files.write_json(f"{saved}.json", state | {"approved": [*state.get("approved", ()), *dispute.keys]})
    return None, output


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
