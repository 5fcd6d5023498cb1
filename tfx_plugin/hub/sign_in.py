"""Signing a browser in to the dashboard. The browser is given a one-time code, never the hub's token."""

import hashlib
import secrets
import time
from pathlib import Path

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from tfx_plugin.hub import process
from tfx_plugin.state import files

PATH = "/sign-in"
CODE_SECONDS = 120

_PAGE = """<!doctype html><title>triflux</title>
<script nonce="{nonce}">localStorage.setItem("tfx-key", "{key}"); location.replace("/dashboard")</script>"""
_REFUSAL = """<!doctype html><meta name="color-scheme" content="light dark"><title>triflux</title>
<p>{reason}<p>To sign in, run <code>tfx hub open</code>."""
_USED_LINK = """This link has been used or has expired.
If you signed in with this browser, <a href="/dashboard">open the dashboard</a>."""


def new_link(url: str) -> str:
    code = secrets.token_urlsafe(24)
    _code_file(code).touch()
    return f"{url}{PATH}?code={code}"


def redeem(code: str) -> bool:
    """Whether the code is valid. It cannot be used again."""
    file = _code_file(code)
    is_fresh = time.time() - files.modified(str(file)) < CODE_SECONDS
    files.discard(str(file))
    return is_fresh


def refusal(path: str) -> Response:
    """What a browser sees in place of the page."""
    return HTMLResponse(_REFUSAL.format(reason=_USED_LINK if path == PATH else "This browser is not signed in."), 401)


def _code_file(code: str) -> Path:
    return process.hub_file(f"sign-in-{hashlib.sha256(code.encode()).hexdigest()}")


class Browser:
    """The secrets of a signed-in browser. They are valid until this hub stops.

    A cookie is sent to every port of a host, so it opens only the empty page. Reading data needs the key, which is kept
    in localStorage, where only this port's pages can read it.
    """

    def __init__(self, host: str) -> None:
        self.cookie_name = f"tfx-page-{host.rpartition(':')[2]}"
        self.cookie = secrets.token_urlsafe(32)
        self.key = secrets.token_urlsafe(32)

    async def sign_in(self, _: Request) -> Response:
        nonce = secrets.token_urlsafe(16)
        policy = {"Content-Security-Policy": f"default-src 'none'; script-src 'nonce-{nonce}'"}
        response = HTMLResponse(_PAGE.format(nonce=nonce, key=self.key), headers=policy)
        response.set_cookie(self.cookie_name, self.cookie, path="/dashboard", httponly=True, samesite="strict")
        return response
