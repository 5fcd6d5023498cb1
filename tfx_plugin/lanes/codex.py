"""The Codex CLI, driven through `codex exec --json`."""

import contextlib
import dataclasses
import functools
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tfx_plugin.config.files import parse_newer_toml
from tfx_plugin.git.command import main_checkout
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
)
from tfx_plugin.state import files, paths, programs, system
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.files import field
from tfx_plugin.state.literals import Access, Billing, Outcome
from tfx_plugin.state.paths import PROTECTED

TRAITS = Traits(
    vendor="openai",
    binary="codex",
    install="npm install -g @openai/codex",
    key_variables=("CODEX_API_KEY",),
    counts_whole_session=True,
)


SYSTEM_CONFIG = Path("/etc/codex/config.toml")
_REQUIREMENTS = SYSTEM_CONFIG.with_name("requirements.toml")

# Codex makes and removes an empty file for each of these that is missing, and its own sandboxes race over them.
_MOUNT_POINTS = (".claude", ".gemini", ".triflux")
# It does the same with an empty folder for these, in every writable folder.
_ALWAYS_COVERED = (".git", ".codex", ".agents", ".aws")
_TEMP_EXCLUSIONS = {":slash_tmp": "exclude_slash_tmp", ":tmpdir": "exclude_tmpdir_env_var"}
_PACKAGE_CACHE = (
    r"(?i)/([._]?(\w+[-_])?caches?|\.npm|\.pnpm-store|pnpm/store|\.cargo/(registry|git)|pkg/mod|\.m2/repository)(/|$)"
)
# `codex exec` prints nothing while the model reasons. This logs a line without content for each piece of a stream.
_LOG_STREAM = "error,opentelemetry_sdk=off,opentelemetry_otlp=off,codex_app_server::outgoing_message=trace"
_UNLISTED = re.compile(r"Model metadata for `([\w.-]{1,100})` not found")
_REFUSED_EDIT = r"patch rejected: writing outside|sh: (line )?\d+: [^\n]{1,500}: Read-only file system"

_BUILT_IN_PROVIDERS = ("ollama", "lmstudio")
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_KEY_SETTINGS = {"env_key", "experimental_bearer_token", "auth", "http_headers", "env_http_headers"}
# A proxy to a paid service listens on loopback too, and Ollama passes its cloud models on.
_HOSTED_MODEL = r"(?i)gpt-\d|codex|claude|opus|sonnet|haiku|gemini|(^|/)o\d|cloud$"


