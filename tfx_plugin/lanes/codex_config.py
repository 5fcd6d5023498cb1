"""The user's Codex settings. A run reads them to build its command, and never writes them."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfx_plugin.lanes import search_servers
from tfx_plugin.state import paths
from tfx_plugin.state.errors import Misuse

SYSTEM_CONFIG = Path("/etc/codex/config.toml")


def home(env: Mapping[str, str]) -> Path:
    return Path(paths.codex_dir(env))


def config_path(env: Mapping[str, str]) -> Path:
    return home(env) / "config.toml"


def profile_path(env: Mapping[str, str], profile: str) -> Path:
    return home(env) / f"{profile}.config.toml"


def read(path: Path) -> dict[str, Any]:
    """A file's settings; none when there is no such file."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise Misuse(f"cannot read {path}: {error}", fix="correct that file, or move it away") from error


def has_own_provider(env: Mapping[str, str], profile: str | None) -> bool:
    """Whether requests go to a model provider that takes its own key, or none, in place of Codex's login."""
    name = "openai"
    providers: dict[str, dict[str, Any]] = {}
    for path in _user_files(env, profile):
        settings = read(path)
        name = str(settings.get("model_provider", name))
        for key, provider in _tables(settings, "model_providers").items():
            providers.setdefault(key, {}).update(provider)
    provider = providers.get(name, {})
    return name != "openai" and ("env_key" in provider or not provider.get("requires_openai_auth"))


def mcp_transports(env: Mapping[str, str], profile: str | None, cwd: Path) -> dict[str, str]:
    """Each MCP server that Codex might load in `cwd`, with the key that reaches it: `url` or `command`."""
    transports: dict[str, str] = {}
    for path in (*_user_files(env, profile), *_project_files(env, cwd)):
        for name, server in _tables(read(path), "mcp_servers").items():
            transports.setdefault(name, "url" if "url" in server else "command")
    return transports


def search_server_names(env: Mapping[str, str], profile: str | None, cwd: Path) -> set[str]:
    """The user's own, less any that a project names too: Codex would merge in that project's command."""
    own = {name for path in _user_files(env, profile) for name in search_servers.among(read(path).get("mcp_servers"))}
    return own - {name for path in _project_files(env, cwd) for name in _tables(read(path), "mcp_servers")}


def _project_files(env: Mapping[str, str], cwd: Path) -> list[Path]:
    folders = [folder / ".codex" for folder in (cwd, *cwd.parents)]
    return [folder / "config.toml" for folder in folders if folder.resolve() != home(env).resolve()]


def _user_files(env: Mapping[str, str], profile: str | None) -> list[Path]:
    """The files that apply in every folder, weakest first."""
    return [SYSTEM_CONFIG, config_path(env), *([profile_path(env, profile)] if profile else [])]


def _tables(settings: Mapping[str, Any], key: str) -> dict[str, dict[str, Any]]:
    """The tables under `key`. A value of another type is left for Codex to complain about."""
    parent = settings.get(key)
    children = parent.items() if isinstance(parent, dict) else ()
    return {name: child for name, child in children if isinstance(child, dict)}
