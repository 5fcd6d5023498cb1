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
    checked_name,
    gemini_settings,
    require_sandbox,
    windows_refusal,
)
from tfx_plugin.lanes.gemini_settings import search_server_names as search_server_names
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.files import field
from tfx_plugin.state.literals import Access, Billing, Outcome
from tfx_plugin.state.paths import PROTECTED

TRAITS = Traits(vendor="google", binary="gemini", install="npm install -g @google/gemini-cli")

_SIGN_IN = "run `gemini` once to choose how to sign in, and check its key"
_CAUSES: tuple[tuple[str, Outcome, str], ...] = (
    (r"(?i)spend(ing)? cap", "billing", f"raise the Google project's spending cap, {ANOTHER_LANE}"),
    (r"limit: ?0(?![.\d]\d|\d)", "unavailable", f"name a model that your key's plan has, {ANOTHER_LANE}"),
    (r"daily quota|quota will reset", "quota", f"wait for the quota to reset, {ANOTHER_LANE}"),
    (r"billing account|enable billing|credits", "billing", f"check the Google project's billing, {ANOTHER_LANE}"),
    (r"API key|UNAUTHENTICATED|PERMISSION_DENIED", "auth", _SIGN_IN),
    (r"fetch failed", "overloaded", "check the network, and try again"),
    (
        r"NOT_FOUND|(?i:model).* not found|entity was not found",
        "unavailable",
        "name a model that `gemini models list` shows",
    ),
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
_ALIASES = ("auto", "pro", "flash", "flash-lite")


def launch(task: LaneJob) -> Launch:
    from tfx_plugin.lanes import gemini_access

    require_sandbox("gemini", task.access, task.env)
    carried = gemini_settings.carried_over(task)
    model = _model(task, carried)
    argv = [task.binary, "--skip-trust", "--output-format=stream-json", *([f"--model={model}"] if model else [])]
    if task.access == "full":
        limited = gemini_access.Limited(["--approval-mode=yolo"], dict(task.env), [])
    else:
        limited = gemini_access.limit(task, carried)
    argv += limited.flags
    prompt = task.prompt
    # A linked worktree may be gone by the time of a reply, and Gemini resumes only in the folder that it began in.
    has_moved = task.session and task.access == "read" and ((task.top or task.cwd) / ".git").is_file()
    if ("@" in prompt or task.images or has_moved) and (conversation := _conversation_with_prompt(task)):
        argv.append(f"--session-file={conversation}")
        prompt = "Do what my last message asks."
    elif task.session:
        argv.append(f"--resume={task.session}")
    # The sandbox puts an empty folder there while a command runs.
    folders = [task.cwd, *task.added] if task.access in ("write", "network") else []
    leftovers = [folder / name for folder in folders for name in PROTECTED]
    return Launch(argv, prompt.encode(), limited.env, model, None, leftovers, limited.notices)


def _model(task: LaneJob, carried: gemini_settings.Carried) -> str:
    """A user who names a model that is not Google's has a gateway or a mapping, which may serve no other."""
    named = {**task.env, **carried.variables}.get("GEMINI_MODEL") or field(carried.settings, "model", "name")
    is_their_own = isinstance(named, str) and named and not named.startswith(("gemini-", *_ALIASES))
    return str(named) if is_their_own and task.profile and task.model in _ALIASES else task.model


def _conversation_with_prompt(task: LaneJob) -> Path | None:
    """A file for Gemini to import: the session so far, then the prompt. None if the session is not found.

    In its input, Gemini replaces `@word` with any file whose name contains the word. History is left alone.
    """
    if task.session:
        saved = gemini_settings.home(task.env).glob(f".gemini/tmp/*/chats/session-*-{task.session[:8]}.jsonl")
        if not (path := max(saved, key=lambda path: path.stat().st_size, default=None)):
            return None
        history = path.read_bytes()
    else:
        history = json.dumps({"sessionId": "new", "projectHash": "new"}).encode()
    message = {"id": str(uuid.uuid4()), "type": "user", "content": [{"text": task.prompt}, *_picture_parts(task)]}
    conversation = task.scratch / "gemini-conversation.jsonl"
    conversation.write_bytes(b"%s\n%s\n" % (history.rstrip(), json.dumps(message).encode()))
    return conversation


def _picture_parts(task: LaneJob) -> list[dict[str, Any]]:
    """Gemini's own `@path` reaches only the files of its workspace that are not ignored."""
    from tfx_plugin.lanes import pictures

    loaded = [pictures.load(path) for path in task.images]
    if any(picture.format == "gif" for picture in loaded):
        raise Misuse("Gemini's models do not take GIF pictures", fix=f"convert it to PNG, {ANOTHER_LANE}")
    return [{"inlineData": {"mimeType": picture.media_type, "data": picture.encoded}} for picture in loaded]


def require_windows_sandbox(access: Access, env: Mapping[str, str]) -> None:
    # A read-only job is limited by its tools, but the guard for edits needs a POSIX shell.
    if access != "read":
        raise windows_refusal("gemini", access)


def instruction_files(task: LaneJob) -> list[Path]:
    names = gemini_settings.texts(gemini_settings.carried_over(task).settings, "context", "fileName")
    if task.access == "full":
        names = gemini_settings.texts(gemini_settings.users(task.env), "context", "fileName")
    top = task.top or task.cwd
    folders = [folder for folder in (task.cwd, *task.cwd.parents) if folder.is_relative_to(top)]
    folders.append(gemini_settings.home(task.env) / ".gemini")
    return [path for folder in folders for name in {*names, "GEMINI.md"} if (path := folder / name).is_file()]


def read_event(event: Mapping[str, Any], transcript: Transcript) -> None:
    match event:
        case {"type": "init"}:
            transcript.session = checked_name(event["session_id"])
        case {"type": "message", "role": "assistant"}:
            transcript.extend_answer(event["content"])
        case {"type": "tool_use"}:
            arguments = event["parameters"]
            subject = arguments.get("command") or arguments.get("file_path") or arguments.get("pattern", "")
            transcript.activity = " ".join(f"{event['tool_name']} {subject}"[:200].split())
            transcript.answer = ""
        case {"type": "tool_result", "error": {"message": str(message)}} if _is_edit_elsewhere(event, message):
            transcript.note("Gemini was refused an edit outside its folder; to allow one, pass --add-dir")
        case {"type": "tool_result", "error": {"type": "policy_violation" | "tool_not_registered"}}:
            transcript.note(f"Gemini was refused: {event['tool_id'].partition('__')[0]}")
        case {"type": "error", "severity": "error"}:
            transcript.failure = _recognise(event["message"])
        case {"type": "result"}:
            _read_result(event, transcript)


def _is_edit_elsewhere(event: Mapping[str, Any], message: str) -> bool:
    is_edit = event["tool_id"].startswith(("write_file", "replace"))
    return is_edit and ("is outside the folders" in message or "not in workspace" in message)


def _read_result(event: Mapping[str, Any], transcript: Transcript) -> None:
    transcript.finished = event["status"] == "success"
    if transcript.finished:
        transcript.failure = None
    elif "error" in event:
        transcript.failure = _recognise(event["error"]["message"])
    stats = event["stats"]
    transcript.tokens = Tokens(int(stats["input_tokens"]), int(stats["output_tokens"]), int(stats.get("cached", 0)))
    # Small helper models are listed too.
    models = stats["models"]
    transcript.model = max(models, key=lambda name: models[name]["total_tokens"], default=None)


def _recognise(message: str) -> Failure:
    for pattern, outcome, fix in _CAUSES:
        if re.search(pattern, message[:4000]):
            # Google counts each model's quota separately.
            return Failure(outcome, message[:500], fix, only_model=outcome in ("quota", "unavailable"))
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
    if selected := field(gemini_settings.users(env), "security", "auth", "selectedType"):
        return _BILLING.get(str(selected), "unknown")
    named = (auth for name, auth in _AUTH_VARIABLES.items() if env.get(name, "") not in ("", "false"))
    return _BILLING.get(next(named, ""), "unknown")
