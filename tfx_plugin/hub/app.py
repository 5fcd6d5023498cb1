"""Everything that the hub serves over HTTP, behind its guard."""

from mcp.server.transport_security import TransportSecuritySettings
from starlette.applications import Starlette
from starlette.routing import Route

from tfx_plugin.hub import dashboard, sign_in, toolbox
from tfx_plugin.hub.guard import MAX_BODY_BYTES, MCP_PATH, Guard


def build(host: str, token: str) -> Starlette:
    # Stateless, so that a client carries on across a restart.
    app = toolbox.server(None).streamable_http_app(
        streamable_http_path=MCP_PATH,
        stateless_http=True,
        json_response=True,
        max_request_body_size=MAX_BODY_BYTES,
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )
    browser = sign_in.Browser(host)
    app.router.routes += [Route(sign_in.PATH, browser.welcome), *dashboard.routes()]
    app.add_middleware(Guard, host, token, browser)
    return app
