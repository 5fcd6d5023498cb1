"""One registry of MCP servers, synchronised with each CLI's own settings."""

from tfx_plugin.install.mcp.sync import drift, remove_managed

__all__ = ["drift", "remove_managed"]
