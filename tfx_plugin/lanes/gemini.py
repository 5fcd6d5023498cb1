"""Gemini CLI, driven headless with `--output-format stream-json`."""

import json
import os
import re
import tomllib
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tfx_plugin.config.json_text import without_comments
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
    require_sandbox,
    search_servers,
    windows_refusal,
)
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.files import field
from tfx_plugin.state.literals import Access, Billing, Outcome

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


Rule = dict[str, str | int | bool | list[str]]

_READ_TOOLS = ["read_file", "read_many_files", "list_directory", "glob", "grep_search", "update_topic"]
_EDIT_TOOLS = ["write_file", "replace"]


def launch(task: LaneJob) -> Launch:
    require_sandbox("gemini", task.access, task.env)
    argv = [task.binary, "--skip-trust", "--output-format=stream-json"]
    env = dict(task.env)
    if task.model:
        argv.append(f"--model={task.model}")
    if task.access == "full":
        argv.append("--approval-mode=yolo")
    else:
        servers = search_server_names(task.env) if task.web else []
        policy = _write_policy(task, servers)
        # Each flag replaces the user's own policies of the same rank.
        argv += [f"--policy={policy}", f"--admin-policy={policy}", "--extensions=none"]
        argv.append("--approval-mode=default" if task.access == "read" else "--approval-mode=auto_edit")
        # An empty list would allow every server.
        argv.append(f"--allowed-mcp-server-names={','.join(servers) or 'triflux-allows-none'}")
        # Settings load before --skip-trust takes effect, so the project's settings and hooks are not loaded.
        env["GEMINI_CLI_TRUST_WORKSPACE"] = "false"
        # A container would not find the policy file.
        env["GEMINI_SANDBOX"] = "false"
        # This variable adds an editor's other folders to the workspace.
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
        saved = _home(task.env).glob(f"tmp/*/chats/session-*-{task.session[:8]}.jsonl")
        if not (path := max(saved, key=lambda path: path.stat().st_size, default=None)):
            return None
        history = path.read_bytes()
    else:
        history = json.dumps({"sessionId": "new", "projectHash": "new"}).encode()
    message = {"id": str(uuid.uuid4()), "type": "user", "content": [{"text": task.prompt}]}
    conversation = task.scratch / "gemini-conversation.jsonl"
    conversation.write_bytes(b"%s\n%s\n" % (history.rstrip(), json.dumps(message).encode()))
    return conversation


def require_windows_sandbox(access: Access, env: Mapping[str, str]) -> None:
    # A read-only job is limited by its tools, but the rules for edits do not handle drive letters.
    if access != "read":
        raise windows_refusal("gemini", access)


def instruction_files(task: LaneJob) -> list[Path]:
    return []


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
    if selected := field(_read_settings(env), "security", "auth", "selectedType"):
        return _BILLING.get(str(selected), "unknown")
    named = (auth for name, auth in _AUTH_VARIABLES.items() if env.get(name, "") not in ("", "false"))
    return _BILLING.get(next(named, ""), "unknown")


# Access levels


def _write_policy(task: LaneJob, servers: Sequence[str]) -> Path:
    """Write the policy that limits Gemini to the job's access level. None of its approval modes does that alone."""
    path = task.scratch / "gemini-policy.toml"
    rules = _policy_rules(task)
    rules += [{"mcpName": name, "toolName": "*", "decision": "allow", "priority": 998} for name in servers]
    text = "\n".join(
        "[[rule]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in rule.items()) for rule in rules
    )
    # Gemini splits the flag at commas, and runs unrestricted if it cannot find or parse the file.
    try:
        path.write_text(text)
        if "," not in str(path) and tomllib.loads(path.read_text()) == {"rule": rules}:
            return path
    except (OSError, tomllib.TOMLDecodeError):
        pass
    raise TfxError(
        f"Gemini could not be limited to {task.access} access: it would not be able to load {path}",
        fix="set XDG_STATE_HOME to a writable folder with no comma in its path",
    )


def _policy_rules(task: LaneJob) -> list[Rule]:
    tools = list(_READ_TOOLS)
    if task.web or task.access == "network":
        tools.append("google_web_search")
    if task.access == "network":
        tools.append("web_fetch")
    rules: list[Rule] = [
        {"toolName": "*", "decision": "deny", "priority": 997},
        {"toolName": tools, "decision": "allow", "priority": 998},
    ]
    if task.access == "read":
        return rules
    # For Gemini, the workspace also covers every folder that the user's settings include.
    inside = rf'\x00"file_path":"(?:{_literal(f"{task.cwd}/")}|[^/~@\s])'
    escaping = r'\x00"file_path":"[^\x00]*\.\./'
    rules += [
        {"toolName": _EDIT_TOOLS, "argsPattern": inside, "decision": "allow", "priority": 998},
        {"toolName": _EDIT_TOOLS, "argsPattern": escaping, "decision": "deny", "priority": 999},
    ]
    if _includes_other_folders(task.env):
        rules += _escape_rules(task.cwd)
    # No shell, not even for the check: Gemini would run the code that it has just written outside any sandbox.
    return rules


def _escape_rules(cwd: Path) -> Iterator[Rule]:
    """Rules that deny paths which seem to be inside `cwd` but may lead to another folder of the workspace."""
    deny: Rule = {"toolName": _EDIT_TOOLS, "decision": "deny", "priority": 999}
    # `replace` searches every folder for a relative path that is not in the first.
    relative = r'\x00"file_path":"[^/]'
    yield deny | {"toolName": "replace", "argsPattern": relative, "denyMessage": "Give the file's absolute path."}
    entries = (Path(folder, name) for folder, folders, files in os.walk(cwd) for name in (*folders, *files))
    links = (path for path in entries if path.is_symlink())
    leaving = (link for link in links if not Path(os.path.realpath(link)).is_relative_to(cwd.resolve()))
    # By name, since a link can be reached by many paths. Gemini drops a rule that has a quantified group.
    for name in sorted({_literal(link.name) + ('/*"' if link.is_file() else '[/"]') for link in leaving}):
        for folder in ("", r"[^\x00]*/"):
            yield deny | {"argsPattern": rf'\x00"file_path":"{folder}{name}'}


def _literal(text: str) -> str:
    """An RE2 pattern for `text` inside a JSON string, which is how a rule sees a tool's arguments."""
    encoded = json.dumps(text, ensure_ascii=False)[1:-1]
    return re.sub(r"[^A-Za-z0-9]", lambda match: rf"\x{{{ord(match[0]):x}}}", encoded)


# The user's Gemini settings, which a run reads and never writes


def _home(env: Mapping[str, str]) -> Path:
    return Path(env.get("GEMINI_CLI_HOME") or env.get("HOME") or Path.home(), ".gemini")


def _read_settings(env: Mapping[str, str]) -> object:
    """None for a file that is missing, or damaged, which Gemini itself reports."""
    try:
        return json.loads(without_comments((_home(env) / "settings.json").read_text("utf-8-sig")))
    except (OSError, ValueError):
        return None


def search_server_names(env: Mapping[str, str]) -> list[str]:
    """Naming a server on the command line overrides the user's lists, so they are applied here."""
    settings = _read_settings(env)
    allowed, excluded = (search_servers.as_list(field(settings, "mcp", key)) for key in ("allowed", "excluded"))
    names = search_servers.pick(field(settings, "mcpServers"))
    return [name for name in names if name not in excluded and (name in allowed or not allowed)]


def _includes_other_folders(env: Mapping[str, str]) -> bool:
    return bool(field(_read_settings(env), "context", "includeDirectories"))
