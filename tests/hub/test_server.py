import json
import socket
import subprocess
import threading
from pathlib import Path

import psutil
import pytest

from rig.home import until
from rig.hub import Hub
from rig.mcp_client import connected, ended, over_http
from rig.replies import Call, Shell
from rig.tfx import CHECK, FIXED, fix

TOKEN = "made-up-hub-token-0123456789"
POST = """import sys, urllib.request as web
try: web.urlopen(web.Request(sys.argv[1], b"{}", {"Authorization": f"Bearer {input()}"}))
except web.HTTPError as refusal: sys.exit(f"{refusal}: {refusal.read()}")"""
GET_ON_SOCKET = """import socket, sys
hub = socket.socket(socket.AF_UNIX)
hub.connect(sys.argv[1])
hub.sendall(b"GET /mcp HTTP/1.0\\r\\n\\r\\n")
print(hub.recv(8).decode())"""


@pytest.mark.extended
def test_the_sdks_client_delegates_and_a_restart_loses_neither_run_nor_mail(tfx, home, models):
    home.commit({".triflux/config.toml": f'check = "{CHECK}"\n'})
    assert tfx("approve").exit_code == 0
    restarted = threading.Event()
    models.codex.answers(lambda _: restarted.wait(120) and Shell("env"), fix(home), "Fixed add.")

    hub = Hub(tfx, env={"TFX_HUB_TOKEN": TOKEN})
    assert tfx("hub", "start")["pid"] == tfx("hub", "status")["pid"] == hub.pid
    with connected(over_http(hub.url, TOKEN)) as call:
        run = call("delegate", task="fix add", repo=str(home.repo), cli="codex", wait=0)
        call("register", name="me")
        call("handoff", sender="me", to="me", text="see this through", run=run["id"])
    for path in ("/mcp", "/dashboard/api/findings/place/id/dismiss"):
        as_worker = home.run("python3", "-c", POST, hub.url + path, stdin=TOKEN, env={"TFX_JOBS": "abcdef.1"})
        assert "HTTP Error 403" in as_worker.stderr and "no tools for a worker" in as_worker.stderr
    until(lambda: models.codex.requests)
    holders = [each.pid for each in home.processes() if TOKEN in str(each.as_dict(["cmdline", "environ"]))]
    assert holders == [hub.pid]
    assert tfx("hub", "start", "--socket").exit_code == 2
    assert tfx("hub", "stop")["stopped"]

    again = tfx("hub", "start", "--socket")
    assert tfx("hub", "start", "--port", "0").exit_code == 2
    restarted.set()
    assert "HTTP" in home.run("python3", "-c", GET_ON_SOCKET, again["socket"]).stdout
    assert "HTTP" not in home.run("python3", "-c", GET_ON_SOCKET, again["socket"], env={"TFX_JOBS": "abcdef.1"}).stdout
    with connected(over_http(again["url"], Path(again["token_path"]).read_text().strip(), again["socket"])) as call:
        (message,) = call("poll", name="me")["messages"]
        run = ended(call, call("result", id=message["run"]))
    assert (run["status"], run["verified"], run["changed"], run["answer"]) == ("done", True, ["calc.py"], "Fixed add.")
    assert not [path for path in home.path.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()]

    # As after a crash, when the hub's number has gone to someone else.
    psutil.Process(again["pid"]).kill()
    until(lambda: not tfx("hub", "status")["running"])
    bystander = subprocess.Popen(["sleep", "600"], env=home.env)
    record = home.state / "hub/hub.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"pid": bystander.pid}))
    assert not tfx("hub", "stop")["stopped"]
    assert bystander.poll() is None
    bystander.kill()
    bystander.wait()


def test_the_hub_says_why_it_does_not_start(tfx):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in tfx("hub", "start", "--port", taken.getsockname()[1])["error"]["fix"]
    assert "worker" in tfx("hub", "start", "--port", "0", env={"TFX_JOBS": "abcdef.1"})["error"]["message"]
    assert tfx("hub", "start", "--socket", "--port", "0").exit_code == 2
    assert "tfx hub start" in tfx("hub", "open")["error"]["fix"]


def test_codex_leads_through_the_hub_and_its_worker_cannot(tfx, home, models):
    passed_on = [word for name in ("MOCK_KEY", "NO_PROXY", "HTTPS_PROXY", "TMUX_TMPDIR") for word in ("--env", name)]
    added = tfx("mcp", "add", "triflux", "--hub", "--cli", "codex", *passed_on)
    assert added["servers"][0]["clis"]["codex"]["state"] == "added"
    # The most trusting settings, which the worker's Codex reads too.
    config = home.path / ".codex/config.toml"
    config.write_text(f'{config.read_text()}default_tools_approval_mode = "approve"\nrequired = true\n')

    def read_result(_):
        return Call("mcp__triflux__result", {"id": tfx("status")["runs"][0]["id"], "wait": 45})

    delegate = Call("mcp__triflux__delegate", {"task": "fix add", "cli": "codex", "wait": 0})
    models.codex.answers(delegate, read_result, "Led.", when="lead the work")
    models.codex.answers(delegate, fix(home), "The worker fixed add.", when="fix add")
    led = home.run("codex", "exec", "lead the work")

    assert led.stdout.strip() == "Led.", led.stderr
    assert "The worker fixed add." in models.codex.requests[-1].text
    assert (home.repo / "calc.py").read_text() == FIXED
    assert len(tfx("status")["runs"]) == 1
    assert any("mcp__triflux__delegate is not a function" in request.text for request in models.codex.requests)
