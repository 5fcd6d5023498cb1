import os
import re
import time

import pytest
from starlette.testclient import TestClient

from tfx_plugin.hub import app, process, sign_in
from tfx_plugin.state.errors import Misuse

HOST, TOKEN = "127.0.0.1:27888", "made-up-hub-token-0123456789"
URL = f"http://{HOST}"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture
def client():
    """It calls the app in this process, through no socket."""
    with TestClient(app.build(HOST, TOKEN), base_url=URL) as test_client:
        yield test_client


def every_request(client):
    paths = [re.sub(r"{.*?}", "x", route.path) for route in client.app.routes]
    assert {"/mcp", "/dashboard", sign_in.PATH} <= set(paths)
    return [(method, path) for path in [*paths, "/nowhere"] for method in ("GET", "POST", "DELETE", "OPTIONS")]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 401),
        (bearer(""), 401),
        (bearer(TOKEN[:-1]), 401),
        ({"Authorization": "Bearer 한".encode()}, 401),
        ({"Authorization": f"Basic {TOKEN}"}, 401),
        (bearer(TOKEN) | {"Origin": "http://example.invalid"}, 403),
        (bearer(TOKEN) | {"Origin": "http://127.0.0.1:3000"}, 403),
        (bearer(TOKEN) | {"Origin": "null"}, 403),
        (bearer(TOKEN) | {"Host": "example.invalid:27888"}, 421),
        (bearer(TOKEN) | {"Host": "127.0.0.1:3000"}, 421),
    ],
)
def test_every_route_refuses(client, headers, status):
    for method, path in every_request(client):
        assert client.request(method, path, headers=headers).status_code == status, (method, path)


def test_a_body_past_the_limit_or_of_unknown_size_is_refused(client):
    large = b" " * (app.MAX_BODY_BYTES + 1)
    for path in ("/mcp", "/dashboard"):
        assert client.post(path, headers=bearer(TOKEN), content=large).status_code == 413
        assert client.post(path, headers=bearer(TOKEN), content=iter([b"{}"])).status_code == 411


def test_a_sign_in_link_works_once_and_not_for_long(client):
    link = sign_in.new_link(URL)
    welcome = client.get(link)
    assert welcome.status_code == 200
    assert TOKEN not in f"{link} {welcome.text} {welcome.headers}"
    assert client.get(link).status_code == 401

    link, long_ago = sign_in.new_link(URL), time.time() - sign_in.CODE_SECONDS - 1
    (mark,) = process.hub_file("").glob("sign-in-*")
    os.utime(mark, (long_ago, long_ago))
    assert client.get(link).status_code == 401


def test_the_cookie_opens_only_the_empty_page_and_the_key_only_the_dashboard(client):
    key = re.search(r'"tfx-key", "(.*?)"', client.get(sign_in.new_link(URL)).text)[1]
    cookie = {"Cookie": "; ".join(f"{name}={value}" for name, value in client.cookies.items())}
    for method, path in every_request(client):
        if client.request(method, path, headers=cookie).status_code != 401:
            assert (method, path.partition("/static/")[0]) == ("GET", "/dashboard")
    assert client.get("/dashboard", headers=cookie).headers["X-Frame-Options"] == "DENY"
    assert client.get("/dashboard/nowhere", headers=bearer(key)).status_code == 404
    assert client.post("/mcp", headers=bearer(key)).status_code == 401


def test_the_token_reads_the_dashboard_but_cannot_act_through_it(client):
    assert client.get("/dashboard/api/runs", headers=bearer(TOKEN)).status_code == 200
    assert client.post("/dashboard/api/runs/abc/accept", headers=bearer(TOKEN)).status_code == 403


def test_the_token_is_private_lasting_and_read_as_people_save_it(monkeypatch):
    made = process.load_token()
    assert process.load_token() == made
    assert process.hub_file("token").stat().st_mode & 0o777 == 0o600
    process.hub_file("token").write_bytes(f"\ufeff{TOKEN}\r\n\r\n".encode())
    assert process.load_token() == TOKEN
    monkeypatch.setenv("TFX_HUB_TOKEN", "short")
    with pytest.raises(Misuse, match="TFX_HUB_TOKEN must be 16"):
        process.load_token()
