"""Claude Code, driven through `claude -p`."""

import json
import re
import shutil
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfx_plugin.lanes import (
    ANOTHER_LANE,
    MAX_ANSWER_CHARS,
    SECRETS_FILE,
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
    search_servers,
    windows_refusal,
)
from tfx_plugin.state import paths, programs, system
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.files import field, read_json
from tfx_plugin.state.literals import Access, Billing, Outcome
from tfx_plugin.state.usage import CLAUDE_NAMES, as_number, as_time, parse_windows

TRAITS = Traits(
    vendor="anthropic",
    binary="claude",
    install="npm install -g @anthropic-ai/claude-code",
    key_variables=("ANTHROPIC_API_KEY",),
)
_OWN_PLUGINS_OFF = {"enabledPlugins": {"triflux@triflux": False, "triflux-mods@triflux": False}}


Settings = dict[str, Any]

_READ_TOOLS = ["Read", "Grep", "Glob"]
_EDIT_TOOLS = ["Edit", "Write", "NotebookEdit"]
_WEB_TOOLS = ["WebSearch", "WebFetch"]
_SANDBOX = {
    "enabled": True,
    "failIfUnavailable": True,
    "autoAllowBashIfSandboxed": True,
    "allowUnsandboxedCommands": False,
}
_SIGN_IN_COMMANDS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh")
_SIGN_IN_VARIABLE = re.compile(r"ANTHROPIC_|AWS_|CLAUDE_CODE_(USE_|OAUTH_|CLIENT_)|(?i:https?_proxy)")


_SEE_LOGS = "see `tfx logs`, and try again"
_API_ERRORS: dict[str, tuple[Outcome, str]] = {
    "authentication_failed": ("auth", "run `claude auth login`, or correct the key that Claude Code uses"),
    "billing_error": ("billing", f"add credit to the account that Claude Code uses, {ANOTHER_LANE}"),
    "rate_limit": ("overloaded", TRY_AGAIN_SOON),
    "overloaded": ("overloaded", TRY_AGAIN_SOON),
    "server_error": ("overloaded", f"check the network and try again in a moment, {ANOTHER_LANE}"),
    "model_not_found": ("crashed", "name a model that your Claude account can use"),
}


_PLACEHOLDER_MARK = ".claude-sandbox-noreplace"
# Claude Code's Linux sandbox mounts over these paths so that no command can create them. It always leaves a few behind,
# empty. If it is killed during a command it leaves them all, and `config.lock` then blocks git.
# A folder's contents come before the folder.
_PLACEHOLDERS = {
    ".claude": ".cc-writes agents commands hooks launch.json loop.md output-styles routines "
    "scheduled_tasks.json settings.json settings.local.json skills workflows",
    ".git/objects/info": f"{_PLACEHOLDER_MARK} alternates commit-graphs/{_PLACEHOLDER_MARK} commit-graphs",
    ".git/lfs": f"{_PLACEHOLDER_MARK} tmp/{_PLACEHOLDER_MARK} tmp",
    ".git/info": _PLACEHOLDER_MARK,
    ".git": "NOTES_MERGE_WORKTREE config.lock config.worktree glab-cli lfs remotes worktrees",
    "": ".bash_profile .bashrc .claude .gitconfig .gitmodules .idea .mcp.json .profile .ripgreprc .vscode "
    ".zprofile .zshrc",
}


def launch(task: LaneJob) -> Launch:
    require_sandbox("claude", task.access, task.env)
    flags, settings = _access_flags_and_settings(task)
    # Claude Code does not know `ultra`: it would print a warning and use its default effort.
    effort = "max" if task.effort == "ultra" else task.effort
    argv = [task.binary, "--print", "--verbose", "--input-format=stream-json", "--output-format=stream-json"]
    argv += [*flags, "--settings", json.dumps(settings | _OWN_PLUGINS_OFF)]
    options = {"model": task.model, "effort": effort, "resume": task.session}
    argv += [f"--{name}={value}" for name, value in options.items() if value]
    # By default a wrong key is tried ten times, for three minutes.
    env = {"CLAUDE_CODE_MAX_RETRIES": "4", **task.env, "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1"}
    env.pop("CLAUDE_CODE_EFFORT_LEVEL", None)  # It would override --effort.
    # In a message marked as composed by a program, `@path` and `/command` stay text.
    message = {"type": "user", "client_composed": True, "message": {"role": "user", "content": task.prompt}}
    sandbox_leftovers = _sandbox_placeholders(task.cwd) if task.access in ("write", "network") else ()
    return Launch(argv, f"{json.dumps(message)}\n".encode(), env, task.model, effort, sandbox_leftovers)


