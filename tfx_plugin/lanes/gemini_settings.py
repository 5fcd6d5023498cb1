"""The user's and the project's Gemini settings, which a run reads and never writes."""

import functools
import io
import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfx_plugin.config.json_text import without_comments
from tfx_plugin.git.command import main_checkout
from tfx_plugin.lanes import LaneJob, search_servers
from tfx_plugin.state import files, paths
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.files import field
from tfx_plugin.state.text import some_of

Settings = dict[str, Any]

# Gemini joins these lists, and each list of hooks. Any other list replaces the one before it.
_JOINED = {
    "policyPaths", "adminPolicyPaths", "tools.exclude", "mcp.excluded", "skills.disabled", "hooksConfig.disabled",
    "context.includeDirectories", "context.fileFiltering.customIgnoreFilePaths", "advanced.excludedEnvVars",
}  # fmt: skip
_FROM_ANY_PROJECT = ("tools.exclude", "tools.confirmationRequired", "context.fileFiltering.customIgnoreFilePaths")
_ONLY_THE_USERS = ("mcpServers", "telemetry")
_KEY_VARIABLES = re.compile(r"(GEMINI|GOOGLE)_API_KEY|GOOGLE_CLOUD_(PROJECT|LOCATION)")
_PROVIDER_VARIABLES = re.compile(
    r"GOOGLE_\w+|GEMINI_(API_\w+|MODEL|SYSTEM_MD|DEFAULT_AUTH_TYPE|CLI_CUSTOM_HEADERS)|(?i:(HTTPS?|ALL|NO)_PROXY)"
)
_SYSTEM_FOLDERS = ("/etc/gemini-cli", "/Library/Application Support/GeminiCli", "C:/ProgramData/gemini-cli")


def home(env: Mapping[str, str]) -> Path:
    """The folder that holds `.gemini`."""
    return Path(env.get("GEMINI_CLI_HOME") or paths.home_dir(env))


def users(env: Mapping[str, str]) -> Settings:
    """Empty if the file is damaged."""
    try:
        return _read(home(env) / ".gemini/settings.json")
    except TfxError:
        return {}


def administrators(env: Mapping[str, str]) -> Settings:
    """These override a worker's settings."""
    named = env.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH")
    places = [Path(named)] if named else [Path(folder, "settings.json") for folder in _SYSTEM_FOLDERS]
    return next((_read(path) for path in places if path.is_absolute() and os.access(path, os.R_OK)), {})


def _read(path: Path) -> Settings:
    try:
        settings = json.loads(without_comments(path.read_text("utf-8-sig"))) if path.is_file() else {}
    except (OSError, ValueError, RecursionError) as error:
        raise TfxError(f"cannot read {path}: {error}", fix="correct that file") from None
    if not isinstance(settings, dict):
        raise TfxError(f"{path} is not a JSON object", fix="correct that file")
    return settings


def search_server_names(env: Mapping[str, str]) -> list[str]:
    """Naming a server on the command line overrides the user's lists, so they are applied here."""
    settings = users(env)
    return [name for name in search_servers.pick(settings.get("mcpServers")) if may_start(name, settings)]


def may_start(server: str, settings: Settings) -> bool:
    allowed, excluded = (texts(settings, "mcp", key) for key in ("allowed", "excluded"))
    return server not in excluded and (server in allowed or not allowed)


def texts(settings: object, *keys: str) -> list[str]:
    """A setting that is a text or a list of them."""
    value = field(settings, *keys)
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]


@functools.cache
def decisions() -> dict[str, str]:
    """The table of gemini_settings.toml that each key is in."""
    tables = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    return {key: decision for decision, keys in tables.items() for key in keys}


def decision_for(key: str) -> str | None:
    while key and key not in decisions():
        key = key.rpartition(".")[0]
    return decisions().get(key)


@dataclass(frozen=True)
class Carried:
    settings: Settings
    """The keys that are kept or to be narrowed."""
    variables: dict[str, str]
    """From the .env file."""
    notices: list[str]


def carried_over(task: LaneJob) -> Carried:
    own, top = home(task.env) / ".gemini/settings.json", task.top or task.cwd
    user = _read(own)
    # A worktree has neither the user's trust nor their untracked files.
    root = main_checkout(top)
    original = root / os.path.relpath(task.cwd, top)
    is_trusted = _is_trusted(original, user, task.env)
    settings: Settings = {}
    notices: list[str] = []

    def take(path: Path, wanted: tuple[str, ...] = ("",), unwanted: tuple[str, ...] = ()) -> list[str]:
        left = []
        for keys, value in _leaves(_read(path)):
            decision = decision_for(key := ".".join(keys))
            if decision in (None, "dropped_with_notice"):
                why = "it would run outside the sandbox" if decision else "triflux does not know it"
                notices.append(f"Gemini workers go without `{key}` of {path}: {why}")
            elif decision != "dropped" and key.startswith(wanted) and not key.startswith(unwanted):
                put(settings, keys, value)
            elif decision != "dropped":
                left.append(keys[0])
        return left

    take(own)
    for folder in dict.fromkeys((root, original)):
        if (path := folder / ".gemini/settings.json") != own:
            left = take(path, ("",) if is_trusted else (*_FROM_ANY_PROJECT, "context.fileName"), _ONLY_THE_USERS)
            if left:
                why = "a project may not set that for a worker" if is_trusted else "Gemini does not trust the folder"
                notices.append(f"Gemini workers go without {', '.join(sorted(set(left)))} of {path}: {why}")
    return Carried(settings, _variables(task, original, settings, is_trusted), notices)


