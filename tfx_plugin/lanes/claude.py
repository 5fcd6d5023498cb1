"""Claude Code, driven through `claude -p`."""

import json
import re
import subprocess
import time
from collections.abc import Mapping
from typing import Any

from tfx_plugin.lanes import (
    MAX_ANSWER_CHARS,
    Failure,
    LaneJob,
    Launch,
    Tokens,
    Traits,
    Transcript,
    claude_access,
    claude_failures,
    claude_placeholders,
    name_in,
    native_windows,
    text_in,
)
from tfx_plugin.state import programs
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.files import field
from tfx_plugin.state.literals import Billing
from tfx_plugin.state.usage import CLAUDE_NAMES, as_number, as_time, parse_windows

TRAITS = Traits(
    vendor="anthropic",
    binary="claude",
    install="npm install -g @anthropic-ai/claude-code",
    key_variables=("ANTHROPIC_API_KEY",),
)
_OWN_PLUGINS_OFF = {"enabledPlugins": {"triflux@triflux": False, "triflux-mods@triflux": False}}


def launch(task: LaneJob) -> Launch:
    native_windows.require_sandbox("claude", task.access, task.env)
    flags, settings = claude_access.grant(task)
    # Claude Code would answer `ultra` with a warning and its middling default.
    effort = "max" if task.effort == "ultra" else task.effort
    argv = [task.binary, "--print", "--verbose", "--input-format=stream-json", "--output-format=stream-json"]
    argv += [*flags, "--settings", json.dumps(settings | _OWN_PLUGINS_OFF)]
    options = {"model": task.model, "effort": effort, "resume": task.session}
    argv += [f"--{name}={value}" for name, value in options.items() if value]
    # By default a wrong key is tried ten times, for three minutes.
    env = {"CLAUDE_CODE_MAX_RETRIES": "4", **task.env, "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1"}
    env.pop("CLAUDE_CODE_EFFORT_LEVEL", None)  # It outranks --effort.
    # In a message marked as composed by a program, `@path` and `/command` stay text.
    message = {"type": "user", "client_composed": True, "message": {"role": "user", "content": task.prompt}}
    litter = claude_placeholders.under(task.cwd) if task.access in ("write", "network") else ()
    return Launch(argv, f"{json.dumps(message)}\n".encode(), env, task.model, effort, litter)


def read_event(event: Mapping[str, Any], transcript: Transcript) -> None:
    match event:
        case {"type": "system", "subtype": "init"}:
            transcript.session, transcript.model = name_in(event["session_id"]), name_in(event["model"])
        case {"type": "system", "subtype": "api_retry"}:
            transcript.activity = f"retrying after {event['error']}"
        case {"type": "system", "tag": "sandbox_commands_refused"}:
            transcript.failure = claude_failures.no_sandbox(event["content"])
        case {"type": "rate_limit_event", "rate_limit_info": dict(limit)}:
            _read_limit(limit, transcript)
        case {"type": "assistant"} if not event.get("parent_tool_use_id"):
            _read_message(event, transcript)
        case {"type": "user", "tool_use_result": str(text)}:
            if missing := re.match(r"Error: No such tool available: (\w{1,100})", text):
                _note_refusal(missing[1], transcript)
        case {"type": "result"}:
            _read_result(event, transcript)


def _read_limit(limit: Mapping[str, Any], transcript: Transcript) -> None:
    if limit.get("status") == "rejected":
        resets_at = as_time(limit.get("resetsAt"))
        transcript.failure = transcript.failure or claude_failures.usage_limit(resets_at)
    found = []
    for kind, name in CLAUDE_NAMES.items():
        figures = field(limit, "unifiedWindows", kind)
        if (share := as_number(field(figures, "utilization"))) is not None:
            found.append((name, share * 100, figures.get("resetsAt")))
    transcript.windows = parse_windows(found, time.time()) or transcript.windows


def _read_message(event: Mapping[str, Any], transcript: Transcript) -> None:
    message = event["message"]
    if error := event.get("error"):
        if not (error == "rate_limit" and _at_limit(transcript)):
            transcript.failure = claude_failures.from_api(error, message["content"][0]["text"])
        return
    if message["model"] != "<synthetic>":
        transcript.model = name_in(message["model"])
    for block in message["content"]:
        if block["type"] == "text":
            transcript.answer = text_in(block["text"], MAX_ANSWER_CHARS)
        elif block["type"] == "tool_use":
            transcript.activity = _describe(block["name"], block["input"])


def _read_result(event: Mapping[str, Any], transcript: Transcript) -> None:
    usage = event["usage"]
    read = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    # A background command that ends after the answer starts another turn, with a result of its own.
    transcript.tokens = Tokens(
        transcript.tokens.input + sum(int(usage.get(kind, 0)) for kind in read),
        transcript.tokens.output + int(usage["output_tokens"]),
    )
    for denial in event.get("permission_denials", ()):
        _note_refusal(_describe(denial["tool_name"], denial["tool_input"]), transcript)
    transcript.finished = False
    if event["is_error"]:
        transcript.failure = transcript.failure or claude_failures.from_result(event)
        return
    transcript.answer, transcript.finished = text_in(event["result"], MAX_ANSWER_CHARS), True
    # Paid extra usage carries a job past its plan's limit.
    if _at_limit(transcript):
        transcript.failure = None


def _note_refusal(call: str, transcript: Transcript) -> None:
    transcript.note(f"Claude was refused: {call}")


def _at_limit(transcript: Transcript) -> bool:
    return transcript.failure is not None and transcript.failure.outcome == "quota"


def _describe(tool: str, arguments: Mapping[str, Any]) -> str:
    subject = next((arguments[key] for key in ("command", "file_path", "pattern") if key in arguments), "")
    return " ".join(f"{tool} {subject}"[:200].split())


def diagnose(transcript: Transcript, exit_code: int, stderr: str, env: Mapping[str, str]) -> Failure | None:
    if exit_code and "error: unknown option" in stderr:
        return Failure("crashed", "this Claude Code is too old for triflux", "run `claude update`")
    return transcript.failure


def billing(binary: str, env: Mapping[str, str], profile: str | None) -> Billing:
    try:
        argv = programs.direct([binary, "--setting-sources=user", "auth", "status"])
        status = json.loads(subprocess.run(argv, env=env, input=b"", capture_output=True, timeout=10).stdout)
    except (Misuse, OSError, ValueError, subprocess.SubprocessError):
        return "unknown"
    variables = {**env, **claude_access.user_settings(env).get("env", {})}
    # The status calls a gateway's bearer token an OAuth token, like a subscriber's.
    if status.get("apiProvider", "firstParty") != "firstParty" or variables.get("ANTHROPIC_AUTH_TOKEN"):
        return "provider"
    match status.get("authMethod"):
        case "claude.ai" | "oauth_token":
            return "subscription"
        case "api_key" | "api_key_helper":
            return "api"
    return "unknown"
