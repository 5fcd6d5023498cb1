"""What `tfx loop` does from outside the hooks: find a loop, and run its check."""

import dataclasses
import hashlib
import os
import stat
import time
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.config import settings
from tfx_plugin.git.command import find_root
from tfx_plugin.hooks.loop import rules, tree
from tfx_plugin.hooks.loop.store import CHECK, LoopStore, LoopSummary, all_summaries
from tfx_plugin.runs import process
from tfx_plugin.runs.process import Child, run_child
from tfx_plugin.snapshots.tree import SETTLING_NS
from tfx_plugin.state import files, programs
from tfx_plugin.state.errors import Misuse

_SHOWN_BYTES = 4000
_NAMED_FILES = 5


@dataclass(frozen=True)
class CheckResult:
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


def check(found: LoopSummary) -> CheckResult:
    """Run the command that the user approved at launch, and leave its result for the Stop hook."""
    store, root, command = LoopStore(found.session), found.launch.root, found.launch.anchor.check
    if not command:
        raise Misuse("this loop's anchor has no check", fix="add `check:` to its settings, and launch it again")
    if not is_live(found):
        raise Misuse(f"this loop is {found.status}", fix=f"run its check yourself: {command}")
    files.discard(store.path(CHECK))
    before = _contents(root)
    log = Path(store.path("check.log"))
    failure = _run(command, Path(root), log, store)
    # The stamp is taken before the contents are read, so that any later change gives a different stamp.
    stamp, after = _settled_stamp(root), _contents(root)
    changed = sorted({os.path.relpath(path, root) for path, _ in before.items() ^ after.items()})
    if changed and not failure:
        failure = f"proves nothing, since {', '.join(changed[:_NAMED_FILES])} changed while it ran; run it again"
        failure += ", and have git ignore what it writes"
    else:
        store.save_check(command, stamp, passed=not failure)
    result = CheckResult(
        command, not failure, f"The check {failure or 'passed'}.", files.tail(log, _SHOWN_BYTES), str(log)
    )
    store.note(found.loop, "check", f"{result.summary}\n{result.output if failure else ''}".strip())
    return result


def _run(command: str, root: Path, log: Path, store: LoopStore) -> str | None:
    """Run the check, and return why it failed, or None if it passed."""
    log.unlink(missing_ok=True)
    argv = programs.shell_line(command)
    child = Child(f"loop-{os.urandom(4).hex()}", argv, root, process.inherited_env(), stdout=log, stderr=log)
    limits = dataclasses.replace(settings.load(root).limits, start_seconds=0)
    ending = run_child(child, limits, keep_going=lambda: not store.is_off())
    if ending.interruption:
        return ending.interruption.message
    return f"failed with exit {ending.exit_code}" if ending.exit_code else None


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
