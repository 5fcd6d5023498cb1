"""The opt-in review of Claude's edits by another vendor, before a turn ends."""

from __future__ import annotations

import os

from tfx_plugin.hooks import protocol, session_files
from tfx_plugin.state import files, hook_settings
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import counted, one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

DEFAULT_ROUNDS = 2
# Together they stay below the Stop hook's timeout in hooks.json.
_REVIEW_SECONDS, _SPARE_SECONDS = 480, 60
_MAX_FILES = 500
_LISTED_FINDINGS = 10
_CLOSED = ("unfounded", "dismissed")
_OPEN_TO_ARGUMENT = "Fix each finding that is right, and say why any other is wrong. Then end your turn."


def note_edit(session: object, path: str) -> None:
    if edits := session_files.path(session_files.GATE_EDITS, session):
        os.makedirs(os.path.dirname(edits), mode=0o700, exist_ok=True)
        with open(edits, "ab") as file:
            file.write(os.fsencode(path) + b"\0")


def on_stop(event: dict[str, Any]) -> dict[str, Any] | None:
    session = event.get("session_id")
    counter = session_files.path(session_files.GATE_ROUNDS, session) or ""
    if not event.get("stop_hook_active"):
        files.discard(counter)
    edited = _take_edits(session)
    if not edited or _settings().get("enabled") is not True or _has_a_loop_on(session):
        return None
    rounds, limit = files.read_json(counter).get("rounds", 0), _settings().get("rounds", DEFAULT_ROUNDS)
    if rounds >= limit:
        return _tell(f"stopped after {counted(limit, 'round')}, so Claude's last edits are not reviewed")
    try:
        root, names = _uncommitted(str(event.get("cwd")), edited)
        if not names:
            return None
        files.write_json(counter, {"rounds": rounds + 1})
        return _decide(_review(root, names))
    except (TfxError, OSError) as error:
        return _tell(f"could not run, so Claude's edits are not reviewed: {one_line(str(error), 300)}")


def _settings() -> dict[str, Any]:
    return hook_settings.table("review_gate")


def _take_edits(session: object) -> set[str]:
    path = session_files.path(session_files.GATE_EDITS, session) or ""
    try:
        with open(path, "rb") as file:
            files.discard(path)
            return set(os.fsdecode(file.read()).split("\0")[:-1])
    except OSError:
        return set()


def _has_a_loop_on(session: object) -> bool:
    """The loop has an advisor of its own, and two hooks must not give orders at one stop."""
    if not session_files.has_loop(session):
        return False
    from tfx_plugin.hooks.loop.store import summary_of

    found = summary_of(str(session))
    return bool(found and found.loop.status == "on")


def _uncommitted(cwd: str, edited: set[str]) -> tuple[str, list[str]]:
    """The repository's top, and those of the files that git shows as changed or new."""
    from tfx_plugin.git.runner import read_git, repository_top

    if not (root := repository_top(os.path.realpath(cwd))):
        return cwd, []
    listed = read_git(root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    names = (os.fsdecode(entry[3:]) for entry in listed.split(b"\0") if entry)
    found = [f"./{name}" for name in names if os.path.normpath(os.path.join(root, name)) in edited]
    return root, found if len(found) <= _MAX_FILES else ["."]


def _review(root: str, names: list[str]) -> dict[str, Any]:
    from tfx_plugin.state import programs, system

    launcher = os.path.join(os.environ["CLAUDE_PLUGIN_ROOT"], "bin", "tfx")
    # Without the session's id, the run wakes nobody when it ends.
    env = {name: value for name, value in os.environ.items() if name != "CLAUDE_CODE_SESSION_ID"} | {"CLAUDECODE": "1"}

    def tfx(verb: str, *args: str, seconds: float) -> dict[str, Any]:
        argv = [programs.bash() if system.IS_WINDOWS else "/bin/sh", launcher, verb, "--json", *args]
        return protocol.parse(programs.run(argv, name="tfx", cwd=root, env=env, seconds=seconds).stdout.encode())

    run = tfx("review", "--timeout", str(_REVIEW_SECONDS), *names, seconds=_REVIEW_SECONDS + _SPARE_SECONDS)
    if run.get("status") in ("running", "parked"):
        tfx("cancel", run["id"], seconds=_SPARE_SECONDS)
    if "verdict" not in run:
        raise TfxError(files.field(run, "error", "message") or "the reviewer gave no answer in time", fix="")
    return run


def _decide(run: dict[str, Any]) -> dict[str, Any]:
    lanes, see = ", ".join(reviewer["lane"] for reviewer in run["reviewers"]), f"`tfx result {run['id']}`"
    if lanes == "claude":
        return _tell(f"found no other vendor, so Claude reviewed its own edits: see {see}")
    if run["verdict"] != "changes":
        return _tell(f"passed: {lanes} found nothing to change in what it saw. See {see}")
    standing = [f for f in run["findings"] if f["history"] != "fixed" and f["standing"] not in _CLOSED]
    listed = [
        one_line(f"- {f['severity']}, {f['file']}:{f['line']}: {f['title']}. {f['body']}", 600)
        for f in standing[:_LISTED_FINDINGS]
    ]
    heading = f"triflux review gate: {lanes} asks for changes to your edits. These are its claims; {see} has them all."
    return {"decision": "block", "reason": "\n".join([heading, *listed, _OPEN_TO_ARGUMENT])}


def _tell(news: str) -> dict[str, Any]:
    return {"systemMessage": f"triflux: the review gate {news}."}
