"""The user's Gemini settings, which a run reads and never writes."""

import json
from collections.abc import Mapping
from pathlib import Path

from tfx_plugin.config.json_text import without_comments
from tfx_plugin.lanes import search_servers
from tfx_plugin.state.files import field


def home(env: Mapping[str, str]) -> Path:
    return Path(env.get("GEMINI_CLI_HOME") or env.get("HOME") or Path.home(), ".gemini")


def read(env: Mapping[str, str]) -> object:
    """None for a file that is missing, or damaged, which Gemini itself reports."""
    try:
        return json.loads(without_comments((home(env) / "settings.json").read_text("utf-8-sig")))
    except (OSError, ValueError):
        return None


def search_server_names(env: Mapping[str, str]) -> list[str]:
    """Naming a server on the command line overrides the user's lists, so they are applied here."""
    settings = read(env)
    allowed, excluded = (search_servers.listed(field(settings, "mcp", key)) for key in ("allowed", "excluded"))
    names = search_servers.among(field(settings, "mcpServers"))
    return [name for name in names if name not in excluded and (name in allowed or not allowed)]


def includes_other_folders(env: Mapping[str, str]) -> bool:
    return bool(field(read(env), "context", "includeDirectories"))
