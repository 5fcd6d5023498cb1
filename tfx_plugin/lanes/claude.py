"""Claude Code, driven through `claude -p`."""

import json
import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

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

if TYPE_CHECKING:
    from tfx_plugin.lanes.claude_settings import Setup

TRAITS = Traits(
    vendor="anthropic",
    binary="claude",
    install="npm install -g @anthropic-ai/claude-code",
    key_variables=("ANTHROPIC_API_KEY",),
)
_OWN_PLUGINS_OFF = {"enabledPlugins": {"triflux@triflux": False, "triflux-mods@triflux": False}}

# What a session, or an app that embeds one, tells its own Claude Code. A worker would wait for that host's sign-in.
_HOSTS_VARIABLE = (
    r"CLAUDE_(AGENT_SDK|BG|BRIDGE|COWORK)_\w+|CLAUDE_CODE_(HOST|SDK|DESKTOP|BRIDGE|COWORK|RESUME|SESSION)_\w+"
    r"|CLAUDE_\w+_FILE_DESCRIPTOR|CLAUDE_(EFFORT|JOB_DIR)"
    r"|CLAUDE_CODE_(PROVIDER_MANAGED_BY_HOST|CHILD_SESSION|ENTRYPOINT|SSE_PORT|EFFORT_LEVEL)"
)
# The sandbox makes its sockets in TMPDIR, and the whole path of one has about 100 bytes.
_MAX_TEMP_BYTES = 60

# A result gives the cost of the whole conversation, so a continued one is first asked what it has cost so far.
_ASK_COST = {
    "type": "control_request",
    "request_id": "earlier-cost",
    "request": {"subtype": "get_usage", "skip_behaviors": True},
}

_SEE_LOGS = "see `tfx logs`, and try again"
_API_ERRORS: dict[str, tuple[Outcome, str]] = {
    "authentication_failed": ("auth", "run `claude auth login`, or correct the key that Claude Code uses"),
    "billing_error": ("billing", f"add credit to the account that Claude Code uses, {ANOTHER_LANE}"),
    "rate_limit": ("overloaded", TRY_AGAIN_SOON),
    "overloaded": ("overloaded", TRY_AGAIN_SOON),
    "server_error": ("overloaded", f"check the network and try again in a moment, {ANOTHER_LANE}"),
    "model_not_found": ("unavailable", "name a model that your Claude account can use"),
    "oauth_org_not_allowed": ("auth", "ask your organization to allow Claude Code, or run `claude auth login`"),
}
_NOT_SIGNED_IN = (
    "run `claude auth login`. A Claude Code session keeps CLAUDE_CODE_OAUTH_TOKEN and its app's sign-in from the "
    "commands that it runs: to use such a token, put it under `env` in ~/.claude/settings.json"
)
_WHOLE_PLAN_LIMITS = (None, "five_hour", "seven_day", "overage", "spend_limit")
_SPENDING_LIMIT = r"(?i)API usage limits|spend(ing)? (limit|cap)|credit balance|budget (has been )?exceeded"
_MODEL_REFUSED = (
    r"(?i)access to (the |this )?model|model identifier is invalid|invalid model|not allowed to access model"
    r"|not available (with|on|for) (the |your )?[\w ]{0,30}(plan|subscription|deployment)"
)


def launch(task: LaneJob) -> Launch:
    from tfx_plugin.lanes import claude_access, claude_settings

    require_sandbox("claude", task.access, task.env)
    setup = claude_settings.load(task)
    env = _own_env({**task.env, **claude_settings.variables(setup, task)})
    model = claude_settings.model_for(task.model, claude_settings.kept(setup), env)
    notices = [] if model == task.model else [f"Claude uses your model {model}: your settings map none to {task.model}"]
    if task.access == "full":
        settings = {"sandbox": {"enabled": False}, **_OWN_PLUGINS_OFF}
        flags, leftovers = [*claude_access.full_access_flags(), f"--settings={json.dumps(settings)}"], []
        if claude_access.hides_anything(setup):
            notices.append("with --access full there is no sandbox, so Claude's sandbox settings hide nothing")
    else:
        flags, leftovers = _confined_flags(task, setup, env, notices), claude_access.placeholders(task, setup)
        notices += claude_settings.notices(setup)
    # Claude Code does not know `ultra`: it would print a warning and use its default effort.
    effort = "max" if task.effort == "ultra" else task.effort
    argv = [task.binary, "--print", "--verbose", "--input-format=stream-json", "--output-format=stream-json", *flags]
    options = {"model": model, "effort": effort, "resume": task.session}
    argv += [f"--{name}={value}" for name, value in options.items() if value]
    # In a message marked as composed by a program, `@path` and `/command` stay text.
    message = {"type": "user", "client_composed": True, "message": {"role": "user", "content": _content(task)}}
    lines = [_ASK_COST, message] if task.session else [message]
    return Launch(
        argv, "".join(f"{json.dumps(line)}\n" for line in lines).encode(), env, model, effort, leftovers, notices
    )


