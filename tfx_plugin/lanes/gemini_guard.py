"""The hook that Gemini asks before each tool call. Its policies see a path as text, and so cannot follow a link."""

import json
import os
import sys
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from tfx_plugin.state import programs
from tfx_plugin.state.paths import PROTECTED

EDIT_TOOLS = ("write_file", "replace")
OUTSIDE = "is outside the folders that this worker may change"


def refusal(tool: str, arguments: Mapping[str, Any], limits: Mapping[str, Any]) -> str | None:
    if tool not in limits["tools"] and not any(tool.startswith(f"mcp_{name}_") for name in limits["servers"]):
        return f"{tool} is not available at this access level."
    if tool == "run_shell_command" and arguments.get("is_background"):
        # It could replace a folder with a link between this answer and an edit.
        return "Nothing may stay in the background. Start a server with & in the command that uses it."
    if tool in EDIT_TOOLS:
        name = arguments["file_path"]
        # `replace` searches the whole repository for a relative path that it does not find.
        if tool == "replace" and not (os.path.isabs(name) or os.path.isfile(os.path.join(limits["cwd"], name))):
            return "Give the file's absolute path."
        return next(filter(None, (_edit_refusal(path, limits) for path in _meanings(name, limits["cwd"]))), None)
    if tool == "read_file" and any(
        _is_ignored(path, limits) for path in _meanings(arguments["file_path"], limits["cwd"])
    ):
        return "That file is ignored by the repository's .geminiignore."
    return None


def _meanings(name: str, cwd: str) -> set[Path]:
    """Each file that Gemini may take `name` for, since it tidies up what a model writes."""
    names = {name}
    for tidy in (str.strip, _without_mention, lambda text: text.removeprefix("file://"), unquote, unquote):
        names |= {tidy(each.replace("\0", "")) for each in names}
    paths = {os.path.join(cwd, form) for each in names for form in (each, os.path.expanduser(each))}
    return {Path(os.path.realpath(form)) for path in paths for form in (path, os.path.normpath(path))}


def _without_mention(name: str) -> str:
    return name[1:].lstrip("/\\") if name.startswith("@") else name


def _edit_refusal(path: Path, limits: Mapping[str, Any]) -> str | None:
    folders = [Path(folder).resolve() for folder in (limits["cwd"], *limits["added"], *limits["caches"])]
    if not (folder := next((each for each in folders if _holds(each, path)), None)):
        return f"{path} {OUTSIDE}."
    # macOS takes .GIT for .git.
    names = {unicodedata.normalize("NFKC", part).casefold() for part in path.parts[len(folder.parts) :]}
    linked = (Path(os.path.realpath(folder / name)) for name in PROTECTED)
    if names.intersection(PROTECTED) or any(path.is_relative_to(target) for target in linked):
        return f"{path} belongs to git or to a coding tool, and no worker may change it."
    if any(_is_same_file(path, Path(fixed)) for fixed in limits["fixed"]):
        return f"{path} chooses Gemini's provider, so a worker may not change it."
    return None


def _is_same_file(path: Path, other: Path) -> bool:
    return str(path).casefold() == os.path.realpath(other).casefold()


def _holds(folder: Path, path: Path) -> bool:
    """Also where the file system takes two spellings for one name."""
    start = Path(*path.parts[: len(folder.parts)])
    return start == folder or (start.exists() and folder.exists() and start.samefile(folder))


def _is_ignored(path: Path, limits: Mapping[str, Any]) -> bool:
    """Gemini applies an ignore file only to the folder that it starts in."""
    if not (limits["ignore_file"] and path.is_relative_to(top := Path(limits["ignore_file"]).parent)):
        return False
    listing = ["ls-files", "--cached", "--others", "--ignored", f"--exclude-from={limits['ignore_file']}"]
    git = ["git", "-c", "core.fsmonitor=false", "--literal-pathspecs"]
    return bool(programs.output([*git, *listing, "--", str(path)], cwd=top))


def main() -> None:
    """Takes the path of the job's limits. Gemini allows the call if a hook exits with 1, as a crash would."""
    try:
        call = json.load(sys.stdin.buffer)
        reason = refusal(call["tool_name"], call["tool_input"], json.loads(Path(sys.argv[1]).read_bytes()))
    except Exception as error:
        reason = f"triflux could not check this call: {error!r}"
    print(json.dumps({"decision": "deny", "reason": reason} if reason else {}))