def _leaves(settings: Settings, above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, value in settings.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, (*above, name))
        elif above or value != {}:
            yield (*above, name), value


def put(settings: Settings, keys: tuple[str, ...], value: object) -> None:
    """Merge one value in, as Gemini merges its files."""
    for key in keys[:-1]:
        if not isinstance(settings.get(key), dict):
            settings[key] = {}
        settings = settings[key]
    before = settings.get(keys[-1])
    is_joined = ".".join(keys) in {*_JOINED, *_FROM_ANY_PROJECT} or keys[0] == "hooks"
    if is_joined and isinstance(before, list):
        value = [*before, *(value if isinstance(value, list) else [])]
    if value != {} or before is None:
        settings[keys[-1]] = value


def _is_trusted(folder: Path, user: Settings, env: Mapping[str, str]) -> bool:
    if env.get("GEMINI_RESTRICTED_MODE") == "true":
        return False
    if (said := env.get("GEMINI_CLI_TRUST_WORKSPACE")) in ("true", "false"):
        return said == "true"
    if field(user, "security", "folderTrust", "enabled") is False:
        return True
    listed = _read(Path(env.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or home(env) / ".gemini/trustedFolders.json"))
    for path in sorted(listed, key=len, reverse=True):
        covered = Path(path).parent if listed[path] == "TRUST_PARENT" else Path(path)
        if folder.resolve().is_relative_to(covered.resolve()):
            return listed[path] in ("TRUST_FOLDER", "TRUST_PARENT")
    return False


def _variables(task: LaneJob, folder: Path, settings: Settings, is_trusted: bool) -> dict[str, str]:
    """Gemini loads the nearest .env file alone. A project's could name a library for every program to load."""
    own = [home(task.env) / ".gemini/.env", home(task.env) / ".env"]
    names = [".gemini/.env"] if field(settings, "advanced", "ignoreLocalEnv") else [".gemini/.env", ".env"]
    nearby = [each / name for each in (folder, *folder.parents) for name in names]
    if not (found := [path for path in (*nearby, *own) if os.path.isfile(path)]):
        return {}
    import dotenv

    def load(path: Path) -> dict[str, str]:
        text = io.StringIO(files.head(path, 1 << 20)[0].replace("\0", ""))
        values = dotenv.dotenv_values(stream=text, interpolate=False)
        return {name: value for name, value in values.items() if value is not None and "=" not in name}

    variables: dict[str, str] = {}
    for path in found[:1] if is_trusted else found:
        allowed = _PROVIDER_VARIABLES if is_trusted else _KEY_VARIABLES
        taken = {name: value for name, value in load(path).items() if path in own or allowed.fullmatch(name)}
        if path not in own and path.parent.name != ".gemini" and (used := taken.keys() - {*variables, *task.env}):
            _require_users_own(task, path, used)
        variables = taken | variables
        if path in own:
            break
    # Gemini still loads a `.gemini/.env` by itself, but leaves alone a variable that is set.
    theirs = (each / ".gemini/.env" for each in (task.cwd, *task.cwd.parents))
    if (loaded := next(filter(os.path.isfile, theirs), None)) and loaded not in own:
        variables = dict.fromkeys(load(loaded), "") | variables
    return {name: value for name, value in variables.items() if name not in task.env}


def _require_users_own(task: LaneJob, path: Path, names: Set[str]) -> None:
    """Any writer or check can edit a project's .env, and so send the next job's key and code to another server."""
    for changed in dict.fromkeys((path.lstat().st_ctime, path.stat().st_ctime)):
        if run_id := task.writer_at(changed):
            message = f"{path} changed during run {run_id}, and Gemini would take {some_of(sorted(names))} from it"
            raise TfxError(message, fix="look at the file once that run has ended, and `touch` it if it is right")


def extensions(task: LaneJob) -> list[Path]:
    """The folders of the extensions that the bare CLI would load here."""
    folder = home(task.env) / ".gemini/extensions"
    switches = files.read_json(str(folder / "extension-enablement.json"))

    def is_enabled(name: str) -> bool:
        rules = texts(switches, name, "overrides")
        covering = [rule for rule in rules if f"{task.cwd.as_posix()}/".startswith(rule.strip("!*"))]
        return not (covering and covering[-1].startswith("!"))

    names = filter(is_enabled, files.names_in(str(folder)))
    return [folder / name for name in names if (folder / name / "gemini-extension.json").is_file()]