def _content(task: LaneJob) -> str | list[dict[str, Any]]:
    if not task.images:
        return task.prompt
    from tfx_plugin.lanes import pictures

    blocks = [
        {"type": "image", "source": {"type": "base64", "media_type": picture.media_type, "data": picture.encoded}}
        for picture in map(pictures.load, task.images)
    ]
    return [*blocks, {"type": "text", "text": task.prompt}]


def _confined_flags(task: LaneJob, setup: "Setup", env: dict[str, str], notices: list[str]) -> list[str]:
    """It adds to `env` and `notices`."""
    from tfx_plugin.lanes import claude_access, claude_instructions

    has_sandbox = task.access != "read" or not (
        task.files_only or system.IS_WINDOWS or sandbox_failure(task.binary, env)
    )
    if not (has_sandbox or task.files_only):
        notices.append("Claude Code's sandbox cannot start here, so a Claude reader cannot run tests")
    if has_sandbox and task.shell_env:
        env["CLAUDE_ENV_FILE"] = str(_write_shell_env(task, env.get("CLAUDE_ENV_FILE")))
    servers = user_search_servers(task) if task.web else {}
    flags, settings = claude_access.confine(task, setup, servers, has_sandbox=has_sandbox)
    # One file serves as both, since either part may hold a key. Claude Code loads all of its own MCP servers or none.
    private = task.scratch / SECRETS_FILE
    private.touch(0o600)
    private.write_text(json.dumps(settings | {"mcpServers": servers}), encoding="utf-8")
    flags += [f"--settings={private}", *([f"--mcp-config={private}"] if servers else [])]
    if text := claude_instructions.Instructions(setup, env).text():
        (path := task.scratch / "instructions.md").write_text(text, encoding="utf-8", errors="replace")
        flags.append(f"--append-system-prompt-file={path}")
    return flags


def _write_shell_env(task: LaneJob, users_file: str | None) -> Path:
    """Claude Code puts this file's text before each command, inside the sandbox."""
    lines = [f". {shlex.quote(users_file)}"] if users_file and os.path.isfile(users_file) else []
    lines += [f"export {name}={shlex.quote(value)}" for name, value in task.shell_env.items()]
    (path := task.scratch / "shell-env.sh").write_bytes(os.fsencode("\n".join(lines)))
    return path


def _own_env(env: Mapping[str, str]) -> dict[str, str]:
    own = {name: value for name, value in env.items() if not re.fullmatch(_HOSTS_VARIABLE, name)}
    if len(os.fsencode(own.get("TMPDIR", ""))) > _MAX_TEMP_BYTES:
        del own["TMPDIR"]
    # By default a wrong key is tried ten times, for three minutes.
    return {"CLAUDE_CODE_MAX_RETRIES": "4", **own}


def require_windows_sandbox(access: Access, env: Mapping[str, str]) -> None:
    # A read-only job is limited by its tools, so it needs no sandbox.
    if access != "read":
        raise windows_refusal("claude", access)


def instruction_files(task: LaneJob) -> set[Path]:
    from tfx_plugin.lanes import claude_instructions, claude_settings

    setup = claude_settings.load(task)
    return claude_instructions.Instructions(setup, {**task.env, **claude_settings.variables(setup, task)}).files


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
            elif re.match(r"Error: Claude requested permissions to (write to|edit) .*haven't granted it", text):
                transcript.note("Claude may edit only in the folder that it started in; --add-dir adds another")
        case {"type": "control_response", "response": {"request_id": "earlier-cost"} as reply}:
            transcript.earlier_dollars = as_number(field(reply, "response", "session", "total_cost_usd"))
            _read_cost(transcript.dollars, transcript)  # In case the result came first.
        case {"type": "result"}:
            _read_result(event, transcript)


def _read_limit(limit: Mapping[str, Any], transcript: Transcript) -> None:
    if limit.get("isUsingOverage"):
        transcript.note("Claude's plan is at its limit, so paid usage credits cover this job")
    elif limit.get("status") == "rejected":
        transcript.failure = transcript.failure or _usage_limit_failure(limit)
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
            transcript.failure = _api_failure(error, event.get("api_error_status"), message["content"][0]["text"])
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
        transcript.tokens.cached + int(usage.get("cache_read_input_tokens", 0)),
    )
    _read_cost(as_number(event.get("total_cost_usd")), transcript)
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


