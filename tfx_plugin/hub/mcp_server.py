"""The MCP server: registering the tools, checking their arguments, and encoding their results."""

import json
from collections.abc import Awaitable, Callable
from functools import wraps
from pathlib import Path
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, InputRequiredResult, ToolAnnotations

from tfx_plugin import __version__
from tfx_plugin.hub import tools
from tfx_plugin.runs.records import public_fields
from tfx_plugin.state.errors import TfxError

Tool = Callable[..., Awaitable[object]]

_INSTRUCTIONS = (
    "triflux hands coding work to Codex, Claude Code or Gemini, and checks what comes back. "
    "While a run's status is running, call result again. Only verified: true means that a check passed, and proof "
    "says what it shows. On needs_input, put error to the user: pass their answer to reply, and leave `tfx accept` to "
    "them. You cannot pass --check: triflux finds the tests, or the user sets check in .triflux/config.toml and runs "
    "`tfx approve`."
)


class _StrictServer(MCPServer):
    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        """The SDK drops unknown arguments, and a client would believe that its `check` had run."""
        for tool in await self.list_tools():
            known = tool.input_schema.get("properties", {})
            if tool.name == name and (unknown := sorted(arguments.keys() - known)):
                raise ToolError(f"{name} takes no {', '.join(unknown)}; it takes {', '.join(known)}")
        if any("\0" in value for value in arguments.values() if isinstance(value, str)):
            raise ToolError("an argument has a NUL character; remove it and call again")
        return await super().call_tool(name, arguments, context)


def build(cwd: Path | None) -> MCPServer:
    """`cwd` is the folder for calls that do not name a repository."""
    runs = tools.RunTools(cwd)
    changing: list[Tool] = [runs.delegate, runs.review, runs.reply, runs.cancel]
    read_only: list[Tool] = [runs.status, runs.result, runs.usage]
    bus: list[Tool] = [tools.register, tools.publish, tools.ask, tools.poll, tools.handoff]
    hub = _StrictServer("triflux", version=__version__, instructions=_INSTRUCTIONS, log_level="WARNING")
    for tool in changing + read_only + bus:
        hub.add_tool(
            _as_json_tool(tool),
            description=" ".join((tool.__doc__ or "").split()),
            annotations=ToolAnnotations(read_only_hint=tool in read_only),
            structured_output=False,
        )
    return hub


def build_without_tools() -> MCPServer:
    """The server that a triflux worker gets."""
    instructions = "You are a triflux worker, so this server has no tools for you. Do the task yourself."
    return MCPServer("triflux", version=__version__, instructions=instructions, log_level="WARNING")


def _as_json_tool(tool: Tool) -> Callable[..., Awaitable[str]]:
    @wraps(tool)
    async def answer(**arguments: object) -> str:
        try:
            text = json.dumps(await tool(**arguments), default=public_fields, ensure_ascii=False)
        except TfxError as error:
            raise ToolError(f"{error.message}. Fix: {error.fix}") from None
        except OSError as error:
            raise ToolError(str(error)) from None
        return text.encode(errors="replace").decode()  # A file's name need not be UTF-8.

    return answer
