"""The hub's HTTP application, and the middleware that authenticates every request."""

import asyncio
import hmac
import re
from dataclasses import dataclass

from mcp.server.transport_security import TransportSecuritySettings
from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tfx_plugin.hub import dashboard, mcp_server, sign_in, worker_detection

MCP_PATH = "/mcp"
MAX_BODY_BYTES = 4_000_000

_HOLDS_NO_DATA = re.compile(r"/dashboard(/|/static/[\w-]+\.\w+)?")
_NO_TOKEN = "Send the hub's bearer token; `tfx hub status` says where it is."
_DEFAULT_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def build(host: str, token: str) -> Starlette:
    # Stateless, so that a client keeps working across a restart.
    app = mcp_server.build(None).streamable_http_app(
        streamable_http_path=MCP_PATH,
        stateless_http=True,
        json_response=True,
        max_request_body_size=MAX_BODY_BYTES,
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )
    browser = sign_in.Browser(host)
    app.router.routes += [Route(sign_in.PATH, browser.sign_in), *dashboard.routes()]
    app.add_middleware(AuthMiddleware, host, token, browser)
    return app


@dataclass(frozen=True, repr=False)
class AuthMiddleware:
    """Runs before every route. The MCP SDK's own protection leaves other routes open, and trusts any local port."""

    app: ASGIApp
    host: str
    token: str
    browser: sign_in.Browser

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_defaults(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _DEFAULT_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = None if scope["type"] == "lifespan" else await self._refusal(HTTPConnection(scope))
        await (refusal or self.app)(scope, receive, send_with_defaults)

    async def _refusal(self, request: HTTPConnection) -> Response | None:
        headers, origin = request.headers, f"http://{self.host}"
        if headers.get("host") != self.host:
            return PlainTextResponse(f"This hub answers only as {origin}.", 421)
        if headers.get("origin", origin) != origin:
            return PlainTextResponse("Requests from another page are refused.", 403)
        path, is_get = request.scope["path"], request.scope.get("method") == "GET"
        if path == "/" and is_get:
            return RedirectResponse("/dashboard")  # The browser sends its cookie only there.
        if not self._is_authenticated(request):
            if path == sign_in.PATH or _HOLDS_NO_DATA.fullmatch(path):
                return sign_in.refusal(path)
            return PlainTextResponse(_NO_TOKEN, 401, {"WWW-Authenticate": "Bearer"})
        if "transfer-encoding" in headers:
            return PlainTextResponse("Send a Content-Length.", 411)
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return PlainTextResponse(f"A request may have {MAX_BODY_BYTES:,} bytes at most.", 413)
        # Searching the processes is too slow for the dashboard's polls, which only read what a worker can read on disk.
        caller = request.client if path == MCP_PATH or not is_get else None
        if caller is not None and await asyncio.to_thread(worker_detection.is_workers_connection, caller.port):
            return PlainTextResponse("The hub has no tools for a worker. Do the task yourself.", 403)
        if path != MCP_PATH and not is_get and not _same(_bearer(request), self.browser.key):
            return PlainTextResponse("Only a signed-in browser can act through the dashboard.", 403)
        return None

    def _is_authenticated(self, request: HTTPConnection) -> bool:
        path = request.scope["path"]
        if path == sign_in.PATH:
            return sign_in.redeem(request.query_params.get("code", ""))
        if bearer := _bearer(request):
            in_dashboard = f"{path}/".startswith("/dashboard/")
            return _same(bearer, self.token) or (in_dashboard and _same(bearer, self.browser.key))
        asks_for_page = request.scope.get("method") == "GET" and bool(_HOLDS_NO_DATA.fullmatch(path))
        return asks_for_page and _same(request.cookies.get(self.browser.cookie_name, ""), self.browser.cookie)


def _bearer(request: HTTPConnection) -> str:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    return secret if scheme.lower() == "bearer" else ""


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())
