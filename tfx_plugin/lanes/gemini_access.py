"""Holding Gemini to an access level, which none of its approval modes does.

A worker gets a home folder of its own, with the user's settings in narrowed form and links to all the rest. The
`bash` that Gemini finds on PATH, for its shell and for hooks, starts the sandbox. A hook guards the other tools.
"""

import contextlib
import json
import os
import re
import shlex
import shutil
import sys
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfx_plugin.git.command import main_checkout
from tfx_plugin.lanes import ANOTHER_LANE, SECRETS_FILE, LaneJob, gemini_settings
from tfx_plugin.lanes.gemini_guard import EDIT_TOOLS
from tfx_plugin.lanes.gemini_settings import Carried, Settings, put, texts
from tfx_plugin.state import files, programs, system
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.files import field

Rule = dict[str, str | int | bool | list[str]]

_SHELL = "run_shell_command"
_READ_TOOLS = ("read_file", "read_many_files", "list_directory", "glob", "grep_search", "update_topic", "write_todos")
_IF_THE_USER_ALLOWS = ("activate_skill",)
_OTHER_TOOLS = (
    _SHELL, *EDIT_TOOLS, "google_web_search", "web_fetch", "enter_plan_mode", "exit_plan_mode", "invoke_agent",
    "save_memory", "list_background_processes", "read_background_output", "list_mcp_resources", "read_mcp_resource",
)  # fmt: skip
# No program has this name. So if a Gemini ever runs another bash than ours, the hook fails and refuses every tool.
_GUARD = "triflux-guard"
_GUARD_MILLISECONDS = 86_400_000  # Gemini allows the call when a hook times out.
_NOT_LINKED = ("settings.json", "extensions", "agents", ".env", "trusted_hooks.json")


@dataclass(frozen=True)
class Limited:
    flags: list[str]
    env: dict[str, str]
    notices: list[str]


def limit(task: LaneJob, carried: Carried) -> Limited:
    """Write the job's settings and policy. It changes `carried.settings`."""
    settings, notices = carried.settings, list(carried.notices)
    env = {**task.env, **carried.variables}
    is_guarded = _can_guard(task)
    tools = _tools(task, has_shell=is_guarded and not task.files_only)
    servers = _keep_search_servers(task, settings, notices)
    policy = _write_policy(task, tools, servers, notices)
    put(settings, ("tools", "exclude"), [tool for tool in _OTHER_TOOLS if tool not in tools])
    put(settings, ("advanced", "ignoreLocalEnv"), True)
    put(settings, ("experimental", "enableAgents"), False)
    _name_paths(task, settings, policy)
    # A hook such as `npm run lint` would run the code, and a copy renames only the usual instruction files.
    hooks = {} if task.files_only else _users_hooks(settings)
    if task.files_only:
        settings["context"].pop("fileName", None)
    if is_guarded:
        env |= _write_shell(task, settings, [*tools, *_IF_THE_USER_ALLOWS], servers, hooks)
        guard = {"type": "command", "name": _GUARD, "command": _GUARD, "timeout": _GUARD_MILLISECONDS}
        # Last and in sequence, because another hook may change the call.
        hooks.setdefault("BeforeTool", []).append({"sequential": True, "hooks": [guard]})
    elif hooks:
        notices.append("Gemini workers go without your hooks: there is no sandbox to run them in")
    settings |= {"hooks": hooks if is_guarded else {}, "hooksConfig": {"enabled": is_guarded, "notifications": False}}
    env["GEMINI_CLI_HOME"] = str(_write_home(task, settings))
    # Settings load before --skip-trust takes effect, so Gemini does not load the project's a second time.
    env["GEMINI_CLI_TRUST_WORKSPACE"] = "false"
    # A container would not find these files.
    env["GEMINI_SANDBOX"] = "false"
    # This variable adds an editor's other folders to the workspace.
    env.pop("GEMINI_CLI_IDE_WORKSPACE_PATH", None)
    flags = ["--extensions=none", f"--approval-mode={'default' if task.access == 'read' else 'auto_edit'}"]
    # An empty list would allow every server.
    flags.append(f"--allowed-mcp-server-names={','.join(servers) or 'triflux-allows-none'}")
    return Limited(flags, env, notices)