def require_windows_sandbox(access: Access, env: Mapping[str, str]) -> None:
    # A read-only job is limited by its tools, so it needs no sandbox.
    if access != "read":
        raise windows_refusal("claude", access)


def instruction_files(task: LaneJob) -> list[Path]:
    return []


def read_event(event: Mapping[str, Any], transcript: Transcript) -> None:
    match event:
        case {"type": "system", "subtype": "init"}:
            transcript.session, transcript.model = checked_name(event["session_id"]), checked_name(event["model"])
        case {"type": "system", "subtype": "api_retry"}:
            transcript.activity = f"retrying after {event['error']}"
        case {"type": "system", "tag": "sandbox_commands_refused"}:
            transcript.failure = _no_sandbox_failure(event["content"])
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
        transcript.failure = transcript.failure or _usage_limit_failure(resets_at)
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
            transcript.failure = _api_failure(error, message["content"][0]["text"])
        return
    if message["model"] != "<synthetic>":
        transcript.model = checked_name(message["model"])
    for block in message["content"]:
        if block["type"] == "text":
            transcript.answer = checked_text(block["text"], MAX_ANSWER_CHARS)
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
        transcript.failure = transcript.failure or _result_failure(event)
        return
    transcript.answer, transcript.finished = checked_text(event["result"], MAX_ANSWER_CHARS), True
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
        argv = [binary, "--setting-sources=user", "auth", "status"]
        status = json.loads(programs.run(argv, env=env, seconds=10).stdout)
    except (Misuse, OSError, ValueError, programs.CommandFailed):
        return "unknown"
    variables = {**env, **_user_settings(env).get("env", {})}
    # The status calls a gateway's bearer token an OAuth token, like a subscriber's.
    if status.get("apiProvider", "firstParty") != "firstParty" or variables.get("ANTHROPIC_AUTH_TOKEN"):
        return "provider"
    match status.get("authMethod"):
        case "claude.ai" | "oauth_token":
            return "subscription"
        case "api_key" | "api_key_helper":
            return "api"
    return "unknown"


# Access levels


def _access_flags_and_settings(task: LaneJob) -> tuple[list[str], Settings]:
    """The flags and settings that limit Claude Code to the job's access level.

    Lists in its settings add up across files, so no setting of ours can take back an allow rule or a hole in the
    sandbox. Workers therefore ignore the settings files, and are given only the parts that widen nothing.
    """
    if task.access == "full":
        return _full_access_flags(), {"sandbox": {"enabled": False}}
    user = _user_settings(task.env)
    project = [_read_settings(task.cwd / ".claude" / name) for name in ("settings.json", "settings.local.json")]
    denied = [rule for file in (user, *project) for rule in file.get("permissions", {}).get("deny", ())]
    settings = {name: user[name] for name in _SIGN_IN_COMMANDS if name in user}
    settings |= {"permissions": {"deny": denied}, "disableAllHooks": True}
    # These may be secrets, so we do not copy them: Claude Code has to load the user's file itself.
    sign_in = [
        name
        for name, value in user.get("env", {}).items()
        if _SIGN_IN_VARIABLE.match(name) and task.env.get(name) != str(value)
    ]
    web = _WEB_TOOLS if task.access == "network" else ["WebSearch"] if task.web else []
    if task.access == "read":
        # Without allow rules, the shell runs only commands that Claude Code knows to be read-only.
        mode, tools = "dontAsk", [*_READ_TOOLS, *web, *([] if sign_in else ["Bash"])]
    else:
        if sign_in:
            _refuse_if_widened(user, sign_in, _user_settings_path(task.env))
        mode, tools = "acceptEdits", [*_READ_TOOLS, *web, *_EDIT_TOOLS, "Bash"]
        domains = "allowedDomains" if task.access == "network" else "deniedDomains"
        settings["sandbox"] = _SANDBOX | {"network": {domains: ["*"]}}
    flags = ["--setting-sources=user" if sign_in else "--restricted"]
    flags += ["--strict-mcp-config", f"--permission-mode={mode}", f"--tools={','.join(tools)}"]
    if task.web and (servers := user_search_servers(task)):
        flags.append(f"--mcp-config={_write_mcp_config(servers, task.scratch)}")
        web = [*web, *(f"mcp__{name}" for name in servers)]
    if web:
        flags.append(f"--allowed-tools={','.join(web)}")
    # Ignoring a project's settings drops its CLAUDE.md too, unless the project is also an added folder.
    return [*flags, f"--add-dir={task.cwd}"], settings


def _full_access_flags() -> list[str]:
    if system.IS_WINDOWS or system.user_id() != 0:
        return ["--permission-mode=bypassPermissions"]
    # Claude Code refuses that mode when it runs as root, so root gets allow rules instead.
    tools = ["Bash", *_READ_TOOLS, *_EDIT_TOOLS, *_WEB_TOOLS, "Read(//**)", "Edit(//**)"]
    return ["--permission-mode=acceptEdits", f"--allowed-tools={','.join(tools)}"]


