"""Which of a user's MCP servers search the web. A read-only job may use those, as none of their tools writes."""

import re
from typing import Any

Servers = dict[str, dict[str, Any]]

_NAME = re.compile(r"(mcp[-_])?(exa|tavily|brave(?=[-_]search))([-_](search|remote|mcp|server))*", re.IGNORECASE)
_PROGRAM = re.compile(
    r"(.*/)?(exa-mcp-server|tavily-mcp|brave-search-mcp-server|server-brave-search)([@:][\w.-]+)?"
    r"|mcp/(exa|tavily|brave-search)([@:][\w.-]+)?"
    r"|https://mcp\.(exa\.ai|tavily\.com)([/?].*)?"
)
# Names go into comma-separated flags and permission rules, where `__` ends a server's name.
_PLAIN_NAME = re.compile(r"[A-Za-z0-9]+([-_][A-Za-z0-9]+)*")


def pick(servers: object) -> Servers:
    """Pick Exa, Brave Search and Tavily out of a config file's servers, by name, package or address."""
    entries = servers.items() if isinstance(servers, dict) else ()
    return {name: server for name, server in entries if isinstance(server, dict) and _searches(name, server)}


def _searches(name: str, server: dict[str, Any]) -> bool:
    words = [server.get(key) for key in ("command", "url", "httpUrl")] + as_list(server.get("args"))
    is_known = _NAME.fullmatch(name) or any(_PROGRAM.fullmatch(str(word)) for word in words)
    return bool(is_known and _PLAIN_NAME.fullmatch(name))


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
