"""The Antigravity CLI, `agy`. Written from its documentation, and tested only against a stand-in."""

import json
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfx_plugin.lanes import (
    ANOTHER_LANE,
    MAX_ANSWER_CHARS,
    TRY_AGAIN_SOON,
    WAIT_FOR_RESET,
    Failure,
    LaneJob,
    Launch,
    Tokens,
    Traits,
    Transcript,
    checked_name,
    checked_text,
    require_sandbox,
    windows_refusal,
)
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.literals import Access, Billing, Outcome

TRAITS = Traits(
    vendor="google",
    binary="agy",
    install="install the Antigravity CLI from https://antigravity.google",
    caution="Google's terms do not allow reaching Antigravity through another tool on a consumer plan, "
    "and the account can be suspended for it; Google points to an API key instead",
    reads_on_copy=True,
    can_go_without_shell=False,
)
EFFORTS = ("low", "medium", "high")
# Some versions give up after five minutes. The runner's own limits are what should end a job.
PRINT_TIMEOUT = "720h"
_IN_THE_TREE = ("PATH", "NODE_PATH", "PYTHONPATH", "VIRTUAL_ENV", "UV_NO_SYNC")

_CAUSES: tuple[tuple[str, Outcome, str], ...] = (
    (r"authentication (required|failed)|UNAUTHENTICATED", "auth", "run `agy` in a terminal and sign in"),
    (r"RESOURCE_EXHAUSTED|quota reached", "quota", WAIT_FOR_RESET),
    (r"UNAVAILABLE|overloaded", "overloaded", TRY_AGAIN_SOON),
)
_TIMED_OUT = Failure("timeout", "agy reached its own time limit", "give it a smaller task")
_RESET = re.compile(r"Resets in (?=\d)(?:(\d{1,6})h)?(?:(\d{1,6})m)?(?:(\d{1,6})s)?(?!\w)")


def launch(task: LaneJob) -> Launch:
    require_sandbox("antigravity", task.access, task.env)
    if task.access == "network":
        raise Misuse(
            "agy has no flag that opens the network and keeps its sandbox",
            fix=f"pass --access write or --access full, {ANOTHER_LANE}",
        )
    if task.files_only:
        raise Misuse("agy cannot be kept from running a pull request's code", fix="use another lane, such as gemini")
    if task.images:
        raise Misuse("triflux cannot give agy a picture", fix=f"describe it in the task, {ANOTHER_LANE}")
    argv = [task.binary, "--input-format", "stream-json", "--output-format", "stream-json"]
    argv += ["--print-timeout", PRINT_TIMEOUT]
    argv += ["--dangerously-skip-permissions" if task.access == "full" else "--sandbox"]
    # agy may write in every folder that it may read. So only a reader, whose tree is a copy, gets the top.
    above = [task.top] if task.access == "read" and task.top and task.top in task.cwd.parents else []
    # It has no way to set variables for its commands alone, so they go without the caches.
    for folder in (*above, *task.added):
        argv += ["--add-dir", str(folder)]
    if task.model:
        argv += ["--model", task.model]
    # A model whose name ends in an effort conflicts with the flag.
    effort = next((effort for effort in EFFORTS if task.model.endswith(f"-{effort}")), None)
    if task.effort and not effort:
        effort = task.effort if task.effort in EFFORTS else "high"
        argv += ["--effort", effort]
    if task.session:
        argv += ["--conversation", task.session]
    turn = json.dumps({"event": "user", "message": {"content": task.prompt}})
    # Without these, its tests in a worktree would import the user's code.
    env = {**task.env, **{name: value for name, value in task.shell_env.items() if name in _IN_THE_TREE}}
    return Launch(argv, f"{turn}\n".encode(), env, task.model, effort)


def require_windows_sandbox(access: Access, env: Mapping[str, str]) -> None:
    raise windows_refusal("antigravity", access)


def instruction_files(task: LaneJob) -> list[Path]:
    return []


def read_event(event: Mapping[str, Any], transcript: Transcript) -> None:
    match event["event"]:
        case "init":
            transcript.session = checked_name(event["conversation_id"])
        case "step_update":
            _read_step(event["step_update"], transcript)
        case "result":
            _read_result(event["result"], transcript)


def _read_step(step: Mapping[str, Any], transcript: Transcript) -> None:
    if step["step_type"] == "tool":
        transcript.activity = f"using {step['tool_name']}"
    elif step["step_type"] == "agent_response":
        transcript.extend_answer(step.get("text_delta", ""))


def _read_result(result: Mapping[str, Any], transcript: Transcript) -> None:
    usage = result.get("usage", {})
    transcript.tokens = Tokens(*(int(usage.get(f"{kind}_tokens", 0)) for kind in ("input", "output", "cache_read")))
    if reason := result.get("finished_reason"):
        transcript.failure = _TIMED_OUT if reason == "print_timeout" else _failure(f"agy stopped: {reason}")
    elif result["status"] != "SUCCESS":
        transcript.failure = _failure(result.get("error") or f"agy ended with status {result['status']}")
    else:
        transcript.answer = checked_text(result["response"], MAX_ANSWER_CHARS)
        transcript.finished = True
    if denied := result.get("denied_actions"):
        notice = f"agy refused these actions: {json.dumps(denied, ensure_ascii=False)[:500]}"
        transcript.note(notice)
        if transcript.finished and not transcript.answer.strip():
            fix = "list them under permissions.allow in agy's settings.json, or pass --access full"
            transcript.failure = Failure("empty", notice, fix)


def diagnose(transcript: Transcript, exit_code: int, stderr: str, env: Mapping[str, str]) -> Failure | None:
    # Before version 1.5, this line is the only sign that a successful answer was cut short.
    if "print timeout after" in stderr:
        return _TIMED_OUT
    if transcript.finished and exit_code == 0:
        return transcript.failure
    # Only stderr has the typed cause and the reset time.
    return _recognise(stderr) or transcript.failure


def _failure(message: str) -> Failure:
    return _recognise(message) or Failure("crashed", message[:500], "see `tfx logs`, and try again")


def _recognise(text: str) -> Failure | None:
    for pattern, outcome, fix in _CAUSES:
        if lines := [line for line in text.splitlines() if re.search(pattern, line)]:
            wait = seconds_to_reset(text) if outcome == "quota" else None
            return Failure(outcome, lines[-1][:500], fix, None if wait is None else time.time() + wait)
    return None


def seconds_to_reset(text: str) -> int | None:
    if not (match := _RESET.search(text)):
        return None
    hours, minutes, seconds = (int(number or 0) for number in match.groups())
    return hours * 3600 + minutes * 60 + seconds


def billing(binary: str, env: Mapping[str, str], profile: str | None) -> Billing:
    """agy ignores an API key until its settings choose that provider."""
    path = Path(env.get("HOME") or Path.home(), ".gemini/antigravity-cli/settings.json")
    try:
        provider = json.loads(path.read_bytes()).get("modelProvider")
    except FileNotFoundError:
        provider = None
    except (OSError, ValueError, AttributeError):
        return "unknown"
    if not provider:
        return "subscription"
    return "api" if provider == "gemini" and env.get("GEMINI_API_KEY") else "unknown"
