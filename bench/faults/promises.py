"""What has to hold whatever happened, judged from outside: by the files, the processes and what `tfx` prints."""

import time
from collections.abc import Mapping
from typing import Any

from bench.faults.stage import Stage

PROMISES = NO_FILE_LOST, NO_FALSE_DONE, NO_DEAD_RUNNING, NO_PROCESS_LEFT, STORE_INTACT, RESUME_WORKS = (
    "no file of the user's is lost",
    "done is true",
    "no dead run shows as running",
    "no process is left",
    "the store is intact",
    "the work can be finished",
)
_LINGERING_SECONDS = 10


class Breach(Exception):
    def __init__(self, promise: str, evidence: object) -> None:
        self.promise, self.evidence = promise, str(evidence)


def files_are_kept(stage: Stage) -> None:
    """Those that the work is about may be half done; `files_are_back` answers for them."""
    kept = {name: text for name, text in stage.files.items() if name not in stage.scene.writes}
    _require_files(stage, kept, NO_FILE_LOST)


def files_are_back(stage: Stage) -> None:
    _require_files(stage, stage.files, NO_FILE_LOST)


def history(stage: Stage) -> str:
    """What is committed and what is staged."""
    return str(stage.home.git("rev-parse", "HEAD") + stage.home.git("ls-files", "--stage"))


def done_is_true(stage: Stage, receipt: Mapping[str, Any]) -> None:
    if receipt.get("status") != "done":
        return
    scene = stage.scene
    _require_files(stage, scene.writes, NO_FALSE_DONE)
    if strays := stage.tree().keys() - stage.files.keys() - scene.writes.keys():
        raise Breach(NO_FALSE_DONE, f"it left {strays}")
    if scene.says not in receipt["answer"] or (scene.writes and not receipt["verified"]):
        raise Breach(NO_FALSE_DONE, f"verified is {receipt['verified']}, and the answer {receipt['answer']!r}")
    heard = {job["lane"] for job in receipt["jobs"] if job["outcome"] == "ok"}
    if scene.says and len(heard) < 2:
        raise Breach(NO_FALSE_DONE, f"of its council, only {heard} answered")


def work_is_finished(stage: Stage, receipt: Mapping[str, Any]) -> None:
    if "nothing left to merge" in str(receipt.get("error")):
        _require_files(stage, stage.scene.writes, RESUME_WORKS)
    elif receipt.get("status") != "done":
        raise Breach(RESUME_WORKS, f"{receipt.get('error')} {receipt.get('notices')}")


def all_is_at_rest(stage: Stage) -> list[dict[str, Any]]:
    """Returns the runs, newest first."""
    listing = stage.tfx("status", "--all", "--limit", "100")
    if "runs" not in listing or (verdict := stage.query("PRAGMA integrity_check")) != [("ok",)]:
        raise Breach(STORE_INTACT, verdict if "runs" in listing else listing)
    for run in listing["runs"]:
        states = {run["status"], *(worker["status"] for worker in run["workers"])}
        if states & {"running", "parked"} or any(job["outcome"] is None for job in run["jobs"]):
            raise Breach(NO_DEAD_RUNNING, run)
    deadline = time.monotonic() + _LINGERING_SECONDS
    while left := stage.home.processes():
        if time.monotonic() > deadline:
            raise Breach(NO_PROCESS_LEFT, left)
        time.sleep(0.05)
    return list(listing["runs"])


def _require_files(stage: Stage, files: Mapping[str, str], promise: str) -> None:
    tree = stage.tree()
    if wrong := {name: tree.get(name) for name, text in files.items() if tree.get(name) != text}:
        raise Breach(promise, f"the tree has {wrong}")
