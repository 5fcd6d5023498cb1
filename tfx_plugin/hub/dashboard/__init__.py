"""The dashboard: one page, and the JSON that it polls."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from tfx_plugin.hub.dashboard import actions, changes, figures, findings, run_list, run_page
from tfx_plugin.hub.dashboard.search import Search
from tfx_plugin.runs import lookup
from tfx_plugin.runs.records import RunRecord, encode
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
        _api("GET", "runs", lambda fields: run_list.list_runs(_search(fields), _number(fields, "page", 0))),
        _api("GET", "runs/{run}", lambda fields: run_page.run_detail(_run(fields))),
        _api("GET", "runs/{run}/log", lambda fields: run_page.log(_run(fields))),
        _api("GET", "runs/{run}/check", lambda fields: run_page.check_output(_run(fields))),
        _api("GET", "runs/{run}/diff", lambda fields: changes.changes(_run(fields), fields["file"], fields["branch"])),
        _api("POST", "runs/{run}/{verb}", _act),
        _api("GET", "choices", lambda _: run_list.choices()),
        _api("GET", "figures", lambda fields: figures.figures(_number(fields, "days", 7))),
        _api("GET", "results", lambda fields: figures.results(fields["repo"])),
        _api("GET", "findings", lambda fields: findings.of_repositories(fields["repo"])),
        _api("POST", "findings/{place}/{id}/{verb}", lambda f: findings.rule(f["place"], f["id"], f["verb"])),
    ]


def _file(path: Path) -> Endpoint:
    content = path.read_bytes()

    async def endpoint(_: Request) -> Response:
        return Response(content, headers=_POLICY, media_type=_MEDIA_TYPES[path.suffix])

    return endpoint


def _api(method: str, path: str, answer: Callable[[Fields], object]) -> Route:
    """A field that was not given is empty. The body is the field `text`."""

    async def endpoint(request: Request) -> Response:
        text = (await request.body()).decode(errors="replace")
        fields = defaultdict(str, {**request.query_params, **request.path_params, "text": text})
        try:
            status, body = 200, await run_in_threadpool(answer, fields)
        except TfxError as error:
            status, body = 400 if isinstance(error, Misuse) else 500, {"error": vars(error)}
        return Response(encode(body), status, media_type="application/json")

    return Route(f"/dashboard/api/{path}", endpoint, methods=[method])


def _run(fields: Fields) -> RunRecord:
    return lookup.find_run(fields["run"], Path.home())


def _act(fields: Fields) -> object:
    return actions.act(_run(fields), fields["verb"], text=fields["text"], branch=fields["branch"])


def _search(fields: Fields) -> Search:
    since, until = _number(fields, "since", Search.since), _number(fields, "until", Search.until)
    return Search(fields["q"], fields["repo"], fields["status"], fields["lane"], fields["flow"], since, until)


def _number(fields: Fields, name: str, default: int) -> int:
    text = fields[name] or str(default)
    if not (text.isdecimal() and len(text) < 13):
        raise Misuse(f"{name} must be a whole number", fix="open /dashboard again")
    return int(text)
