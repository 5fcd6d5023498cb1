"""Handing Claude Code the user's search servers. It loads all of its servers or none, so those few are copied."""

import json
from pathlib import Path

from tfx_plugin.lanes import SECRETS_FILE, LaneJob, search_servers
from tfx_plugin.state.files import field, read_json


def of_user(task: LaneJob) -> search_servers.Servers:
    """Those of the scopes `user` and `local`, both of which live in the user's own file."""
    folder = task.env.get("CLAUDE_CONFIG_DIR") or task.env.get("HOME") or Path.home()
    config = read_json(str(Path(folder, ".claude.json")))
    top = next((folder for folder in (task.cwd, *task.cwd.parents) if (folder / ".git").exists()), task.cwd)
    local = field(config, "projects", str(top))
    servers = search_servers.among(config.get("mcpServers")) | search_servers.among(field(local, "mcpServers"))
    disabled = search_servers.listed(field(local, "disabledMcpServers"))
    return {name: server for name, server in servers.items() if name not in disabled}


def write(servers: search_servers.Servers, scratch: Path) -> Path:
    path = scratch / SECRETS_FILE
    path.touch(0o600)
    path.write_text(json.dumps({"mcpServers": servers}), encoding="utf-8")
    return path