def _read_cost(total: float | None, transcript: Transcript) -> None:
    earlier = transcript.earlier_dollars
    transcript.dollars = None if total is None or earlier is None else max(0, total - earlier)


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
        status = json.loads(programs.run(argv, env=_own_env(env), seconds=10).stdout)
    except (Misuse, OSError, ValueError, programs.CommandFailed):
        return "unknown"
    user = read_json(os.path.join(paths.claude_dir(env), "settings.json"))
    token = env.get("ANTHROPIC_AUTH_TOKEN") or field(user, "env", "ANTHROPIC_AUTH_TOKEN")
    # The status calls a gateway's bearer token an OAuth token, like a subscriber's.
    if status.get("apiProvider", "firstParty") != "firstParty" or token:
        return "provider"
    match status.get("authMethod"):
        case "claude.ai" | "oauth_token":
            return "subscription"
        case "api_key" | "api_key_helper":
            return "api"
    return "unknown"


# Search servers


def user_search_servers(task: LaneJob) -> search_servers.Servers:
    """The search servers of the scopes `user` and `local`, both of which are stored in the user's own file."""
    config = read_json(paths.claude_json(task.env))
    top = next((folder for folder in (task.cwd, *task.cwd.parents) if (folder / ".git").exists()), task.cwd)
    local = field(config, "projects", str(top))
    servers = search_servers.pick(config.get("mcpServers")) | search_servers.pick(field(local, "mcpServers"))
    disabled = search_servers.as_list(field(local, "disabledMcpServers"))
    return {name: server for name, server in servers.items() if name not in disabled}


# Failures, from the codes in Claude Code's events


def _api_failure(error: str, status: object, text: str) -> Failure:
    text = checked_text(text, 500)
    outcome, fix = _API_ERRORS.get(error, ("crashed", _SEE_LOGS))
    # Claude Code has no code for most of these, and providers word them differently.
    if error != "billing_error" and re.search(_SPENDING_LIMIT, text):
        outcome, fix = "billing", f"raise the spending limit of the account that Claude Code uses, {ANOTHER_LANE}"
    elif status in (400, 401, 403) and re.search(_MODEL_REFUSED, text):
        outcome, fix = _API_ERRORS["model_not_found"]
    elif status == 403 and error != "oauth_org_not_allowed":
        outcome, fix = "auth", f"check what the account or key that Claude Code uses may do, {ANOTHER_LANE}"
    elif status is None and text.startswith("Not logged in"):
        fix = _NOT_SIGNED_IN
    return Failure(outcome, text, fix, only_model=outcome == "unavailable")


def _result_failure(result: Mapping[str, Any]) -> Failure:
    message = checked_text("; ".join(result.get("errors", ())) or result.get("result") or result["subtype"], 500)
    match result.get("startup_failure_reason"):
        case "sandbox_required_unavailable" if invalid := re.search(r"failed validation.*?\((.+)\)", message):
            fix = "correct that value in Claude Code's settings; `claude doctor` names the file"
            return Failure("crashed", f"a Claude Code setting is invalid ({invalid[1]})", fix)
        case "sandbox_required_unavailable":
            # The rest is advice to loosen the sandbox with a setting that workers ignore.
            return _no_sandbox_failure(message.partition(" · ")[0])
        case "resume_target_not_found":
            return Failure("crashed", message, "Claude Code no longer has that conversation: start a new run")
    return Failure("crashed", message, _SEE_LOGS)


def _usage_limit_failure(limit: Mapping[str, Any]) -> Failure:
    only_model = limit.get("rateLimitType") not in _WHOLE_PLAN_LIMITS
    message = f"the Claude subscription is at its usage limit{' for this model' if only_model else ''}"
    return Failure("quota", message, WAIT_FOR_RESET, as_time(limit.get("resetsAt")), only_model)


def _no_sandbox_failure(reason: str) -> Failure:
    return Failure(
        "crashed",
        f"Claude Code's sandbox cannot start ({reason[:500]})",
        "on Linux, install bubblewrap and socat and allow unprivileged user namespaces; "
        "or pass --access full to work without a sandbox",
    )


# The sandbox


def sandbox_failure(binary: str, env: Mapping[str, str]) -> Failure | None:
    """Why the sandbox could not start. Claude Code itself reports that only once a model is at work."""
    needed = ("bwrap", "socat") if sys.platform == "linux" else ("sandbox-exec",)
    if missing := [name for name in needed if not shutil.which(name, path=env.get("PATH"))]:
        return _no_sandbox_failure(f"{' and '.join(missing)} not found")
    if "bwrap" not in needed:
        return None
    trial = ["bwrap", "--ro-bind", "/", "/", "--unshare-net", "--unshare-pid", "true"]
    done = programs.run(trial, env=env)
    return _no_sandbox_failure(done.stderr.strip()) if done.returncode else None
