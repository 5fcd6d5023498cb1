"""The dashboard: one page, and the JSON that it polls."""

from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from tfx_plugin.hub.dashboard import data
from tfx_plugin.runs.records import encode
from tfx_plugin.state.errors import Misuse, TfxError

_STATIC = Path(__file__).with_name("static")
# Not `mimetypes`, which on Windows may take .js for plain text.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
}

Fields = Mapping[str, str]
Endpoint = Callable[[Request], Awaitable[Response]]


def routes() -> list[BaseRoute]:
    assets = [file for file in _STATIC.iterdir() if file.suffix in _MEDIA_TYPES]
    return [
        Route("/dashboard", _file(_STATIC / "index.html")),
        *(Route(f"/dashboard/static/{file.name}", _file(file)) for file in assets),
        _api("GET", "runs", lambda fields: data.list_runs(_number(fields, "page", 0))),
        _api("GET", "runs/{run}", lambda fields: data.run_detail(fields["run"])),
        _api("GET", "runs/{run}/{part}", lambda fields: data.run_text(fields["run"], fields["part"])),
        _api("POST", "runs/{run}/cancel", lambda fields: data.cancel(fields["run"])),
        _api("GET", "figures", lambda fields: data.figures(_number(fields, "days", 7))),
        _api("GET", "findings", lambda _: data.all_findings()),
        _api("POST", "findings/{place}/{id}/{verb}", _set_finding_state),
    ]


def _file(path: Path) -> Endpoint:
    content = path.read_bytes()

    async def endpoint(_: Request) -> Response:
        return Response(content, headers=_POLICY, media_type=_MEDIA_TYPES[path.suffix])

    return endpoint


def _api(method: str, path: str, answer: Callable[[Fields], object]) -> Route:
    def endpoint(request: Request) -> Response:
        try:
            status, body = 200, answer({**request.query_params, **request.path_params})
        except TfxError as error:
            status, body = 400 if isinstance(error, Misuse) else 500, {"error": vars(error)}
        return Response(encode(body), status, media_type="application/json")

    return Route(f"/dashboard/api/{path}", endpoint, methods=[method])


def _set_finding_state(fields: Fields) -> object:
    return data.set_finding_state(fields["place"], fields["id"], fields["verb"])


def _number(fields: Fields, name: str, default: int) -> int:
    text = fields.get(name, str(default))
    if not (text.isdecimal() and len(text) < 10):
        raise Misuse(f"{name} must be a whole number", fix="open /dashboard again")
    return int(text)