def _can_guard(task: LaneJob) -> bool:
    if field(gemini_settings.administrators(task.env), "hooksConfig", "enabled") is not False:
        return not system.IS_WINDOWS
    if task.access == "read":
        return False
    message = f"Gemini cannot be held to {task.access} access: its system settings turn hooks off"
    raise TfxError(message, fix=f"ask your administrator to set hooksConfig.enabled, {ANOTHER_LANE}")


def _tools(task: LaneJob, *, has_shell: bool) -> list[str]:
    return [
        *_READ_TOOLS,
        *([_SHELL] if has_shell else []),
        *(EDIT_TOOLS if task.access != "read" else []),
        *(["google_web_search"] if task.web or task.access == "network" else []),
        *(["web_fetch"] if task.access == "network" else []),
    ]


def _keep_search_servers(task: LaneJob, settings: Settings, notices: list[str]) -> list[str]:
    listed = settings.get("mcpServers")
    usable = [
        name for name in (listed if isinstance(listed, dict) else ()) if gemini_settings.may_start(name, settings)
    ]
    searching = gemini_settings.search_server_names(task.env)
    if others := [name for name in usable if name not in searching]:
        notices.append(f"Gemini workers go without the MCP servers {', '.join(others)}: they run outside the sandbox")
    settings["mcpServers"] = {name: field(listed, name) for name in usable if task.web and name in searching}
    return list(settings["mcpServers"])


def _write_policy(task: LaneJob, tools: list[str], servers: Sequence[str], notices: list[str]) -> Path:
    """At the lowest priority, so that each of the user's rules comes first."""
    allow: Rule = {"decision": "allow", "priority": 0}
    rules: list[Rule] = [
        *_rules_of_extensions(task, notices),
        allow | {"toolName": tools, "allowRedirection": True, "allowCommandSubstitution": True},
        *(allow | {"mcpName": name, "toolName": "*"} for name in servers),
        {"toolName": "*", "decision": "deny", "priority": 0},
    ]
    path = task.scratch / "gemini-policy.toml"
    text = "\n".join(
        "[[rule]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in rule.items()) for rule in rules
    )
    # Gemini goes on without a file that it cannot find or parse, and PATH cannot hold a folder with its separator.
    with contextlib.suppress(OSError, tomllib.TOMLDecodeError):
        path.write_text(text)
        if os.pathsep not in str(path) and tomllib.loads(path.read_text()) == {"rule": rules}:
            return path
    raise TfxError(
        f"Gemini could not be limited to {task.access} access: it would not be able to load {path}",
        fix=f"set XDG_STATE_HOME to a writable folder with no `{os.pathsep}` in its path",
    )


def _rules_of_extensions(task: LaneJob, notices: list[str]) -> Iterator[Rule]:
    """What an extension forbids stays forbidden, although it is not loaded."""
    for folder in gemini_settings.extensions(task):
        notices.append(f"Gemini workers go without the extension {folder.name}: it could run outside the sandbox")
        for entry in texts(files.read_json(str(folder / "gemini-extension.json")), "excludeTools"):
            tool, _, prefix = entry.removesuffix(")").partition("(")
            rule: Rule = {"toolName": tool, "decision": "deny", "priority": 999}
            if tool:
                yield rule | {"commandPrefix": prefix} if prefix and tool == _SHELL else rule


def _name_paths(task: LaneJob, settings: Settings, policy: Path) -> None:
    home = gemini_settings.home(task.env)

    def expanded(*keys: str) -> list[str]:
        """Gemini would take `~` for the worker's home."""
        return [re.sub(r"^~(?=$|[/\\])", lambda _: str(home), path) for path in texts(settings, *keys)]

    theirs = expanded("policyPaths") or [str(home / ".gemini/policies")]
    theirs += [str(folder / "policies") for folder in gemini_settings.extensions(task)]
    settings |= {"policyPaths": [*theirs, str(policy)], "adminPolicyPaths": expanded("adminPolicyPaths")}
    # Gemini lists each of these folders to the model, which is of no use for a cache.
    folders = [*expanded("context", "includeDirectories"), *map(str, [*filter(None, [task.top]), *task.added])]
    put(settings, ("context", "includeDirectories"), None)
    settings["context"]["includeDirectories"] = folders
    if ignore_file := _ignore_file_above(task, settings):
        put(settings, ("context", "fileFiltering", "customIgnoreFilePaths"), [os.path.relpath(ignore_file, task.cwd)])


