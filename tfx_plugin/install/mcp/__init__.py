"""One registry of MCP servers, kept in step with each CLI's own settings."""

from tfx_plugin.install.mcp.placing import drift, remove_managed

__all__ = ["drift", "remove_managed"]
