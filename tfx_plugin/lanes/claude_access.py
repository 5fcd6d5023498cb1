"""The flags and settings that hold Claude Code to a job's access level and to whatever the user has forbidden."""

import glob
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tfx_plugin.lanes import SECRETS_FILE, LaneJob
from tfx_plugin.lanes.claude_settings import Settings, SettingsFile, Setup, kept
from tfx_plugin.lanes.search_servers import as_list
from tfx_plugin.state import system
from tfx_plugin.state.files import field, names_in
from tfx_plugin.state.paths import PROTECTED

_READ_TOOLS = ["Read", "Grep", "Glob"]
_EDIT_TOOLS = ["Edit", "Write", "NotebookEdit"]
_WEB_TOOLS = ["WebSearch", "WebFetch"]
_PATH_RULE = re.compile(r"(Read|Grep|Glob|Edit|MultiEdit|Write|NotebookEdit)\((.+)\)")
_SANDBOX = {
    "enabled": True,
    "failIfUnavailable": True,
    "autoAllowBashIfSandboxed": True,
    "allowUnsandboxedCommands": False,
}
_NETWORK_ONLY = {"allowLocalBinding": bool, "httpProxyPort": int, "socksProxyPort": int}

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
    "": ".bash_profile .bashrc .gitconfig .gitmodules .idea .mcp.json .profile .ripgreprc .vscode .zprofile .zshrc "
    + " ".join(PROTECTED),
}


def full_access_flags() -> list[str]:
    if system.IS_WINDOWS or system.user_id() != 0:
        return ["--permission-mode=bypassPermissions"]
    # Claude Code refuses that mode when it runs as root, so root gets allow rules instead.
    tools = ["Bash", *_READ_TOOLS, *_EDIT_TOOLS, *_WEB_TOOLS, "Read(//**)", "Edit(//**)"]
    return ["--permission-mode=acceptEdits", f"--allowed-tools={','.join(tools)}"]


def confine(task: LaneJob, setup: Setup, servers: Iterable[str], *, has_sandbox: bool) -> tuple[list[str], Settings]:
    """Only a reader may lack the sandbox. Its shell then runs just the commands that Claude Code knows as read-only."""
    is_reader = task.access == "read"
    writable = [folder.resolve() for folder in task.writable]
    settings = kept(setup)
    web = _WEB_TOOLS if task.access == "network" else ["WebSearch"] if task.web else []
    allow = [*web, *(f"mcp__{name}" for name in servers), *_folder_rules("Read", [setup.top, *writable])]
    allow += [*_readable(setup), *_folder_rules("Edit", [] if is_reader else writable)]
    protected = _protected(setup, [folder.resolve() for folder in task.added], settings)
    deny = [*_rules(setup, "deny"), *(f"Read({pattern})" for pattern in _hidden_patterns(setup))]
    # The editing tools may otherwise always write to Claude Code's memory and plans, which later sessions load.
    notes = [setup.config / "projects", setup.config / "plans"]
    if memory := settings.get("autoMemoryDirectory"):
        notes.append(Path(_absolute(memory, setup.config, setup)))
    # For a missing path the Linux sandbox puts an empty file in the user's tree, and an empty .git breaks their git.
    # It puts a harmless folder if the path is one below, and nothing for a rule that has a wildcard.
    # Claude Code makes .claude itself before the sandbox starts.
    is_linux = sys.platform == "linux"
    missing = [path for path in protected if is_linux and path.name != ".claude" and not os.path.lexists(path)]
    protected = [path / _PLACEHOLDER_MARK if path in missing else path for path in protected]
    if not is_reader:
        deny += _folder_rules("Edit", [*protected, *notes])
        deny += [f"Edit({_literal(path.parent)}/[.]{path.name[1:]}/**)" for path in missing]
    deny += [f"Edit({_pattern(path)})" for path in _paths(setup, "denyWrite")]
    settings.setdefault("permissions", {}).update(allow=allow, deny=deny, ask=_rules(setup, "ask"))
    sandbox = settings.pop("sandbox", {})
    if has_sandbox:
        read_only = [setup.top, *setup.git_folders] if is_reader else protected
        filesystem = {
            "allowWrite": [str(folder) for folder in writable],
            "denyWrite": [*map(str, read_only), *_paths(setup, "denyWrite")],
            "denyRead": [*_hidden(setup), str(task.scratch / SECRETS_FILE)],
            "allowRead": _reopened(setup),
        }
        network = _network(task, setup, sandbox.get("network", {}))
        hidden = {"envVars": [{"name": name, "mode": "deny"} for name in _hidden_variables(setup)]}
        settings["sandbox"] = sandbox | _SANDBOX | {"filesystem": filesystem, "network": network, "credentials": hidden}
    has_shell = not task.files_only and (has_sandbox or not hides_anything(setup))
    tools = [*_READ_TOOLS, *web, *([] if is_reader else _EDIT_TOOLS), *(["Bash"] if has_shell else [])]
    mode = "dontAsk" if is_reader else "acceptEdits"
    flags = ["--setting-sources=", "--strict-mcp-config", f"--permission-mode={mode}", f"--tools={','.join(tools)}"]
    return flags, settings | {"disableAllHooks": True}


