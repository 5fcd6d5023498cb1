"""The Codex CLI, driven through `codex exec --json`."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tfx_plugin.lanes import (
    ANOTHER_LANE,
    MAX_ANSWER_CHARS,
    TRY_AGAIN_SOON,
    WAIT_FOR_RESET,
    WITHOUT_WINDOWS_SANDBOX,
    Failure,
    LaneJob,
    Launch,
    Tokens,
    Traits,
    Transcript,
    checked_name,
    checked_text,
    require_sandbox,
    search_servers,
)
from tfx_plugin.state import paths, programs
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.files import field
from tfx_plugin.state.literals import Access, Billing, Outcome

TRAITS = Traits(
    vendor="openai",
    binary="codex",
    install="npm install -g @openai/codex",
    key_variables=("CODEX_API_KEY",),
    counts_whole_session=True,
)


SYSTEM_CONFIG = Path("/etc/codex/config.toml")


_BUILT_IN_PROVIDERS = ("ollama", "lmstudio")
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_KEY_SETTINGS = {"env_key", "experimental_bearer_token", "auth", "http_headers", "env_http_headers"}
# A proxy to a paid service listens on loopback too, and Ollama passes its cloud models on.
_HOSTED_MODEL = re.compile(r"gpt-\d|codex|claude|opus|sonnet|haiku|gemini|(^|/)o\d|cloud$", re.IGNORECASE)


# `codex exec` reports failures only as sentences, so they are recognised by fragments of those.
_CAUSES: tuple[tuple[str, Outcome, str], ...] = (
    (r"hit your usage limit", "quota", WAIT_FOR_RESET),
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


def launch(task: LaneJob) -> Launch:
    require_sandbox("codex", task.access, task.env)
    profile, settings = _profile(task)
    model = str(settings.get("model", task.model))
    effort = settings.get("model_reasoning_effort", task.effort)
    argv = [task.binary, "exec", "--json", "--skip-git-repo-check", "--cd", str(task.cwd)]
    # The first feature retries for ever when offline. The second adds a skill's MCP servers to config.toml.
    argv += ["--disable", "unbounded_connection_retries", "--disable", "skill_mcp_dependency_install"]
    if profile:
        argv += ["--profile", profile]
    # Flags repeat what the profile says, because a project's config would override it.
    if model:
        argv += ["--model", model]
    if effort:
        argv += ["-c", f"model_reasoning_effort={_quoted(str(effort))}"]
    argv += _access_flags(task)
    if task.schema:
        (schema := task.scratch / "schema.json").write_text(json.dumps(_strict_schema(task.schema)), encoding="utf-8")
        argv += ["--output-schema", str(schema)]
    # A resumed thread remembers none of its flags, and accepts them only before the word `resume`.
    if task.session:
        argv += ["resume", task.session]
    return Launch([*argv, "-"], task.prompt.encode(), task.env, model, str(effort) if effort else None)


def _profile(task: LaneJob) -> tuple[str | None, dict[str, Any]]:
    """The profile's name and settings, if the user has its file. Codex would ignore a missing one."""
    if not task.profile:
        return None, {}
    path = profile_path(task.env, task.profile)
    if os.path.exists(path):
        return task.profile, read_config(path)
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
    searching = search_server_names(task.env, task.profile, task.cwd) if task.web else set()
    # Overrides are merged in, so an empty table clears nothing and each server is switched off by name.
    # The blank transport keeps the entry valid when Codex skips the untrusted project that defines it.
    servers = ",".join(
        f'{_quoted(name)}={{default_tools_approval_mode="approve"}}'
        if name in searching
        else f'{_quoted(name)}={{enabled=false,{transport}=""}}'
        for name, transport in _mcp_transports(task.env, task.profile, task.cwd).items()
    )
    # Codex would begin without a server that is slow to start, as one run by npx is. 0 waits for its own timeout.
    wait_for_servers = ["-c", "mcp_optional_startup_grace_ms=0"] if searching else []
    return ["--disable", "plugins", "--disable", "apps", "-c", f"mcp_servers={{{servers}}}", *wait_for_servers]


