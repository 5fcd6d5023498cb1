"""Signing a browser in. It is shown a code that works once, and never the token."""

import hashlib
import secrets
import time
from pathlib import Path

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from tfx_plugin.hub import home
from tfx_plugin.state import files

PATH = "/sign-in"
CODE_SECONDS = 120

_PAGE = """<!doctype html><title>triflux</title>
<script nonce="{nonce}">localStorage.setItem("tfx-key", "{key}"); location.replace("/dashboard")</script>"""


def new_link(url: str) -> str:
    code = secrets.token_urlsafe(24)
    _mark(code).touch()
    return f"{url}{PATH}?code={code}"


def redeem(code: str) -> bool:
    mark = _mark(code)
    is_fresh = time.time() - files.modified(str(mark)) < CODE_SECONDS
    files.discard(str(mark))
    return is_fresh


def _mark(code: str) -> Path:
    return home.path(f"sign-in-{hashlib.sha256(code.encode()).hexdigest()}")


class Browser:
    """What a signed-in browser holds, until this hub stops.

    A cookie goes to every port of a host, so it opens only the empty page. The data takes the key, which is kept in
    localStorage, where only this port's pages can read it.
    """

    def __init__(self, host: str) -> None:
        self.cookie_name = f"tfx-page-{host.rpartition(':')[2]}"
        self.cookie = secrets.token_urlsafe(32)
        self.key = secrets.token_urlsafe(32)

    async def welcome(self, _: Request) -> Response:
        nonce = secrets.token_urlsafe(16)
        policy = {"Content-Security-Policy": f"default-src 'none'; script-src 'nonce-{nonce}'"}
        response = HTMLResponse(_PAGE.format(nonce=nonce, key=self.key), headers=policy)
        response.set_cookie(self.cookie_name, self.cookie, path="/dashboard", httponly=True, samesite="strict")
        return response
