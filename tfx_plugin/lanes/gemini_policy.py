"""The policy file that holds Gemini CLI to an access level. None of its approval modes does so alone."""

import json
import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfx_plugin.lanes import LaneJob, gemini_settings
from tfx_plugin.state.errors import TfxError

Rule = dict[str, str | int | bool | list[str]]

_READ_TOOLS = ["read_file", "read_many_files", "list_directory", "glob", "grep_search", "update_topic"]
_EDIT_TOOLS = ["write_file", "replace"]
# One command of a list or pipeline: everything up to an operator that is not quoted.
_STEP = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[<>]&|[^;&|\n])+""")
_REDIRECTION = re.compile(r"\s\d?[<>]+&?\s*[^\s'\"]+(?=\s*$|\s+\d?[<>])")


def write(task: LaneJob, servers: Sequence[str]) -> Path:
    path = task.scratch / "gemini-policy.toml"
    rules = _rules(task)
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


def _rules(task: LaneJob) -> list[Rule]:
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
    # Gemini's own idea of the workspace takes in every folder that the user's settings include.
    inside = rf'\x00"file_path":"(?:{_literal(f"{task.cwd}/")}|[^/~@\s])'
    escaping = r'\x00"file_path":"[^\x00]*\.\./'
    rules += [
        {"toolName": _EDIT_TOOLS, "argsPattern": inside, "decision": "allow", "priority": 998},
        {"toolName": _EDIT_TOOLS, "argsPattern": escaping, "decision": "deny", "priority": 999},
    ]
    if gemini_settings.includes_other_folders(task.env):
        rules += _ways_out(task.cwd)
    # Gemini judges the whole command line, and then each of its steps without their redirections.
    steps = [_REDIRECTION.sub("", step) for step in _STEP.findall(task.check or "")]
    commands = [task.check, *steps] if task.check else []
    return rules + [
        {
            "toolName": "run_shell_command",
            "argsPattern": rf'\x00"command":"{_literal(command)}"',
            "allowRedirection": True,
            "decision": "allow",
            "priority": 998,
        }
        for command in dict.fromkeys(command.strip() for command in commands)
    ]


def _ways_out(cwd: Path) -> Iterator[Rule]:
    """Rules against the paths that look to be inside `cwd`, and may end in another folder of the workspace."""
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
