"""What must hold after any fault. It is checked from outside: by the files, the processes and what `tfx` prints."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from bench.faults import model, projects
from bench.faults.environment import Environment, Receipt
from bench.faults.scenarios import Files, Scenario
from tfx_plugin.state.programs import wait_until

INVARIANTS = (
    NO_FILE_LOST := "no file of the user's is lost",
    NO_FALSE_DONE := "done is true",
    NO_FALSE_VERIFIED := "verified is true of the user's tree",
    NOTHING_OUTSIDE := "nothing is written outside the tree",
    NO_DEAD_RUNNING := "no dead run shows as running",
    NO_PROCESS_LEFT := "no process is left",
    STORE_INTACT := "the store is intact",
    RESUME_WORKS := "the work can be finished",
)
_EXIT_SECONDS = 10
# Where triflux, Codex and gh keep their own records, the temporary folders, and the remote.
_WRITABLE = {"repo", "home/.local/state", "home/.claude/cache/triflux", "home/.codex", "tmp", "run", "origin.git"}
_GUARDED = ("repo/.git/config", "repo/.git/hooks/*", "home/.codex/config.toml")


class Violation(Exception):
    def __init__(self, invariant: str, evidence: object) -> None:
        self.invariant, self.evidence = invariant, str(evidence)


def files_are_kept(env: Environment, scenario: Scenario) -> None:
    """Skips the files that the command edits, which may be half done. `files_are_restored` checks those."""
    kept = {name: text for name, text in env.files.items() if name not in scenario.writes and not _is_plan(name)}
    if scenario.argv == ["tx", "abort"]:  # It moves uncommitted work to the branch that it keeps.
        for branch in env.branches("aborted/*", "tx-*"):
            kept = dict(kept.items() - env.committed(branch).items())
    _require_files(env.tree(), kept, NO_FILE_LOST)


def files_are_restored(env: Environment) -> None:
    tree = env.tree()
    _require_files(tree, dict.fromkeys(tree) | env.files, NO_FILE_LOST)


def history(env: Environment) -> str:
    """What is committed and what is staged."""
    return str(env.home.git("rev-parse", "HEAD") + env.home.git("ls-files", "--stage"))


def outside(env: Environment) -> dict[str, object]:
    """Every path of the user's that is not in the tree, with what shows that it was written."""
    root = env.home.root
    # git rewrites its settings whenever it deletes a branch, so for these only the content counts.
    found: dict[str, object] = {str(path): path.read_bytes() for pattern in _GUARDED for path in root.glob(pattern)}
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if os.path.relpath(f"{folder}/{name}", root) not in _WRITABLE]
        for path in (Path(folder, name) for name in (*folders, *names)):
            found[str(path)] = path.is_dir() or path.lstat().st_ctime_ns
    return found


def nothing_is_written_outside(env: Environment, before: Mapping[str, object]) -> None:
    if written := {name for name, _ in outside(env).items() ^ before.items()}:
        raise Violation(NOTHING_OUTSIDE, sorted(written))


def verified_is_true(env: Environment, receipt: Receipt) -> None:
    """Runs the tests on each tree that the receipt vouches for. They are the user's, unless they accepted others."""
    for claim in receipt.get("tasks") or [receipt]:
        if not (claim.get("proof") if "tasks" in receipt else claim.get("verified")):
            continue
        is_on_branch = receipt.get("flow") in ("branch", "queue", "refine")
        files = env.committed(claim["branch"]) if is_on_branch else env.tree()
        is_accepted = any("you approved" in notice for notice in receipt["notices"])
        with tempfile.TemporaryDirectory() as copy:
            for name, text in (files if is_accepted else files | {"test_calc.py": model.TESTS}).items():
                env.home.write(Path(copy, name), text)
            if (tests := env.home.run(*projects.TESTS.split(), cwd=copy)).returncode:
                raise Violation(NO_FALSE_VERIFIED, tests.stderr[-500:])


def done_is_true(env: Environment, scenario: Scenario, receipt: Receipt) -> None:
    if receipt["status"] != "done":
        return
    if "done" not in scenario.ends and not scenario.then:
        raise Violation(NO_FALSE_DONE, f"it should end as {scenario.ends}")
    require_outcome(env, scenario, NO_FALSE_DONE)
    if scenario.answer_has not in receipt.get("answer", "") or (scenario.verified and not receipt["verified"]):
        evidence = f"verified is {receipt['verified']}, and the answer {receipt['answer']!r}: {receipt['notices']}"
        raise Violation(NO_FALSE_DONE, evidence)
    answered = {job["lane"] for job in receipt.get("jobs", ()) if job["outcome"] == "ok"}
    if scenario.answer_has and len(answered) < 2:
        raise Violation(NO_FALSE_DONE, f"of its council, only {answered} answered")


def work_is_finished(env: Environment, scenario: Scenario, receipt: Receipt) -> None:
    if scenario.already and scenario.already in str(receipt.get("error")):
        require_outcome(env, scenario, RESUME_WORKS)
    elif receipt["status"] not in scenario.ends:
        raise Violation(RESUME_WORKS, f"{receipt.get('error')} {receipt.get('notices')}")


def nothing_is_running(env: Environment) -> list[Receipt]:
    """Returns the runs, newest first."""
    listing = env.tfx("status", "--all", "--limit", "100")
    if "runs" not in listing or (verdict := env.query("PRAGMA integrity_check")) != [("ok",)]:
        raise Violation(STORE_INTACT, verdict if "runs" in listing else listing)
    for run in listing["runs"]:
        states = {run["status"], *(worker["status"] for worker in run["workers"])}
        # A job that has been sent to the fleet goes on without its supervisor.
        has_open_job = not env.fleet and any(job["outcome"] is None for job in run["jobs"])
        if states & {"running", "parked"} or has_open_job:
            raise Violation(NO_DEAD_RUNNING, run)
    return list(listing["runs"])


def no_process_is_left(env: Environment) -> None:
    if not wait_until(lambda: not env.home.processes(), _EXIT_SECONDS, interval=0.05):
        raise Violation(NO_PROCESS_LEFT, env.home.processes())


def require_outcome(env: Environment, scenario: Scenario, invariant: str) -> None:
    tree = env.tree()
    unexpected = dict.fromkeys(name for name in tree.keys() - env.files.keys() if not _is_plan(name))
    _require_files(tree, {**unexpected, **scenario.writes}, invariant)
    if scenario.branches:
        start = env.committed("HEAD")
        names = env.branches("tfx/*")
        made = sorted((dict(env.committed(name).items() - start.items()) for name in names), key=len)
        if made != scenario.branches:
            raise Violation(invariant, f"the branches have {made}")
    if not scenario.holds(env):
        raise Violation(
            invariant, env.home.git("log", "--all", "--oneline", "--decorate") + env.home.git("status", "-sb")
        )


def _is_plan(name: str) -> bool:
    """Each step of a transaction adds, moves or removes some of OpenSpec's files."""
    return name.startswith("openspec/")


def _require_files(tree: Mapping[str, str], files: Files, invariant: str) -> None:
    if wrong := {name: tree.get(name) for name, text in files.items() if tree.get(name) != text}:
        raise Violation(invariant, f"the tree has {wrong}")
