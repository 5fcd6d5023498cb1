"""Why a Codex job failed. `codex exec` gives only sentences, so they are known by their fragments."""

import json
import re
from datetime import datetime
from pathlib import Path

from tfx_plugin.lanes import ANOTHER_LANE, AWAIT_LIMIT, TRY_AGAIN_SOON, Failure
from tfx_plugin.state.literals import Outcome

_CAUSES: tuple[tuple[str, Outcome, str], ...] = (
    (r"hit your usage limit", "quota", AWAIT_LIMIT),
    (
        r"Quota exceeded|out of credits|spend cap|upgrade to Plus|status 402",
        "billing",
        f"check the plan and credit of the account that Codex uses, {ANOTHER_LANE}",
    ),
    (r"Missing environment variable", "auth", "set that variable to the key of Codex's model provider"),
    (r"status 40[13]|sign in again|Not logged in", "auth", "run `codex login`, or correct the key that Codex uses"),
    (
        r"high demand|at capacity|[Rr]ate limit|status:? (429|5\d\d)|stream disconnected",
        "overloaded",
        TRY_AGAIN_SOON,
    ),
    (r"Connection failed", "overloaded", "check the network, and that Codex's model provider is up"),
    (r"exceeds the available context", "crashed", "start the model's server with a larger context"),
    (r"context window", "crashed", "give it a smaller task, in a new run"),
    (r"model.*(does not exist|not supported)", "crashed", "name a model that `codex debug models` lists"),
    (r"input_too_large", "crashed", "put the long part in a file, and name that file in the task"),
    (r"no rollout found", "crashed", "Codex no longer has that conversation: start a new run"),
    (r"already has an active writer", "crashed", "close the other Codex that has this conversation open"),
    (r"Error loading config|legacy `profile", "crashed", "correct that setting in Codex's config"),
    (r"Unknown feature|unexpected argument", "crashed", "run `npm install -g @openai/codex@latest`"),
)
_RESET = re.compile(r"again at (?:(\w{3} \d\d?)\w\w, (\d{4}) )?(\d\d?:\d\d [AP]M)")
# At the start of a line, or of a JSON string, since the model's script chooses how to print a result.
_SANDBOX_ERROR = re.compile(r'(?:^|")((?:bwrap: |sandbox-exec: |bubblewrap is unavailable)[^"\\\n]*)', re.M)
_SANDBOX_FIX = (
    "run outside any other sandbox and, on Linux, allow unprivileged user namespaces; "
    "or pass --access full to work without a sandbox"
)
# A failed edit does not give its cause.
_NO_EDIT = Failure("crashed", "every edit failed, as when Codex's sandbox cannot start", _SANDBOX_FIX)


def printable(message: str) -> str:
    """A message of Codex's, short, and without the half-masked key that a 401 quotes."""
    return re.sub(r"\bsk-[\w*-]+", "sk-…", message.strip()[:500])


def recognise(message: str) -> Failure | None:
    for pattern, outcome, fix in _CAUSES:
        if re.search(pattern, message):
            resets_at = reset_time(message, datetime.now()) if outcome == "quota" else None
            return Failure(outcome, printable(message), fix, resets_at)
    return None


def reset_time(message: str, now: datetime) -> float | None:
    """The end of the minute that the message names. It is in local time, and has no date when it is today."""
    if not (match := _RESET.search(message)):
        return None
    day, year, clock = match.groups()
    date = f"{day} {year}" if day else f"{now:%b %d %Y}"
    try:
        return datetime.strptime(f"{date} {clock}", "%b %d %Y %I:%M %p").timestamp() + 59
    except ValueError:
        return None


def sandbox_failure(output: str) -> Failure | None:
    if not (match := _SANDBOX_ERROR.search(output)):
        return None
    return Failure("crashed", f"Codex's sandbox cannot start ({printable(match[1])})", _SANDBOX_FIX)


def hidden_sandbox_failure(codex_home: Path, session: str) -> Failure | None:
    """Look in Codex's record of the session for a last turn in which nothing could start in the sandbox.

    Codex takes "Operation not permitted" from the sandbox itself for a denied command: it tells the model,
    prints no event, and ends with success.
    """
    rollout = next(codex_home.glob(f"sessions/*/*/*/rollout-*-{session}.jsonl"), None)
    if rollout is None:
        return None
    failure, edit_failed, worked = None, False, False
    with rollout.open("rb") as lines:
        for line in lines:
            try:
                payload = json.loads(line)["payload"]
            except (ValueError, KeyError):
                continue
            match payload:
                case {"type": "task_started"}:
                    failure, edit_failed, worked = None, False, False
                case {"item": {"type": "CommandExecution" | "FileChange", "status": "completed"}}:
                    worked = True
                case {"item": {"type": "FileChange", "status": "failed"}}:
                    edit_failed = True
                case {"type": "custom_tool_call_output" | "function_call_output", "output": output}:
                    parts = [{"text": output}] if isinstance(output, str) else output
                    failure = failure or sandbox_failure("\n".join(part.get("text", "") for part in parts))
    if worked:
        return None
    return failure or (_NO_EDIT if edit_failed else None)