# `codex exec` reports failures only as sentences, so they are recognised by fragments of those.
_CAUSES: tuple[tuple[str, Outcome, str], ...] = (
    (r"hit your usage limit", "quota", WAIT_FOR_RESET),
    (
        r"Quota exceeded|out of credits|spend cap|upgrade to Plus|status 402",
        "billing",
        f"check the plan and credit of the account that Codex uses, {ANOTHER_LANE}",
    ),
    (
        r"(?i)model.{0,200}(does not exist|not supported when)|model_not_found|DeploymentNotFound|invalid model name"
        r"|not have access to (the )?model|unsupported model|model \S+ (is not supported|not found)|model not found",
        "unavailable",
        f"name a model that `codex debug models` lists, {ANOTHER_LANE}",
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
    (r"input_too_large", "crashed", "put the long part in a file, and name that file in the task"),
    (r"no rollout found", "crashed", "Codex no longer has that conversation: start a new run"),
    (r"already has an active writer", "crashed", "close the other Codex that has this conversation open"),
    (r"Error loading config|legacy `profile", "crashed", "correct that setting in Codex's config"),
    (r"Unknown feature|unexpected argument", "crashed", "run `npm install -g @openai/codex@latest`"),
)
_RESET = r"again at (?:(\w{3} \d\d?)\w\w, (\d{4}) )?(\d\d?:\d\d [AP]M)"
# At the start of a line, or of a JSON string, since the model's script chooses how to print a result.
_SANDBOX_ERROR = r'(?m)(?:^|")((?:bwrap: |sandbox-exec: |bubblewrap is unavailable)[^"\\\n]*)'
_SANDBOX_FIX = (
    "run outside any other sandbox and, on Linux, allow unprivileged user namespaces; "
    "or pass --access full to work without a sandbox"
)
# A failed edit does not give its cause.
_NO_EDIT = Failure("crashed", "every edit failed, as when Codex's sandbox cannot start", _SANDBOX_FIX)


def launch(task: LaneJob) -> Launch:
    require_sandbox("codex", task.access, task.env)
    profile, own = _profile(task)
    settings = _settings(task)
    if _writes_in_shared_temp(task, settings):
        task = dataclasses.replace(task, shell_env={k: v for k, v in task.shell_env.items() if k != "TMPDIR"})
    model, effort, notices = _model(task, own, settings)
    argv = [_native(task.binary), "exec", "--json", "--skip-git-repo-check", "--cd", str(task.cwd)]
    # The first feature retries for ever when offline. The second adds a skill's MCP servers to config.toml.
    argv += ["--disable", "unbounded_connection_retries", "--disable", "skill_mcp_dependency_install"]
    if task.access == "read" or not _may_have_plugins(task):
        argv += ["--disable", "plugins"]
    if profile:
        argv += ["--profile", profile]
    # Flags repeat what the profile says, because a project's config would override it.
    if model:
        argv += ["--model", model]
    if effort:
        argv += ["-c", f"model_reasoning_effort={_quoted(str(effort))}"]
    flags, dropped = _access_flags(task, settings)
    argv += [*flags, *_environment_flags(task, settings)]
    if task.files_only:
        from tfx_plugin.lanes import codex_files_only

        argv += codex_files_only.flags(task)
    if task.schema:
        (schema := task.scratch / "schema.json").write_text(json.dumps(_strict_schema(task.schema)), encoding="utf-8")
        argv += ["--output-schema", str(schema)]
    # A resumed thread remembers none of its flags, and accepts them only before the word `resume`.
    if task.session:
        argv += ["resume", task.session]
    argv += _picture_flags(task) if task.images else []
    env = {**task.env, "RUST_LOG": _LOG_STREAM}
    folders = [task.cwd, *task.added] if task.access in ("write", "network") else []
    leftovers = [folder / name for folder in folders for name in (*PROTECTED, ".aws")]
    points = _mount_points(task, leftovers) if sys.platform == "linux" else []
    return Launch([*argv, "-"], task.prompt.encode(), env, model, effort, leftovers, [*notices, *dropped], points)


def _mount_points(task: LaneJob, leftovers: Iterable[Path]) -> list[Path]:
    points = [path for path in leftovers if path.name in _MOUNT_POINTS]
    if cache := task.shell_env.get("XDG_CACHE_HOME"):
        points += [Path(cache, name) for name in _ALWAYS_COVERED]  # These stay, as other jobs share the cache.
    return points


def _writes_in_shared_temp(task: LaneJob, settings: Mapping[str, Any]) -> bool:
    """Sandboxes that can write /tmp need one TMPDIR, where they note which of its mount points are in use."""
    is_narrowed = "default_permissions" in settings or any(
        field(settings, "sandbox_workspace_write", key) for key in _TEMP_EXCLUSIONS.values()
    )
    is_usual = sys.platform == "linux" and Path(task.env.get("TMPDIR") or "/tmp").is_relative_to("/tmp")
    return is_usual and task.access in ("write", "network") and not is_narrowed


def _native(binary: str) -> str:
    """The program behind npm's wrapper, which only finds it and costs a start of Node."""
    script = Path(os.path.realpath(binary))
    if script.parts[-4:] != ("@openai", "codex", "bin", "codex.js"):
        return binary
    places = (script.parents[2], script.parents[1] / "node_modules/@openai")
    found = [program for place in places for program in place.glob("codex-*/vendor/*/bin/codex")]
    return str(found[0]) if len(found) == 1 else binary


def _may_have_plugins(task: LaneJob) -> bool:
    """Even without any, Codex starts to clone their catalogue, and a short job leaves the half-made copy behind."""
    layers = [read_config(path) for path in _all_files(task)]
    # A ChatGPT account can bring plugins that are not on this machine yet.
    return (
        any(layer.keys() & {"plugins", "marketplaces", "cli_auth_credentials_store"} for layer in layers)
        or any(os.path.exists(home(task.env) / name) for name in ("plugins", "auth.json"))
        or not has_own_provider(task.env, task.profile)
    )


def _picture_flags(task: LaneJob) -> Iterator[str]:
    """For copies, because Codex splits a path at each comma."""
    from tfx_plugin.lanes import pictures

    if "," in str(task.scratch):
        raise Misuse(
            f"Codex cannot load a picture from {task.scratch}", fix="set XDG_STATE_HOME to a path with no comma"
        )
    for number, picture in enumerate(map(pictures.load, task.images), 1):
        (copy := task.scratch / f"picture-{number}.{picture.format}").write_bytes(picture.content)
        yield f"--image={copy}"


def _model(task: LaneJob, own: Mapping[str, Any], settings: Mapping[str, Any]) -> tuple[str, str | None, list[str]]:
    """The model and effort to ask for, and any notice. `own` is the profile's file, which setup may have written."""
    model, effort = str(own.get("model", task.model)), own.get("model_reasoning_effort", task.effort)
    if not (task.profile and model and model == task.model) or "model_provider" in own:
        return model, effort, []
    usual = _settings(dataclasses.replace(task, profile=None))
    provider, theirs = usual.get("model_provider", "openai"), str(usual.get("model", ""))
    is_elsewhere = has_own_provider(task.env, None) or "openai_base_url" in usual
    if theirs and (is_elsewhere or (provider != "openai" and not theirs.startswith("gpt-"))):
        return theirs, usual.get("model_reasoning_effort"), []
    if provider in (*_BUILT_IN_PROVIDERS, "amazon-bedrock"):
        return "", usual.get("model_reasoning_effort"), []
    catalog = _expanded(str(settings.get("model_catalog_json", "models_cache.json")), task.env)
    listed = files.read_json(str(catalog)).get("models")
    if isinstance(listed, list) and listed:
        if any(field(entry, "slug") == model for entry in listed):
            return model, effort, []
    elif not os.path.exists(_unlisted_mark(model)):
        return model, effort, []
    from tfx_plugin.lanes import codex_models

    listed = listed or codex_models.bundled(task.binary, task.env, _unlisted_mark(model))
    successor, effort = codex_models.successor(model, effort, listed)
    return successor, effort, [f"Codex no longer lists {model}, so {successor} takes its place"] * (successor != model)


def _unlisted_mark(model: str) -> str:
    """A file that exists once Codex has said that it does not know this model. Asking it takes 0.2 s."""
    return os.path.join(paths.cache_dir(), "codex-unlisted", f"{model}.json")


def _profile(task: LaneJob) -> tuple[str | None, Mapping[str, Any]]:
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


def _access_flags(task: LaneJob, settings: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """The flags that hold the job to its access, and notices of the settings that they override."""
    if task.access == "full":
        has_profile = not str(settings.get("default_permissions", ":")).startswith(":")
        dropped = ["with full access there is no sandbox, so your Codex permission profile does not apply"]
        return ["--dangerously-bypass-approvals-and-sandbox"], dropped * has_profile
    flags, notices = _sandbox_flags(task, settings)
    # An approval would run its command outside the sandbox. So would a hook, which the worker may be able to edit.
    flags += ["-c", "approval_policy=never", "--disable", "hooks", "-c", "notify=[]"]
    if settings.get("hooks") or any(os.path.isfile(path.with_name("hooks.json")) for path in _all_files(task)):
        notices.append("your Codex hooks would run outside the sandbox, so they run only with --access full")
    if task.web and settings.get("web_search") == "disabled":
        notices.append('your Codex config has web_search = "disabled", so Codex does not search the web')
    elif task.web:
        flags += ["-c", "web_search=live"]
    elif task.access != "network":
        flags += ["-c", "web_search=disabled"]
    return flags + (_reader_mcp_flags(task) if task.access == "read" else []), notices


def _sandbox_flags(task: LaneJob, settings: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """A permission profile for this job. `--sandbox` would switch off the user's own, and its denials with it."""
    config_files = _all_files(task)
    layers = [read_config(path) for path in config_files]
    user = _user_settings(task.env, task.profile)
    writes, trees = task.access != "read", _trees(task)
    legacy = field(settings, "sandbox_workspace_write") or {}
    filesystem: dict[str, Any] = {":root": "read"}
    filesystem |= {name: "write" for name, key in _TEMP_EXCLUSIONS.items() if writes and not field(legacy, key)}
    workspace = {".": "write" if writes else "read"}
    network: dict[str, Any] = {}
    wanted = [_expanded(root, task.env) for root in field(user, "sandbox_workspace_write", "writable_roots") or ()]
    if has_profile := any("default_permissions" in layer for layer in layers):
        from tfx_plugin.lanes import codex_permissions

        theirs = codex_permissions.narrow(task, trees, filesystem, settings, user, _merged(layers))
        filesystem, workspace, network = theirs.filesystem, theirs.workspace, theirs.network
        wanted += theirs.writable
    wanted = [path for path in wanted if writes and not any(map(path.is_relative_to, (task.cwd, *task.writable)))]
    caches = [
        path for path in wanted if re.search(_PACKAGE_CACHE, path.as_posix()) and not task.cwd.is_relative_to(path)
    ]
    notices = [
        f"your Codex config makes {path} writable, but a worker writes there only with --add-dir"
        for path in wanted
        if path not in caches and path not in map(Path, ("/tmp", task.env.get("TMPDIR", "/tmp")))
    ]
    folders = [*task.writable, *caches]
    has_rules = any(next(path.parent.glob("rules/*.rules"), None) for path in config_files)
    allowed = read_config(_REQUIREMENTS).get("allowed_permission_profiles")
    if allowed is not None or (system.IS_WINDOWS and not has_profile):
        from tfx_plugin.lanes import codex_permissions

        flags = codex_permissions.built_in_flags(task, folders, allowed, filesystem, workspace)
        return flags, notices + ["your Codex rules do not apply to a worker on this machine"] * has_rules

    # The repository may lie in a folder that is writable, such as /tmp.
    grants = dict.fromkeys(trees, "read") | dict.fromkeys(folders, "write")
    for folder in folders:
        is_added = writes and folder in task.added
        grants |= {folder / name: "read" for name in PROTECTED if is_added or os.path.lexists(folder / name)}
    if "TMPDIR" in task.shell_env and filesystem.get(":tmpdir") == "write":
        del filesystem[":tmpdir"]  # That is the temp folder of Codex itself, and commands have another.
    if any(Path(paths.cache_dir()).is_relative_to(cache) for cache in caches):
        grants[Path(paths.cache_dir())] = "read"
    for path, access in grants.items():
        # Codex takes these characters for a glob, which may only deny.
        if path != task.cwd and not re.search(r"[*?\[\]]", str(path)) and filesystem.get(str(path)) != "deny":
            filesystem[str(path)] = access
    workspace |= {name: "read" for name in PROTECTED if writes and workspace.get(name) != "deny"}
    filesystem[":workspace_roots"] = workspace
    if has_rules:
        # An `allow` rule runs its command outside the sandbox, unless the profile denies reading some path.
        filesystem[str(home(task.env) / "tfx-keeps-rules-sandboxed")] = "deny"
    # Tables of the same name would be merged.
    name = "tfx"
    while any(name in _tables(layer, "permissions") for layer in layers):
        name += "_"
    profile = {"filesystem": filesystem, "network": network | {"enabled": task.access == "network"}}
    flags = ["-c", f"default_permissions={name}", "-c", f"permissions.{name}={_inline(profile)}"]
    return flags + ([] if has_rules else ["--ignore-rules"]), notices


def _environment_flags(task: LaneJob, settings: Mapping[str, Any]) -> list[str]:
    """Keep our RUST_LOG from the model's commands, and give them the job's variables despite the user's filter."""
    policy = settings.get("shell_environment_policy")
    policy = policy if isinstance(policy, dict) else {}
    ours = {name: value for name, value in task.shell_env.items() if name != "PATH" or not field(policy, "set", name)}
    changes: dict[str, Any] = {"set": ours}
    is_inherited = policy.get("inherit", "all") == "all" and not field(policy, "set", "RUST_LOG")
    if "RUST_LOG" in task.env and is_inherited:
        changes["set"] = ours | {"RUST_LOG": task.env["RUST_LOG"]}
    elif "filters" in policy:
        changes["filters"] = {"RUST_LOG": "exclude"}
    else:
        changes["exclude"] = [*policy.get("exclude", ()), "RUST_LOG"]
    if policy.get("include_only"):
        changes["include_only"] = [*policy["include_only"], *ours]
    elif "include" in policy.get("filters", {}).values():
        changes["filters"] = changes.get("filters", {}) | dict.fromkeys(ours, "include")
    return ["-c", f"shell_environment_policy={_inline(changes)}"]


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
    return ["--disable", "apps", "-c", f"mcp_servers={{{servers}}}", *wait_for_servers]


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


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_quoted(key)}={_inline(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def require_windows_sandbox(access: Access, env: Mapping[str, str]) -> None:
    # Even a read-only job has a shell, and the sandbox for Windows has to be switched on.
    config = config_path(env)
    if field(read_config(config), "windows", "sandbox") not in ("elevated", "unelevated"):
        fix = f'set sandbox = "elevated" under [windows] in {config}, {WITHOUT_WINDOWS_SANDBOX}'
        raise Misuse("Codex's sandbox for Windows is not set up", fix=fix)


def instruction_files(task: LaneJob) -> list[Path]:
    """One for the user and one for each folder down to `cwd`. An AGENTS.md that is overridden counts as loaded."""
    settings = _settings(task)
    markers = settings.get("project_root_markers", [".git"])
    folders = [task.cwd, *task.cwd.parents]
    depth = next((n for n, folder in enumerate(folders) if any(os.path.exists(folder / m) for m in markers)), 0)
    found: list[Path] = []
    for folder in (home(task.env), *folders[depth::-1]):
        own = [path for name in ("AGENTS.override.md", "AGENTS.md") if os.path.isfile(path := folder / name)]
        others = settings.get("project_doc_fallback_filenames", ()) if folder in folders else ()
        found += own or [folder / name for name in others if os.path.isfile(folder / name)][:1]
    return found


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
            cached = int(usage.get("cached_input_tokens", 0))
            transcript.tokens = Tokens(int(usage["input_tokens"]), int(usage["output_tokens"]), cached)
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
    for model in _UNLISTED.findall("\n".join(transcript.notices)):
        if model.startswith("gpt-") and not os.path.exists(mark := _unlisted_mark(model)):
            files.try_write_json(mark, {})
    if (failure := transcript.failure) and failure.outcome == "quota" and transcript.session:
        # The message names the limit only if the service sent a name for it. The account's is `codex` or `premium`.
        ids = [field(record, "rate_limits", "limit_id") for record in _records(home(env), transcript.session)]
        is_one_models = str(next(filter(None, reversed(ids)), "")).startswith("codex_")
        return dataclasses.replace(failure, only_model=failure.only_model or is_one_models)
    if failure:
        return failure
    if transcript.finished and transcript.session:
        return _read_last_turn(_records(home(env), transcript.session), transcript)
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
        done = programs.run([_native(binary), "login", "status"], env=env, seconds=10)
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


# One job consults the same file a dozen times, and Codex adds a table to it for every project.
_parsed = functools.lru_cache(maxsize=8)(parse_newer_toml)


def read_config(path: Path) -> Mapping[str, Any]:
    """The settings in a config file, or none if it does not exist."""
    try:
        return _parsed(path.read_text(encoding="utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise Misuse(f"cannot read {path}: {error}", fix="correct that file, or move it away") from error


def _settings(task: LaneJob) -> dict[str, Any]:
    """What the bare CLI would go by in the job's folder. It skips the config of a project that is not trusted."""
    user = _user_settings(task.env, task.profile)
    levels = (field(user, "projects", str(folder), "trust_level") for folder in (task.cwd, *_trees(task)))
    if next(filter(None, levels), None) != "trusted":
        return user
    own = (path for path in _all_files(task) if any(map(path.is_relative_to, _trees(task))))
    # A project may not choose where requests go.
    barred = ("model_provider", "model_providers", "openai_base_url")
    return _merged([user, {key: value for key, value in _merged(map(read_config, own)).items() if key not in barred}])


def _user_settings(env: Mapping[str, str], profile: str | None) -> dict[str, Any]:
    return _merged(map(read_config, _user_files(env, profile)))


def _merged(layers: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            are_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = _merged([merged[key], value]) if are_tables else value
    return merged


def _trees(task: LaneJob) -> list[Path]:
    """The top of the job's repository and, if that is a worktree, the checkout that it belongs to."""
    top = task.top or next((path for path in (task.cwd, *task.cwd.parents) if os.path.exists(path / ".git")), task.cwd)
    return list(dict.fromkeys([top, main_checkout(top)]))


def _all_files(task: LaneJob) -> list[Path]:
    """Every config file that may bear on the job, from lowest precedence to highest."""
    checkouts = [tree / ".codex/config.toml" for tree in _trees(task)[1:]]
    return [*_user_files(task.env, task.profile), *checkouts, *reversed(_project_files(task.env, task.cwd))]


def _expanded(path: str, env: Mapping[str, str]) -> Path:
    """A path as the user's config.toml means it."""
    base, rest = (paths.home_dir(env), path[2:]) if path.split("/")[0] == "~" else (home(env), path)
    return Path(os.path.normpath(Path(base, rest)))


def has_own_provider(env: Mapping[str, str], profile: str | None) -> bool:
    """Whether requests go to a model provider that takes its own key, or none, in place of Codex's login."""
    name, provider = _provider(_user_settings(env, profile))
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
    from tfx_plugin.lanes import search_servers

    own = {
        name for path in _user_files(env, profile) for name in search_servers.pick(read_config(path).get("mcp_servers"))
    }
    return own - {name for path in _project_files(env, cwd) for name in _tables(read_config(path), "mcp_servers")}


def _project_files(env: Mapping[str, str], cwd: Path) -> list[Path]:
    folders, users = [folder / ".codex" for folder in (cwd, *cwd.parents)], os.path.realpath(home(env))
    return [folder / "config.toml" for folder in folders if os.path.realpath(folder) != users]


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
        if not (name and model) or re.search(_HOSTED_MODEL, str(model)):
            return False
        _, provider = _provider(_user_settings(env, profile))
        is_loopback = urlsplit(str(provider.get("base_url"))).hostname in _LOOPBACK
    except (Misuse, ValueError):
        return False
    takes_key = provider.get("requires_openai_auth") or provider.keys() & _KEY_SETTINGS
    return name in _BUILT_IN_PROVIDERS or (is_loopback and not takes_key)


def _provider(settings: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The name and the table of the model provider."""
    name = str(settings.get("model_provider", "openai"))
    return name, _tables(settings, "model_providers").get(name, {})


# Failures


def safe_message(message: str) -> str:
    """Shorten a message from Codex, and remove the half-masked key that a 401 quotes."""
    return re.sub(r"\bsk-[\w*-]+", "sk-…", message.strip()[:500])


def _recognise_failure(message: str) -> Failure | None:
    for pattern, outcome, fix in _CAUSES:
        if re.search(pattern, message):
            resets_at = reset_time(message, datetime.now()) if outcome == "quota" else None
            only_model = outcome == "unavailable" or "Switch to another model" in message
            return Failure(outcome, safe_message(message), fix, resets_at, only_model)
    return None


def reset_time(message: str, now: datetime) -> float | None:
    """The end of the minute that the message names. It is in local time, and has no date when it is today."""
    if not (match := re.search(_RESET, message)):
        return None
    day, year, clock = match.groups()
    date = f"{day} {year}" if day else f"{now:%b %d %Y}"
    try:
        return datetime.strptime(f"{date} {clock}", "%b %d %Y %I:%M %p").timestamp() + 59
    except ValueError:
        return None


def sandbox_failure_in(output: str) -> Failure | None:
    if not (match := re.search(_SANDBOX_ERROR, output)):
        return None
    return Failure("crashed", f"Codex's sandbox cannot start ({safe_message(match[1])})", _SANDBOX_FIX)


def _records(codex_home: Path, session: str) -> Iterator[Any]:
    """Codex's own record of a session, which has much that `codex exec` does not print."""
    if rollout := next(codex_home.glob(f"sessions/*/*/*/rollout-*-{session}.jsonl"), None):
        with rollout.open("rb") as lines:
            for line in lines:
                with contextlib.suppress(ValueError, KeyError):
                    yield json.loads(line)["payload"]


def _read_last_turn(records: Iterable[Any], transcript: Transcript) -> Failure | None:
    """Note refused edits and paying by credits, and fail a turn in which nothing could start in the sandbox.

    Codex takes "Operation not permitted" from the sandbox itself for a denied command: it tells the model,
    prints no event, and ends with success.
    """
    failure, edit_failed, worked, refused, on_credits = None, False, False, False, False
    for record in records:
        match record:
            case {"type": "task_started"}:
                failure, edit_failed, worked, refused, on_credits = None, False, False, False, False
            case {"item": {"type": "CommandExecution" | "FileChange", "status": "completed"}}:
                worked = True
            case {"item": {"type": "FileChange", "status": "failed"}}:
                edit_failed = True
            case {"type": "custom_tool_call_output" | "function_call_output", "output": output}:
                parts = [{"text": output}] if isinstance(output, str) else output
                text = "\n".join(part.get("text", "") for part in parts)
                failure, refused = failure or sandbox_failure_in(text), refused or bool(re.search(_REFUSED_EDIT, text))
            case {"rate_limits": {"credits": {"has_credits": True}} as limits}:
                on_credits = any((field(limits, key, "used_percent") or 0) >= 100 for key in ("primary", "secondary"))
    if refused:
        transcript.note("an edit outside the worker's folders was refused; --add-dir opens another folder to a writer")
    if on_credits:
        transcript.note("the plan's allowance is used up, so credits pay for this work")
    if worked:
        return None
    return failure or (_NO_EDIT if edit_failed else None)
