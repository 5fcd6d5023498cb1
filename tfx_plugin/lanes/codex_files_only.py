"""Holding Codex to reading files: it gets no shell, and loads none of the folder's instruction files."""

import json

from tfx_plugin.lanes import LaneJob, file_server

# Each of these runs code, or reads outside the folder.
_FEATURES = ("shell_tool", "unified_exec", "view_image", "multi_agent", "browser_use", "computer_use")


def flags(task: LaneJob) -> list[str]:
    """They must follow the flags that switch the user's MCP servers off."""
    program, *arguments = file_server.command(task.top or task.cwd)
    server = {
        "command": program,
        "args": arguments,
        "required": True,
        "startup_timeout_sec": 120,
        "default_tools_approval_mode": "approve",
    }
    settings = {f"mcp_servers.{file_server.NAME}.{key}": value for key, value in server.items()}
    settings |= {"project_doc_max_bytes": 0, "features.js_repl": False, "agents.enabled": False}
    overrides = [f"--config={key}={json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()]
    return [*(f"--disable={feature}" for feature in _FEATURES), *overrides]
