"""The user's and the project's Claude Code settings, and the part of them that a worker gets.

Lists add up across Claude Code's settings files, so no setting of ours could take back an allow rule or a hole in the
sandbox. A worker below `full` therefore loads none of them, and is given what claude_settings.toml lets through.
"""

import functools
import json
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfx_plugin.git.command import git, git_dir_of
from tfx_plugin.lanes import LaneJob
from tfx_plugin.lanes.search_servers import as_list
from tfx_plugin.state import paths
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.files import field, head, read_json

Settings = dict[str, Any]

MAX_FILE_BYTES = 4_000_000
_ALIASES = ("fable", "opus", "sonnet", "haiku")
_CLOUDS = re.compile(r"CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY|MANTLE|ANTHROPIC_\w+)")
# Where requests go, and in whose name.
_PROVIDER_VARIABLE = re.compile(
    r"(ANTHROPIC|AWS|AZURE|GOOGLE|GCLOUD|CLOUD_ML|VERTEX|OTEL|CLAUDE_CODE_(USE|OAUTH|CLIENT|CERT|API|SKIP_\w+(?=_AUTH)))"
    r"_\w+|CLAUDE_CODE_(ENABLE_TELEMETRY|EXTRA_BODY)|\w+_PROXY|NODE_(EXTRA_CA_CERTS|TLS_\w+)|SSL_CERT_\w+",
    re.IGNORECASE,
)
# Claude Code itself, and the shell and git that it starts outside the sandbox, would obey these.
_LOADER_VARIABLE = re.compile(
    r"PATH|SHELL|SHELLOPTS|PS4|ENV|BASH_ENV|BASH_FUNC_.*|ZDOTDIR|TMPDIR|GCONV_PATH|(LD|DYLD|GIT|XDG|BUN|RIPGREP)_\w+"
    r"|CLAUDE_(?!CODE_(DISABLE|ENABLE|MAX|EFFORT|SUBAGENT|EXPERIMENTAL|AUTO_COMPACT|SUBPROCESS)|BASH_|AUTOCOMPACT)\w+",
    re.IGNORECASE,
)
_OUR_VARIABLE = re.compile(r"TFX_\w+|HOME|USERPROFILE|CLAUDE_CONFIG_DIR")


@dataclass(frozen=True)
class SettingsFile:
    path: Path
    content: Settings
    roots: tuple[Path, ...]
    """Where its relative paths start. A worktree's folder stands for the same one of the main checkout too."""
    is_users: bool
    is_trusted: bool

    def get(self, key: str) -> Any:
        return field(self.content, *key.split("."))

    def strings(self, key: str) -> list[str]:
        return [item for item in as_list(self.get(key)) if isinstance(item, str) and item and "\0" not in item]


@dataclass(frozen=True)
class Setup:
    """What Claude Code would find if the user started it in the job's folder."""

    cwd: Path
    top: Path
    main: Path
    """The user's own checkout, if `top` is a worktree of it. It has the files that git ignores. Otherwise `top`."""
    git_folders: tuple[Path, ...]
    home: Path
    config: Path
    files: tuple[SettingsFile, ...]
    """A later one overrides an earlier one."""
    may_import_from_outside: bool


def load(task: LaneJob) -> Setup:
    cwd, top = task.cwd.resolve(), (task.top or task.cwd).resolve()
    git_folders = _git_folders(top)
    main = git_folders[-1].parent if git_folders and git_folders[-1].name == ".git" else top
    below = cwd.relative_to(top)
    projects = read_json(paths.claude_json(task.env)).get("projects")

    def approved(question: str) -> bool:
        folders = (cwd, *cwd.parents, main / below, *(main / below).parents)
        return any(field(projects, folder.as_posix(), question) is True for folder in folders)

    config, is_trusted = Path(paths.claude_dir(task.env)), approved("hasTrustDialogAccepted")
    files = [SettingsFile(config / "settings.json", _read(config / "settings.json"), (config,), True, True)]
    for step in (*reversed(below.parents), below):
        roots = tuple(dict.fromkeys([main / step, top / step]))
        shared = top / step / ".claude/settings.json"
        for path in (shared, *(root / ".claude/settings.local.json" for root in roots)):
            if path != files[0].path and (content := _read(path)):
                is_own = is_trusted or (path != shared and _is_untracked(path))
                files.append(SettingsFile(path, content, roots, False, is_own))
    home = Path(paths.home_dir(task.env))
    imports = approved("hasClaudeMdExternalIncludesApproved")
    return Setup(cwd, top, main, git_folders, home, config, tuple(files), imports)


def text_of(path: Path) -> str:
    """Empty for what cannot be read, or is no regular file: opening a pipe would never end."""
    try:
        text, has_more = head(path, MAX_FILE_BYTES) if path.is_file() else ("", False)
    except (OSError, ValueError):
        return ""
    if has_more:
        raise TfxError(f"{path} is larger than {MAX_FILE_BYTES // 1_000_000} MB", fix="shorten it, or move it away")
    return text.removeprefix("\ufeff")


def _read(path: Path) -> Settings:
    """Like Claude Code, ignore a file that is not a JSON object."""
    try:
        content = json.loads(text_of(path))
    except (ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}