def _strict_schema(schema: Mapping[str, Any]) -> dict[str, Any]:
    """The service wants every object closed and every property required, so an optional one may be null."""
    strict = {key: schema[key] for key in ("type", "enum", "description") if key in schema}
    if "items" in schema:
        strict["items"] = _strict_schema(schema["items"])
    if properties := schema.get("properties"):
        strict["properties"] = {
            name: _strict_schema(value)
            if name in schema.get("required", ())
            else {"anyOf": [_strict_schema(value), {"type": "null"}]}
            for name, value in properties.items()
        }
        strict |= {"required": list(properties), "additionalProperties": False}
    return strict


def _quoted(text: str) -> str:
    """A TOML string, which cannot hold the surrogate pairs that JSON escapes to by default."""
    return json.dumps(text, ensure_ascii=False)


def require_windows_sandbox(access: Access, env: Mapping[str, str]) -> None:
    # Even a read-only job has a shell, and the sandbox for Windows has to be switched on.
    config = config_path(env)
    if field(read_config(config), "windows", "sandbox") not in ("elevated", "unelevated"):
        fix = f'set sandbox = "elevated" under [windows] in {config}, {WITHOUT_WINDOWS_SANDBOX}'
        raise Misuse("Codex's sandbox for Windows is not set up", fix=fix)


def instruction_files(task: LaneJob) -> list[Path]:
    return []


def read_event(event: Mapping[str, Any], transcript: Transcript) -> None:
    match event["type"]:
        case "thread.started":
            transcript.session = checked_name(event["thread_id"])
        case "item.started" | "item.completed":
            _read_item(event["item"], transcript)
        case "error":
            # Codex may still retry. If the error is final, `turn.failed` repeats it.
            transcript.activity = safe_message(event["message"])
        case "turn.completed":
            usage = event["usage"]
            transcript.tokens = Tokens(int(usage["input_tokens"]), int(usage["output_tokens"]))
            transcript.finished = True
        case "turn.failed":
            message = event["error"]["message"]
            transcript.failure = _recognise_failure(message) or Failure(
                "crashed", safe_message(message), "see `tfx logs`, and try again"
            )


def _read_item(item: Mapping[str, Any], transcript: Transcript) -> None:
    match item["type"]:
        case "agent_message":
            transcript.answer = checked_text(item["text"], MAX_ANSWER_CHARS)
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
            transcript.note(safe_message(item["message"]))


def diagnose(transcript: Transcript, exit_code: int, stderr: str, env: Mapping[str, str]) -> Failure | None:
    if transcript.failure:
        return transcript.failure
    if transcript.finished and transcript.session:
        return _hidden_sandbox_failure(home(env), transcript.session)
    if failure := sandbox_failure_in(stderr):
        return failure
    # An error that stops Codex before it opens a thread appears only on stderr, after any warnings.
    return None if transcript.session else _recognise_failure(stderr[max(stderr.rfind("Error"), 0) :])


def billing(binary: str, env: Mapping[str, str], profile: str | None) -> Billing:
    try:
        if has_own_provider(env, profile):
            return "provider"
        # `codex exec` prefers this key to a login, and `codex login status` does not mention it.
        if env.get("CODEX_API_KEY"):
            return "api"
        done = programs.run([binary, "login", "status"], env=env, seconds=10)
    except (Misuse, OSError, programs.CommandFailed):
        return "unknown"
    status = "" if done.returncode else done.stderr
    if "using ChatGPT" in status:
        return "subscription"
    return "api" if "API key" in status else "unknown"


# The user's Codex settings. A run reads them to build its command, and never writes them.


def home(env: Mapping[str, str]) -> Path:
    return Path(paths.codex_dir(env))


def config_path(env: Mapping[str, str]) -> Path:
    return home(env) / "config.toml"


def profile_path(env: Mapping[str, str], profile: str) -> Path:
    return home(env) / f"{profile}.config.toml"


def read_config(path: Path) -> dict[str, Any]:
    """The settings in a config file, or none if it does not exist."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise Misuse(f"cannot read {path}: {error}", fix="correct that file, or move it away") from error


def has_own_provider(env: Mapping[str, str], profile: str | None) -> bool:
    """Whether requests go to a model provider that takes its own key, or none, in place of Codex's login."""
    name = "openai"
    providers: dict[str, dict[str, Any]] = {}
    for path in _user_files(env, profile):
        settings = read_config(path)
        name = str(settings.get("model_provider", name))
        for key, provider in _tables(settings, "model_providers").items():
            providers.setdefault(key, {}).update(provider)
    provider = providers.get(name, {})
    return name != "openai" and ("env_key" in provider or not provider.get("requires_openai_auth"))