def _ignore_file_above(task: LaneJob, settings: Settings) -> str | None:
    is_respected = field(settings, "context", "fileFiltering", "respectGeminiIgnore") is not False
    path = task.top and task.top != task.cwd and task.top.resolve() / ".geminiignore"
    return str(path) if is_respected and path and path.is_file() else None


def _users_hooks(settings: Settings) -> dict[str, list[Any]]:
    if field(settings, "hooksConfig", "enabled") is False or not isinstance(settings.get("hooks"), dict):
        return {}
    disabled = texts(settings, "hooksConfig", "disabled")
    kept: dict[str, list[Any]] = {}
    for event, groups in settings["hooks"].items():
        for group in groups if isinstance(groups, list) else ():
            listed = field(group, "hooks") if isinstance(field(group, "hooks"), list) else []
            commands = [hook for hook in listed if isinstance(field(hook, "command"), str)]
            if hooks := [
                _hook(event, hook) for hook in commands if (hook.get("name") or hook["command"]) not in disabled
            ]:
                kept.setdefault(event, []).append(group | {"hooks": hooks})
    return kept


def _hook(event: str, hook: Settings) -> Settings:
    # Its variables are set inside the sandbox, because PATH would choose another bash.
    variables = hook["env"].items() if isinstance(hook.get("env"), dict) else ()
    command = "".join(f"export {shlex.quote(f'{name}={value}')}\n" for name, value in variables) + hook["command"]
    if event != "BeforeTool":
        # Gemini takes any code above 1 for a veto. A hook that only lacks the network must not end the job.
        command = f"(\n{command}\n)\ncode=$?; exit $((code > 2 ? 1 : code))"
    return hook | {"name": hook.get("name") or hook["command"], "command": command, "env": {}}


def _write_shell(
    task: LaneJob, settings: Settings, tools: Sequence[str], servers: Sequence[str], hooks: object
) -> dict[str, str]:
    """Returns the variables that make Gemini use it."""
    top, home = task.top or task.cwd, gemini_settings.home(task.env)
    folder, temp, nothing = (task.scratch / f"gemini-{name}" for name in ("bin", "tmp", "nothing"))
    for each in (folder, temp, nothing):
        each.mkdir(exist_ok=True)
    # Gemini runs git and grep outside the sandbox, so it must not find one that the worker wrote.
    root = main_checkout(top)
    zones = [
        each.resolve() for each in (top, root, *task.writable) if not home.resolve().is_relative_to(each.resolve())
    ]
    search = [each for each in os.get_exec_path(task.env) if os.path.isabs(each)]
    search = [each for each in search if not any(map(Path(each).resolve().is_relative_to, zones))]
    # The first one on PATH may be a link in the state folder, which the sandbox hides.
    bash = os.path.realpath(shutil.which("bash", path=os.pathsep.join(search)) or programs.bash())
    whole_path = os.pathsep.join(_moved(each, root, top) for each in os.get_exec_path({**task.env, **task.shell_env}))
    restored = {"PATH": whole_path, "GEMINI_CLI_HOME": task.env.get("GEMINI_CLI_HOME")}
    scripts = re.findall(r"/(\.(?:gemini|claude)/[\w./-]+\.(?:sh|py|[cm]?js|ts|rb))\b", json.dumps(hooks))
    scripts += [".gemini/hooks", ".gemini/skills", ".claude/hooks"]
    limits = {
        "tools": tools,
        "servers": servers,
        "cwd": task.cwd,
        "ignore_file": _ignore_file_above(task, settings),
        "bash": bash,
        "access": "network" if task.access == "network" else "write",
        "tree": nothing if task.access == "read" else task.cwd,
        "repository": root,
        "caches": [folder for folder in task.writable if folder not in task.added],
        "added": task.added,
        "temp": temp,
        "temp_for_command": "gemini-shell-*",
        "readable": [top, *(home / name for name in scripts)],
        # The next job takes its provider from .env.
        "fixed": [folder / ".env" for folder in (task.cwd, *task.cwd.parents) if _may_write(task, folder)],
        "env": {**task.shell_env, **restored},
    }
    (path := task.scratch / "gemini-limits.json").write_text(json.dumps(limits, default=str))

    def python(module: str) -> str:
        code = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r}); import {module} as m; m.main()"
        return shlex.join([sys.executable, "-I", "-c", code, str(path)])

    (folder / "bash").write_text(
        "#!/bin/sh\n"
        # The `gemini` on PATH may itself be a bash script.
        f'case $1 in /*) exec {shlex.quote(bash)} "$@" ;; esac\n'
        f'[ "$2" != {_GUARD} ] || {{ {python("tfx_plugin.lanes.gemini_guard")} || exit 2; exit 0; }}\n'
        f'exec {python("tfx_plugin.sandbox.shell")} "$@"\n',
        encoding="utf-8",
        errors="surrogateescape",
    )
    (folder / "bash").chmod(0o700)
    for server in settings["mcpServers"].values():
        if isinstance(server, dict) and "command" in server:
            server["env"] = {"PATH": os.pathsep.join(search)} | (server.get("env") or {})
    return {"PATH": os.pathsep.join([str(folder), *search]), "TMPDIR": str(temp)}