def _git_folders(top: Path) -> tuple[Path, ...]:
    """Where a worktree or a submodule keeps its HEAD, and then where it keeps its branches."""
    if (own := git_dir_of(top)) == top / ".git":
        return ()
    return own, (own / text_of(own / "commondir").strip()).resolve()


def _is_untracked(path: Path) -> bool:
    """A local settings file is the user's own, unless it came with the repository."""
    try:
        return not path.parent.is_symlink() and not git(path.parent, "ls-files", "--", path.name)
    except TfxError:
        return False


@functools.cache
def decisions() -> dict[str, Settings]:
    """Each known key's entry in claude_settings.toml, with its `decision`."""
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    entries = (entry | {"decision": decision} for decision, group in table.items() for entry in group)
    return {key: entry for entry in entries for key in entry["keys"]}


def _entries(setup: Setup, decision: str) -> Iterator[tuple[SettingsFile, str, Any, Settings]]:
    for file in setup.files:
        for key, entry in decisions().items():
            if entry["decision"] == decision and (value := file.get(key)) is not None:
                yield file, key, value, entry


def _counts(file: SettingsFile, entry: Settings) -> bool:
    return {"user": file.is_users, "trusted": file.is_trusted}.get(entry.get("from", ""), True)


def kept(setup: Setup) -> Settings:
    settings: Settings = {}
    for file, key, value, entry in _entries(setup, "kept"):
        # One value of the wrong type would make Claude Code refuse all that we give it.
        if type(value).__name__ != entry["type"] or not _counts(file, entry):
            continue
        *sections, name = key.split(".")
        section = settings
        for part in sections:
            section = section.setdefault(part, {})
        if isinstance(value, list):
            value = [*section.get(name, ()), *value]
        elif isinstance(value, dict):
            value = section.get(name, {}) | value
        section[name] = value
    return settings


def _variables(file: SettingsFile) -> dict[str, str]:
    listed = file.get("env")
    texts = {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in (listed.items() if isinstance(listed, dict) else ())
    }
    return {name: text for name, text in texts.items() if re.fullmatch("[^=\0]+", name) and "\0" not in text}


def _why_withheld(file: SettingsFile, name: str, value: str) -> str | None:
    if file.is_users:
        return None
    if _PROVIDER_VARIABLE.fullmatch(name):
        return None if file.is_trusted else _untrusted(file)
    loads_code = name == "NODE_OPTIONS" and re.search(r"(^|\s)-r|require|import|loader", value)
    return "it could run code outside the sandbox" if loads_code or _LOADER_VARIABLE.fullmatch(name) else None


def _untrusted(file: SettingsFile) -> str:
    return f"start claude in {file.roots[0]} and trust that folder first"


def variables(setup: Setup, task: LaneJob) -> dict[str, str]:
    """The `env` of the settings files, which overrides the environment, except that no project may move a cache."""
    return {
        name: value
        for file in setup.files
        for name, value in _variables(file).items()
        if not (_OUR_VARIABLE.fullmatch(name) or _why_withheld(file, name, value))
        if file.is_users or name not in task.shell_env
    }


def notices(setup: Setup) -> list[str]:
    lost: dict[tuple[Path, str], list[str]] = {}
    for file, key, value, entry in _entries(setup, "dropped"):
        # Setup adds that rule for tfx itself, and a worker loses nothing by it.
        if value and value != ["tfx *"] and entry.get("notice"):
            lost.setdefault((file.path, entry["reason"]), []).append(key)
    for file, key, _, entry in _entries(setup, "kept"):
        if entry.get("from") == "trusted" and not file.is_trusted:
            lost.setdefault((file.path, _untrusted(file)), []).append(key)
    for file in setup.files:
        for name, value in _variables(file).items():
            if reason := _why_withheld(file, name, value):
                lost.setdefault((file.path, reason), []).append(f"env.{name}")

    def shown(path: Path) -> Path:
        """The same for every worktree, so that it is said once."""
        return path.relative_to(setup.top) if path.is_relative_to(setup.top) else path

    return [
        f"Claude workers ignore {', '.join(keys)} in {shown(path)}: {reason}" for (path, reason), keys in lost.items()
    ]


def model_for(wanted: str, settings: Settings, env: dict[str, str]) -> str:
    """The user's own model, where their provider has no name for the wanted one."""

    def is_mapped(alias: str) -> bool:
        overrides = settings.get("modelOverrides", ())
        return bool(env.get(f"ANTHROPIC_DEFAULT_{alias.upper()}_MODEL")) or any(alias in name for name in overrides)

    own: str = env.get("ANTHROPIC_MODEL") or settings.get("model", "")
    if not own or wanted not in _ALIASES or is_mapped(wanted):
        return wanted
    is_cloud = any(_CLOUDS.fullmatch(name) and value.lower() in ("1", "true") for name, value in env.items())
    name = own.removesuffix("[1m]")
    if name in (*_ALIASES, "opusplan", "default", "best"):
        return own if is_cloud and is_mapped(name) else wanted
    is_anthropics = name.startswith("claude-") and name not in settings.get("modelOverrides", ())
    return wanted if is_anthropics and not is_cloud else own
