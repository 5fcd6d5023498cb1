"""Gemini CLI, driven headless with `--output-format stream-json`."""

import json
import re
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfx_plugin.lanes import (
    ANOTHER_LANE,
    TRY_AGAIN_SOON,
    Failure,
    LaneJob,
    Launch,
    Tokens,
    Traits,
    Transcript,
    gemini_policy,
    gemini_settings,
    name_in,
    native_windows,
)
from tfx_plugin.state.files import field
from tfx_plugin.state.literals import Billing, Outcome

TRAITS = Traits(vendor="google", binary="gemini", install="npm install -g @google/gemini-cli")

_SIGN_IN = "run `gemini` once to choose how to sign in, and check its key"
_CAUSES: tuple[tuple[str, Outcome, str], ...] = (
    (r"daily quota|quota will reset", "quota", f"wait for the quota to reset, {ANOTHER_LANE}"),
    (r"billing account|enable billing|credits", "billing", f"check the Google project's billing, {ANOTHER_LANE}"),
    (r"API key|UNAUTHENTICATED|PERMISSION_DENIED", "auth", _SIGN_IN),
    (r"fetch failed", "overloaded", "check the network, and try again"),
    (r"NOT_FOUND|not found", "crashed", "name a model that `gemini models list` shows"),
    (r"empty response|Invalid stream", "empty", f"try again, {ANOTHER_LANE}"),
)
# Gemini exits with 41 when signed out, and otherwise with the HTTP status modulo 256.
_EXIT_CODES: dict[int, tuple[Outcome, str]] = {
    **dict.fromkeys((41, 401 % 256, 403 % 256), ("auth", _SIGN_IN)),
    **dict.fromkeys(
        (status % 256 for status in (429, 500, 502, 503, 504)),
        ("overloaded", TRY_AGAIN_SOON),
    ),
}
_BILLING: dict[str, Billing] = {
    "oauth-personal": "subscription",
    "gemini-api-key": "api",
    "vertex-ai": "provider",
    "gateway": "provider",
}
# In Gemini's order of preference, for when its settings select nothing.
_AUTH_VARIABLES = {
    "GOOGLE_GENAI_USE_GCA": "oauth-personal",
    "GOOGLE_GENAI_USE_VERTEXAI": "vertex-ai",
    "GOOGLE_GEMINI_BASE_URL": "gateway",
    "GEMINI_API_KEY": "gemini-api-key",
}


def launch(task: LaneJob) -> Launch:
    native_windows.require_sandbox("gemini", task.access, task.env)
    argv = [task.binary, "--skip-trust", "--output-format=stream-json"]
    env = dict(task.env)
    if task.model:
        argv.append(f"--model={task.model}")
    if task.access == "full":
        argv.append("--approval-mode=yolo")
    else:
        servers = gemini_settings.search_server_names(task.env) if task.web else []
        policy = gemini_policy.write(task, servers)
        # Each flag displaces the user's own policies of its rank.
        argv += [f"--policy={policy}", f"--admin-policy={policy}", "--extensions=none"]
        argv.append("--approval-mode=default" if task.access == "read" else "--approval-mode=auto_edit")
        # An empty list would allow every server.
        argv.append(f"--allowed-mcp-server-names={','.join(servers) or 'triflux-allows-none'}")
        # Settings load before --skip-trust takes effect, so the project's own, hooks and all, stay out.
        env["GEMINI_CLI_TRUST_WORKSPACE"] = "false"
        # A container would not find the policy file.
        env["GEMINI_SANDBOX"] = "false"
        # It adds an editor's other folders to the workspace.
        env.pop("GEMINI_CLI_IDE_WORKSPACE_PATH", None)
    prompt = task.prompt
    if "@" in prompt and (conversation := _conversation_with_prompt(task)):
        argv.append(f"--session-file={conversation}")
        prompt = "Do what my last message asks."
    elif task.session:
        argv.append(f"--resume={task.session}")
    return Launch(argv, prompt.encode(), env, task.model, None)


def _conversation_with_prompt(task: LaneJob) -> Path | None:
    """A file for Gemini to import: the session so far, then the prompt. None if the session is not found.

    In its input, Gemini replaces `@word` with any file whose name contains the word. History is left alone.
    """
    if task.session:
        saved = gemini_settings.home(task.env).glob(f"tmp/*/chats/session-*-{task.session[:8]}.jsonl")
        if not (path := max(saved, key=lambda path: path.stat().st_size, default=None)):
            return None
        history = path.read_bytes()
    else:
        history = json.dumps({"sessionId": "new", "projectHash": "new"}).encode()
    message = {"id": str(uuid.uuid4()), "type": "user", "content": [{"text": task.prompt}]}
    conversation = task.scratch / "gemini-conversation.jsonl"
    conversation.write_bytes(b"%s\n%s\n" % (history.rstrip(), json.dumps(message).encode()))
    return conversation


def read_event(event: Mapping[str, Any], transcript: Transcript) -> None:
    match event:
        case {"type": "init"}:
            transcript.session = name_in(event["session_id"])
        case {"type": "message", "role": "assistant"}:
            transcript.extend_answer(event["content"])
        case {"type": "tool_use"}:
            arguments = event["parameters"]
            subject = arguments.get("command") or arguments.get("file_path") or arguments.get("pattern", "")
            transcript.activity = " ".join(f"{event['tool_name']} {subject}"[:200].split())
            transcript.answer = ""
        case {"type": "tool_result", "error": {"type": "policy_violation" | "tool_not_registered"}}:
            transcript.note(f"Gemini was refused: {event['tool_id'].partition('__')[0]}")
        case {"type": "error", "severity": "error"}:
            transcript.failure = _recognise(event["message"])
        case {"type": "result"}:
            _read_result(event, transcript)


def _read_result(event: Mapping[str, Any], transcript: Transcript) -> None:
    transcript.finished = event["status"] == "success"
    if transcript.finished:
        transcript.failure = None
    elif "error" in event:
        transcript.failure = _recognise(event["error"]["message"])
    stats = event["stats"]
    transcript.tokens = Tokens(int(stats["input_tokens"]), int(stats["output_tokens"]))
    # Small helper models are listed too.
    models = stats["models"]
    transcript.model = max(models, key=lambda name: models[name]["total_tokens"], default=None)


def _recognise(message: str) -> Failure:
    for pattern, outcome, fix in _CAUSES:
        if re.search(pattern, message):
            return Failure(outcome, message[:500], fix)
    return Failure("crashed", message[:500], "see `tfx logs`, and try again")


def diagnose(transcript: Transcript, exit_code: int, stderr: str, env: Mapping[str, str]) -> Failure | None:
    failure = transcript.failure
    if failure and failure.outcome != "crashed":
        return failure
    if exit_code in _EXIT_CODES:
        outcome, fix = _EXIT_CODES[exit_code]
        return Failure(outcome, failure.message if failure else "Gemini CLI is not signed in", fix)
    if exit_code and "Error resuming session" in stderr:
        return Failure("crashed", "Gemini CLI has no such conversation for this folder", "start a new run")
    return failure


def billing(binary: str, env: Mapping[str, str], profile: str | None) -> Billing:
    if selected := field(gemini_settings.read(env), "security", "auth", "selectedType"):
        return _BILLING.get(str(selected), "unknown")
    named = (auth for name, auth in _AUTH_VARIABLES.items() if env.get(name, "") not in ("", "false"))
    return _BILLING.get(next(named, ""), "unknown")