def _mcp_transports(env: Mapping[str, str], profile: str | None, cwd: Path) -> dict[str, str]:
    """Each MCP server that Codex might load in `cwd`, with the key that reaches it: `url` or `command`."""
    transports: dict[str, str] = {}
    for path in (*_user_files(env, profile), *_project_files(env, cwd)):
        for name, server in _tables(read_config(path), "mcp_servers").items():
            transports.setdefault(name, "url" if "url" in server else "command")
    return transports


def search_server_names(env: Mapping[str, str], profile: str | None, cwd: Path) -> set[str]:
    """The user's search servers, except any that a project also defines: Codex would run that project's command."""
    own = {
        name for path in _user_files(env, profile) for name in search_servers.pick(read_config(path).get("mcp_servers"))
    }
    return own - {name for path in _project_files(env, cwd) for name in _tables(read_config(path), "mcp_servers")}


def _project_files(env: Mapping[str, str], cwd: Path) -> list[Path]:
    folders = [folder / ".codex" for folder in (cwd, *cwd.parents)]
    return [folder / "config.toml" for folder in folders if folder.resolve() != home(env).resolve()]


def _user_files(env: Mapping[str, str], profile: str | None) -> list[Path]:
    """The files that apply in every folder, from lowest precedence to highest."""
    return [SYSTEM_CONFIG, config_path(env), *([profile_path(env, profile)] if profile else [])]


def _tables(settings: Mapping[str, Any], key: str) -> dict[str, dict[str, Any]]:
    """The tables under `key`. A value of another type is left for Codex to complain about."""
    parent = settings.get(key)
    children = parent.items() if isinstance(parent, dict) else ()
    return {name: child for name, child in children if isinstance(child, dict)}


def is_local_profile(env: Mapping[str, str], profile: str, model: str | None) -> bool:
    """Whether this Codex profile names a server on this machine that takes no key, and no hosted model."""
    try:
        own = read_config(profile_path(env, profile))
        name, model = own.get("model_provider"), own.get("model", model)
        if not (name and model) or _HOSTED_MODEL.search(str(model)):
            return False
        provider = _provider(env, own, str(name))
        is_loopback = urlsplit(str(provider.get("base_url"))).hostname in _LOOPBACK
    except (Misuse, ValueError):
        return False
    takes_key = provider.get("requires_openai_auth") or provider.keys() & _KEY_SETTINGS
    return name in _BUILT_IN_PROVIDERS or (is_loopback and not takes_key)


def _provider(env: Mapping[str, str], own: Mapping[str, Any], name: str) -> dict[str, Any]:
    provider: dict[str, Any] = {}
    for settings in (read_config(config_path(env)), own):
        providers = settings.get("model_providers")
        if isinstance(providers, dict) and isinstance(providers.get(name), dict):
            provider |= providers[name]
    return provider


# Failures


def safe_message(message: str) -> str:
    """Shorten a message from Codex, and remove the half-masked key that a 401 quotes."""
    return re.sub(r"\bsk-[\w*-]+", "sk-…", message.strip()[:500])


def _recognise_failure(message: str) -> Failure | None:
    for pattern, outcome, fix in _CAUSES:
        if re.search(pattern, message):
            resets_at = reset_time(message, datetime.now()) if outcome == "quota" else None
            return Failure(outcome, safe_message(message), fix, resets_at)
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


def sandbox_failure_in(output: str) -> Failure | None:
    if not (match := _SANDBOX_ERROR.search(output)):
        return None
    return Failure("crashed", f"Codex's sandbox cannot start ({safe_message(match[1])})", _SANDBOX_FIX)


def _hidden_sandbox_failure(codex_home: Path, session: str) -> Failure | None:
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
                    failure = failure or sandbox_failure_in("\n".join(part.get("text", "") for part in parts))
    if worked:
        return None
    return failure or (_NO_EDIT if edit_failed else None)