def hides_anything(setup: Setup) -> bool:
    """Whether the user keeps something from commands that only a sandbox can keep from them."""
    return bool(_hidden(setup) or _hidden_variables(setup))


def placeholders(task: LaneJob, setup: Setup) -> list[Path]:
    """What the sandbox may leave behind, deepest first: it mounts over a denied path whether or not that exists."""
    folders = [setup.cwd, setup.top, setup.main, *(folder.resolve() for folder in task.writable)]
    own = [
        folder / inner / name for folder in folders for inner, names in _PLACEHOLDERS.items() for name in names.split()
    ]
    own += [folder / name / _PLACEHOLDER_MARK for folder in folders for name in PROTECTED]
    denied = [pattern.removesuffix("/**") for pattern in denied_patterns(setup, "Edit")] + _paths(setup, "denyWrite")
    steps = (step for path in map(Path, denied) for step in (path, *path.parents))
    own += [step for step in steps if any(folder in step.parents for folder in folders)]
    return sorted(set(own), key=lambda path: len(path.parts), reverse=True)


def _protected(setup: Setup, added: Sequence[Path], settings: Settings) -> list[Path]:
    """What moves HEAD, or is run later by a program outside the sandbox."""
    ours = [setup.cwd, *added, *(top for top in (setup.top, setup.main) if any(map(top.is_relative_to, added)))]
    found = [folder / name for folder in ours for name in PROTECTED if not setup.cwd.is_relative_to(folder / name)]
    present = [folder / name for folder in (setup.top, setup.main) for name in PROTECTED]
    present += [folder / name / ".git" for folder in ours for name in names_in(str(folder))]
    # A worktree may itself lie in the main checkout's .claude.
    found += [path for path in present if os.path.exists(path) and not setup.cwd.is_relative_to(path)]
    for name, command in settings.items():
        if name.endswith(("Helper", "AuthRefresh", "CredentialExport")):
            found += [setup.cwd / word for word in _words(command) if os.path.isfile(setup.cwd / word)]
    return list(dict.fromkeys([*found, *(path for path in setup.git_folders if not setup.cwd.is_relative_to(path))]))


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return command.split()


# Permission rules. Their paths are .gitignore patterns, in which only // is the system's root.


def _pattern(path: str) -> str:
    """On Windows, C:\\Users is written //c/Users."""
    posix = re.sub(r"^([A-Za-z]):", lambda drive: f"/{drive[1].lower()}", Path(path).as_posix())
    return f"/{posix}"


def _literal(path: Path) -> str:
    return re.sub(r"[\[\]*?]", r"\\\g<0>", _pattern(str(path))).rstrip("/")


def _folder_rules(tool: str, folders: Iterable[Path]) -> list[str]:
    return [f"{tool}({_literal(folder)}/**)" for folder in folders]


def _anchored(pattern: str, file: SettingsFile, setup: Setup) -> list[str]:
    """A rule's pattern, for each folder in which it would apply if the user started Claude Code there."""
    if pattern.startswith(("//", "~", "!")):
        return [pattern]
    if pattern.startswith("/"):
        return [f"{_literal(root)}{pattern}" for root in file.roots]
    name = pattern.removeprefix("./")
    below = name if "/" in name.rstrip("/") else f"**/{name}"
    roots = (setup.top, setup.main) if file.is_users else file.roots
    return [pattern, *(f"{_literal(root)}/{below}" for root in dict.fromkeys(roots) if root != setup.cwd)]


def _rules(setup: Setup, kind: str) -> list[str]:
    rules = []
    for file in setup.files:
        for rule in file.strings(f"permissions.{kind}"):
            found = _PATH_RULE.fullmatch(rule)
            rules += [f"{found[1]}({pattern})" for pattern in _anchored(found[2], file, setup)] if found else [rule]
    return rules


