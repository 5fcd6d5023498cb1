"""The flags and settings that hold Claude Code to an access level.

Lists in its settings add up across files, so no setting of ours can take back an allow rule or a hole in the
sandbox. Workers therefore ignore the settings files, and are handed the parts that widen nothing.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfx_plugin.lanes import LaneJob, claude_servers
from tfx_plugin.state import system
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.files import read_json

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


def grant(task: LaneJob) -> tuple[list[str], Settings]:
    if task.access == "full":
        return _full_access_flags(), {"sandbox": {"enabled": False}}
    user = user_settings(task.env)
    project = [_read(task.cwd / ".claude" / name) for name in ("settings.json", "settings.local.json")]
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
            _refuse_if_widened(user, sign_in, _user_file(task.env))
        mode, tools = "acceptEdits", [*_READ_TOOLS, *web, *_EDIT_TOOLS, "Bash"]
        domains = "allowedDomains" if task.access == "network" else "deniedDomains"
        settings["sandbox"] = _SANDBOX | {"network": {domains: ["*"]}}
    flags = ["--setting-sources=user" if sign_in else "--restricted"]
    flags += ["--strict-mcp-config", f"--permission-mode={mode}", f"--tools={','.join(tools)}"]
    if task.web and (servers := claude_servers.of_user(task)):
        flags.append(f"--mcp-config={claude_servers.write(servers, task.scratch)}")
        web = [*web, *(f"mcp__{name}" for name in servers)]
    if web:
        flags.append(f"--allowed-tools={','.join(web)}")
    # Ignoring a project's settings drops its CLAUDE.md too, unless the project is also an added folder.
    return [*flags, f"--add-dir={task.cwd}"], settings


def _full_access_flags() -> list[str]:
    if system.IS_WINDOWS or system.user_id() != 0:
        return ["--permission-mode=bypassPermissions"]
    # Claude Code refuses that mode to root, who gets allow rules instead.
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


def user_settings(env: Mapping[str, str]) -> Settings:
    return _read(_user_file(env))


def _user_file(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or Path(env.get("HOME") or Path.home(), ".claude"), "settings.json")


def _read(path: Path) -> Settings:
    """Like Claude Code, ignore a file that is not of the right shape."""
    settings = read_json(str(path))
    sound = all(isinstance(settings.get(name, {}), dict) for name in ("env", "permissions", "sandbox"))
    return settings if sound else {}
