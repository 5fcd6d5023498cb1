"""The dashboard: one page, and the JSON that it polls."""

from starlette.responses import PlainTextResponse
from starlette.routing import BaseRoute, Route


def routes() -> list[BaseRoute]:
    return [Route("/dashboard", PlainTextResponse("triflux"))]