def _readable(setup: Setup) -> Iterator[str]:
    for file in setup.files:
        if file.is_trusted:
            for rule in file.strings("permissions.allow"):
                if rule.startswith("Read(") and (found := _PATH_RULE.fullmatch(rule)):
                    yield from (f"Read({pattern})" for pattern in _anchored(found[2], file, setup))
                elif rule == "Read":
                    yield rule
            for folder in file.strings("permissions.additionalDirectories"):
                root = setup.main if file.is_users else file.roots[0]
                yield from _folder_rules("Read", [Path(_absolute(folder, root, setup))])


def denied_patterns(setup: Setup, tool: str) -> list[str]:
    """The paths that the user keeps from `Read` or `Edit`, as absolute patterns."""
    rules = (_PATH_RULE.fullmatch(rule) for rule in (*_rules(setup, "deny"), *_rules(setup, "ask")))
    patterns = [found[2] for found in rules if found and found[1] == tool]
    patterns += _hidden_patterns(setup) if tool == "Read" else []
    absolute = [_absolute(pattern, setup.cwd, setup) for pattern in patterns]
    names = (pattern.removeprefix("./").rstrip("/") for pattern in patterns)
    return [*absolute, *(f"{setup.cwd}/**/{name}" for name in names if "/" not in name)]


# The sandbox. Its paths are ordinary ones, relative to the project or to the user's settings folder.


def _absolute(path: str, root: Path, setup: Setup) -> str:
    base, rest = (setup.home, path[2:]) if path.split("/")[0] == "~" else (root, re.sub("^/+", "/", path))
    return os.path.normpath(base / rest)


def _paths_in(file: SettingsFile, listed: Iterable[str], setup: Setup) -> list[str]:
    return list(dict.fromkeys(_absolute(path, root, setup) for path in listed for root in file.roots))


def _paths(setup: Setup, key: str) -> list[str]:
    return [path for file in setup.files for path in _paths_in(file, file.strings(f"sandbox.filesystem.{key}"), setup)]


def _credentials(file: SettingsFile, kind: str, key: str) -> list[str]:
    named = (field(entry, key) for entry in as_list(file.get(f"sandbox.credentials.{kind}")))
    return [name for name in named if isinstance(name, str) and name]


def _hidden(setup: Setup) -> list[str]:
    files = [path for file in setup.files for path in _paths_in(file, _credentials(file, "files", "path"), setup)]
    return [*_paths(setup, "denyRead"), *files]


def _hidden_variables(setup: Setup) -> list[str]:
    return [name for file in setup.files for name in _credentials(file, "envVars", "name")]


def _reopened(setup: Setup) -> list[str]:
    return [
        path
        for file in setup.files
        for path in _paths_in(file, file.strings("sandbox.filesystem.allowRead"), setup)
        if file.is_trusted or Path(os.path.realpath(path)).is_relative_to(setup.top)
    ]


def _hidden_patterns(setup: Setup) -> list[str]:
    """The sandbox binds only commands, so the reading tools get rules. A rule can have no exception, though."""
    needed = [setup.cwd, *map(Path, _reopened(setup))]
    whole = (path for path in _hidden(setup) if not any(p.is_relative_to(path.removesuffix("/**")) for p in needed))
    return [_pattern(path) if glob.has_magic(path) else f"{_pattern(path)}/**" for path in whole]


def _network(task: LaneJob, setup: Setup, network: Settings) -> Settings:
    if task.access != "network":
        return {"deniedDomains": ["*"]}
    for key, kind in _NETWORK_ONLY.items():
        if type(value := setup.files[0].get(f"sandbox.network.{key}")) is kind:
            network = network | {key: value}
    listed = [domain for file in setup.files for domain in file.strings("sandbox.network.allowedDomains")]
    is_strict = any(file.get("sandbox.network.strictAllowlist") for file in setup.files)
    if not (is_strict or (listed and any(file.get("sandbox.enabled") for file in setup.files))):
        return network | {"allowedDomains": ["*"]}
    trusted = [file for file in setup.files if file.is_trusted or not setup.files[0].get("sandbox.network")]
    domains = [domain for file in trusted for domain in file.strings("sandbox.network.allowedDomains")]
    rules = "\n".join(rule for file in trusted for rule in file.strings("permissions.allow"))
    return network | {"allowedDomains": [*domains, *re.findall(r"(?m)^WebFetch\(domain:(.+)\)$", rules)]}
