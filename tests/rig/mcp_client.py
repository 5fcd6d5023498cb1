"""The SDK's client, for a test that is not async."""

import contextlib
import json

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


class Refused(Exception):
    """A tool's error, as its model would read it."""


@contextlib.contextmanager
def connected(server):
    """`server` is whatever the SDK's Client takes. Gives a function that calls a tool."""
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:

        def call(tool, **arguments):
            result = portal.call(client.call_tool, tool, arguments)
            (content,) = result.content
            if result.is_error:
                raise Refused(content.text)
            return json.loads(content.text)

        call.tools = lambda: portal.call(client.list_tools).tools
        yield call


@contextlib.asynccontextmanager
async def over_http(url, token, socket=None):
    headers, transport = {"Authorization": f"Bearer {token}"}, httpx2.AsyncHTTPTransport(uds=socket)
    async with (
        httpx2.AsyncClient(headers=headers, transport=transport, timeout=120) as http,
        streamable_http_client(f"{url}/mcp", http_client=http) as streams,
    ):
        yield streams


def ended(call, run):
    while run["status"] == "running":
        run = call("result", id=run["id"])
    return run
