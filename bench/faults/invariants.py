"""What must hold after any fault. It is checked from outside: by the files, the processes and what `tfx` prints."""

from collections.abc import Mapping
from typing import Any

from bench.faults.environment import Environment
from tfx_plugin.state.programs import wait_until

INVARIANTS = NO_FILE_LOST, NO_FALSE_DONE, NO_DEAD_RUNNING, NO_PROCESS_LEFT, STORE_INTACT, RESUME_WORKS = (
    "no file of the user's is lost",
    "done is true",
    "no dead run shows as running",
    "no process is left",
    "the store is intact",
    "the work can be finished",
)
_EXIT_SECONDS = 10


class Violation(Exception):
    def __init__(self, invariant: str, evidence: object) -> None:
        self.invariant, self.evidence = invariant, str(evidence)


def files_are_kept(env: Environment) -> None:
    """Skips the files that the run edits, which may be half done. `files_are_restored` checks those."""
    kept = {name: text for name, text in env.files.items() if name not in env.scenario.writes}
    _require_files(env, kept, NO_FILE_LOST)


def files_are_restored(env: Environment) -> None:
    _require_files(env, env.files, NO_FILE_LOST)


def history(env: Environment) -> str:
    """What is committed and what is staged."""
    return str(env.home.git("rev-parse", "HEAD") + env.home.git("ls-files", "--stage"))


def done_is_true(env: Environment, receipt: Mapping[str, Any]) -> None:
    if receipt.get("status") != "done":
        return
    scenario = env.scenario
    _require_files(env, scenario.writes, NO_FALSE_DONE)
    if unexpected := env.tree().keys() - env.files.keys() - scenario.writes.keys():
        raise Violation(NO_FALSE_DONE, f"it left {unexpected}")
    if scenario.answer_has not in receipt["answer"] or (scenario.writes and not receipt["verified"]):
        raise Violation(NO_FALSE_DONE, f"verified is {receipt['verified']}, and the answer {receipt['answer']!r}")
    answered = {job["lane"] for job in receipt["jobs"] if job["outcome"] == "ok"}
    if scenario.answer_has and len(answered) < 2:
        raise Violation(NO_FALSE_DONE, f"of its council, only {answered} answered")


def work_is_finished(env: Environment, receipt: Mapping[str, Any]) -> None:
    if "nothing left to merge" in str(receipt.get("error")):
        _require_files(env, env.scenario.writes, RESUME_WORKS)
    elif receipt.get("status") != "done":
        raise Violation(RESUME_WORKS, f"{receipt.get('error')} {receipt.get('notices')}")


def nothing_is_running(env: Environment) -> list[dict[str, Any]]:
    """Returns the runs, newest first."""
    listing = env.tfx("status", "--all", "--limit", "100")
    if "runs" not in listing or (verdict := env.query("PRAGMA integrity_check")) != [("ok",)]:
        raise Violation(STORE_INTACT, verdict if "runs" in listing else listing)
    for run in listing["runs"]:
        states = {run["status"], *(worker["status"] for worker in run["workers"])}
        if states & {"running", "parked"} or any(job["outcome"] is None for job in run["jobs"]):
            raise Violation(NO_DEAD_RUNNING, run)
    if not wait_until(lambda: not env.home.processes(), _EXIT_SECONDS, interval=0.05):
        raise Violation(NO_PROCESS_LEFT, env.home.processes())
    return list(listing["runs"])


def _require_files(env: Environment, files: Mapping[str, str], invariant: str) -> None:
    tree = env.tree()
    if wrong := {name: tree.get(name) for name, text in files.items() if tree.get(name) != text}:
        raise Violation(invariant, f"the tree has {wrong}")