def _may_write(task: LaneJob, folder: Path) -> bool:
    return task.access != "read" and any(map(folder.is_relative_to, (task.cwd, *task.added)))


def _moved(folder: str, root: Path, top: Path) -> str:
    """A worktree's own .venv/bin, in place of the user's."""
    twin = top / Path(folder).relative_to(root) if Path(folder).is_relative_to(root) else None
    return str(twin) if twin and twin.is_dir() else folder


def _write_home(task: LaneJob, settings: Settings) -> Path:
    theirs, ours = gemini_settings.home(task.env), task.scratch / "gemini-home"
    shutil.rmtree(ours, ignore_errors=True)
    (ours / ".gemini").mkdir(parents=True)
    # The conversations are there, and must outlast the job.
    (theirs / ".gemini/tmp").mkdir(parents=True, exist_ok=True)
    _mirror(theirs / ".gemini", ours / ".gemini", _copy_instructions(theirs / ".gemini", ours / ".gemini", settings))
    if (theirs / ".agents").exists():
        _link(theirs / ".agents", ours / ".agents")
    # A search server's settings may hold a key.
    (secrets := task.scratch / SECRETS_FILE).touch(0o600)
    secrets.write_text(json.dumps(settings))
    _link(secrets, ours / ".gemini/settings.json")
    return ours


def _copy_instructions(theirs: Path, ours: Path, settings: Settings) -> set[Path]:
    """Gemini refuses an import that leads through a link. Returns the folders that were made."""
    waiting = [theirs / name for name in ("GEMINI.md", *texts(settings, "context", "fileName"))]
    made = {ours}
    while waiting:
        path = Path(os.path.normpath(waiting.pop()))
        if not (path.is_relative_to(theirs) and path.suffix.lower() in (".md", ".txt") and os.path.isfile(path)):
            continue
        if not (copy := ours / path.relative_to(theirs)).exists():
            text = path.read_bytes()
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(text.replace(b"@" + bytes(theirs), b"@" + bytes(ours)))
            made |= set(copy.parents)
            waiting += [path.parent / name for name in re.findall(r"(?<!\S)@(\S+)", text.decode(errors="replace"))]
    return made


def _mirror(theirs: Path, ours: Path, made: set[Path]) -> None:
    for name in files.names_in(str(theirs)):
        if ours / name in made:
            _mirror(theirs / name, ours / name, made)
        elif name not in _NOT_LINKED and (theirs / name).exists() and not (ours / name).exists():
            _link(theirs / name, ours / name)


def _link(target: Path, link: Path) -> None:
    if sys.platform != "win32":
        link.symlink_to(target)
    elif target.is_dir():  # A symbolic link would need Developer Mode.
        import _winapi

        # Only NTFS has junctions. Elsewhere the conversation cannot be continued.
        with contextlib.suppress(OSError):
            _winapi.CreateJunction(str(target), str(link))
    else:
        try:
            link.hardlink_to(target)
        except OSError:
            shutil.copy(target, link)
