"""The Codex CLI, driven through `codex exec --json`."""

import json
import os
import subprocess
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
    codex_config,
    codex_failures,
    name_in,
    native_windows,
    text_in,
)
from tfx_plugin.state import programs
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.literals import Billing

TRAITS = Traits(
    vendor="openai",
    binary="codex",
    install="npm install -g @openai/codex",
    key_variables=("CODEX_API_KEY",),
    counts_whole_session=True,
)


def launch(task: LaneJob) -> Launch:
    native_windows.require_sandbox("codex", task.access, task.env)
    profile, settings = _profile(task)
    model = str(settings.get("model", task.model))
    effort = settings.get("model_reasoning_effort", task.effort)
    argv = [task.binary, "exec", "--json", "--skip-git-repo-check", "--cd", str(task.cwd)]
    # Offline, the first retries for ever; the second adds a skill's MCP servers to config.toml.
    argv += ["--disable", "unbounded_connection_retries", "--disable", "skill_mcp_dependency_install"]
    if profile:
        argv += ["--profile", profile]
    # Flags repeat what the profile says, because a project's config would outrank it.
    if model:
        argv += ["--model", model]
    if effort:
        argv += ["-c", f"model_reasoning_effort={_quoted(str(effort))}"]
    argv += _access_flags(task)
    if task.schema:
        (schema := task.scratch / "schema.json").write_text(json.dumps(_strict(task.schema)), encoding="utf-8")
        argv += ["--output-schema", str(schema)]
    # A resumed thread remembers no flag, and takes them only before the word.
    if task.session:
        argv += ["resume", task.session]
    return Launch([*argv, "-"], task.prompt.encode(), task.env, model, str(effort) if effort else None)


def _profile(task: LaneJob) -> tuple[str | None, dict[str, Any]]:
    """The profile's name and settings, if the user has its file. Codex would ignore a missing one."""
    if not task.profile:
        return None, {}
    path = codex_config.profile_path(task.env, task.profile)
    if os.path.exists(path):
        return task.profile, codex_config.read(path)
    if task.model:
        return None, {}
    raise Misuse(
        f"this lane takes its model from the Codex profile {task.profile}, but {path} does not exist",
        fix=f"create that file; Codex no longer reads a [profiles.{task.profile}] table in config.toml",
    )


def _access_flags(task: LaneJob) -> list[str]:
    if task.access == "full":
        return ["--dangerously-bypass-approvals-and-sandbox"]
    # An `allow` rule, like an approval, would run its command outside the sandbox.
    flags = ["--ignore-rules", "-c", "approval_policy=never"]
    # So would a hook, and it may be a script that the worker can edit.
    flags += ["--disable", "hooks", "-c", "notify=[]"]
    online = task.access == "network"
    if task.web:
        flags += ["-c", "web_search=live"]
    elif not online:
        flags += ["-c", "web_search=disabled"]
    if task.access == "read":
        return [*flags, "--sandbox", "read-only", *_reader_mcp_flags(task)]
    limits = f"sandbox_workspace_write={{network_access={json.dumps(online)},writable_roots=[]}}"
    return [*flags, "--sandbox", "workspace-write", "-c", limits]


def _reader_mcp_flags(task: LaneJob) -> list[str]:
    searching = codex_config.search_server_names(task.env, task.profile, task.cwd) if task.web else set()
    # Overrides are merged in, so an empty table clears nothing and each server is switched off by name.
    # The blank transport keeps the entry valid when Codex skips the untrusted project that defines it.
    servers = ",".join(
        f'{_quoted(name)}={{default_tools_approval_mode="approve"}}'
        if name in searching
        else f'{_quoted(name)}={{enabled=false,{transport}=""}}'
        for name, transport in codex_config.mcp_transports(task.env, task.profile, task.cwd).items()
    )
    # Codex would begin without a server that is slow to start, as one run by npx is. 0 waits for its own timeout.
    patience = ["-c", "mcp_optional_startup_grace_ms=0"] if searching else []
    return ["--disable", "plugins", "--disable", "apps", "-c", f"mcp_servers={{{servers}}}", *patience]


def _strict(schema: Mapping[str, Any]) -> dict[str, Any]:
    """The service wants every object closed and every property required, so an optional one may be null."""
    strict = {key: schema[key] for key in ("type", "enum", "description") if key in schema}
    if "items" in schema:
        strict["items"] = _strict(schema["items"])
    if properties := schema.get("properties"):
        strict["properties"] = {
            name: _strict(value)
            if name in schema.get("required", ())
            else {"anyOf": [_strict(value), {"type": "null"}]}
            for name, value in properties.items()
        }
        strict |= {"required": list(properties), "additionalProperties": False}
    return strict


def _quoted(text: str) -> str:
    """A TOML string, which cannot hold the surrogate pairs that JSON escapes to by default."""
    return json.dumps(text, ensure_ascii=False)


def read_event(event: Mapping[str, Any], transcript: Transcript) -> None:
    match event["type"]:
        case "thread.started":
            transcript.session = name_in(event["thread_id"])
        case "item.started" | "item.completed":
            _read_item(event["item"], transcript)
        case "error":
            # Only a retry so far: if it is the end, `turn.failed` repeats it.
            transcript.activity = codex_failures.printable(event["message"])
        case "turn.completed":
            usage = event["usage"]
            transcript.tokens = Tokens(int(usage["input_tokens"]), int(usage["output_tokens"]))
            transcript.finished = True
        case "turn.failed":
            message = event["error"]["message"]
            transcript.failure = codex_failures.recognise(message) or Failure(
                "crashed", codex_failures.printable(message), "see `tfx logs`, and try again"
            )


def _read_item(item: Mapping[str, Any], transcript: Transcript) -> None:
    match item["type"]:
        case "agent_message":
            transcript.answer = text_in(item["text"], MAX_ANSWER_CHARS)
        case "command_execution":
            command = item["command"].split(" -lc ", 1)[-1]
            transcript.activity = f"running {command[:200]}"
        case "file_change":
            transcript.activity = f"editing {os.path.basename(item['changes'][0]['path'])}"
        case "mcp_tool_call":
            transcript.activity = f"calling {item['server']} {item['tool']}"
        case "web_search":
            transcript.activity = "searching the web"
        case "error":
            transcript.note(codex_failures.printable(item["message"]))


def diagnose(transcript: Transcript, exit_code: int, stderr: str, env: Mapping[str, str]) -> Failure | None:
    if transcript.failure:
        return transcript.failure
    if transcript.finished and transcript.session:
        return codex_failures.hidden_sandbox_failure(codex_config.home(env), transcript.session)
    if failure := codex_failures.sandbox_failure(stderr):
        return failure
    # What stops Codex before it opens a thread is said on stderr alone, after any warnings.
    return None if transcript.session else codex_failures.recognise(stderr[max(stderr.rfind("Error"), 0) :])


def billing(binary: str, env: Mapping[str, str], profile: str | None) -> Billing:
    try:
        if codex_config.has_own_provider(env, profile):
            return "provider"
        # `codex exec` prefers this key to a login, and `codex login status` does not mention it.
        if env.get("CODEX_API_KEY"):
            return "api"
        argv = programs.direct([binary, "login", "status"])
        status = subprocess.run(argv, env=env, input=b"", capture_output=True, timeout=10, check=True).stderr
    except (Misuse, OSError, subprocess.SubprocessError):
        return "unknown"
    if b"using ChatGPT" in status:
        return "subscription"
    return "api" if b"API key" in status else "unknown"