def _refuse_if_widened(user: Settings, sign_in: list[str], path: Path) -> None:
    permissions = user.get("permissions", {})
    holes = [rule for rule in permissions.get("allow", ()) if rule.startswith((*_EDIT_TOOLS, "MultiEdit", "*"))]
    holes += [f"sandbox.{key}" for key in user.get("sandbox", {}) if key not in _SANDBOX]
    if permissions.get("additionalDirectories"):
        holes.append("permissions.additionalDirectories")
    if holes:
        raise Misuse(
            f"Claude signs in through {path}, which could also widen its sandbox ({', '.join(holes)})",
            fix=f"run tfx from inside Claude Code, or export {', '.join(sign_in)} as that file sets them; "
            "or pass --access full to work without a sandbox",
        )


def _user_settings(env: Mapping[str, str]) -> Settings:
    return _read_settings(_user_settings_path(env))


def _user_settings_path(env: Mapping[str, str]) -> Path:
    return Path(paths.claude_dir(env), "settings.json")


def _read_settings(path: Path) -> Settings:
    """Like Claude Code, ignore a file whose sections have the wrong type."""
    settings = read_json(str(path))
    is_valid = all(isinstance(settings.get(name, {}), dict) for name in ("env", "permissions", "sandbox"))
    return settings if is_valid else {}


# Search servers


def user_search_servers(task: LaneJob) -> search_servers.Servers:
    """The search servers of the scopes `user` and `local`, both of which are stored in the user's own file."""
    config = read_json(paths.claude_json(task.env))
    top = next((folder for folder in (task.cwd, *task.cwd.parents) if (folder / ".git").exists()), task.cwd)
    local = field(config, "projects", str(top))
    servers = search_servers.pick(config.get("mcpServers")) | search_servers.pick(field(local, "mcpServers"))
    disabled = search_servers.as_list(field(local, "disabledMcpServers"))
    return {name: server for name, server in servers.items() if name not in disabled}


def _write_mcp_config(servers: search_servers.Servers, scratch: Path) -> Path:
    """Claude Code loads either all of its MCP servers or none, so the wanted ones are copied to a file."""
    path = scratch / SECRETS_FILE
    path.touch(0o600)
    path.write_text(json.dumps({"mcpServers": servers}), encoding="utf-8")
    return path


# Failures, from the codes in Claude Code's events


def _api_failure(error: str, text: str) -> Failure:
    outcome, fix = _API_ERRORS.get(error, ("crashed", _SEE_LOGS))
    return Failure(outcome, checked_text(text, 500), fix)


def _result_failure(result: Mapping[str, Any]) -> Failure:
    message = checked_text("; ".join(result.get("errors", ())) or result.get("result") or result["subtype"], 500)
    match result.get("startup_failure_reason"):
        case "sandbox_required_unavailable":
            # The rest is advice to loosen the sandbox with a setting that workers ignore.
            return _no_sandbox_failure(message.partition(" · ")[0])
        case "resume_target_not_found":
            return Failure("crashed", message, "Claude Code no longer has that conversation: start a new run")
    return Failure("crashed", message, _SEE_LOGS)


def _usage_limit_failure(resets_at: float | None) -> Failure:
    return Failure("quota", "the Claude subscription is at its usage limit", WAIT_FOR_RESET, resets_at)


def _no_sandbox_failure(reason: str) -> Failure:
    return Failure(
        "crashed",
        f"Claude Code's sandbox cannot start ({reason[:500]})",
        "on Linux, install bubblewrap and socat and allow unprivileged user namespaces; "
        "or pass --access full to work without a sandbox",
    )


# The sandbox


def _sandbox_placeholders(cwd: Path) -> list[Path]:
    return [cwd / folder / name for folder, names in _PLACEHOLDERS.items() for name in names.split()]


def sandbox_failure(binary: str, env: Mapping[str, str]) -> Failure | None:
    """For doctor: why the sandbox could not start. Claude Code itself reports that only once a model is at work."""
    needed = ("bwrap", "socat") if sys.platform == "linux" else ("sandbox-exec",)
    if missing := [name for name in needed if not shutil.which(name, path=env.get("PATH"))]:
        return _no_sandbox_failure(f"{' and '.join(missing)} not found")
    if "bwrap" not in needed:
        return None
    trial = ["bwrap", "--ro-bind", "/", "/", "--unshare-net", "--unshare-pid", "true"]
    done = programs.run(trial, env=env)
    return _no_sandbox_failure(done.stderr.strip()) if done.returncode else None
