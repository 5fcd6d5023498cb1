"""The MCP server and the dashboard, over the same functions as the command line."""
