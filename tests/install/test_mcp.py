"""One registry of MCP servers, synced to the real CLIs."""

import json
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rig import agy
from rig.tfx import Tfx
from tfx_plugin.config import json_text
from tfx_plugin.git import secrets
from tfx_plugin.install import mcp
from tfx_plugin.state import usage

REGISTRY = ".config/triflux/mcp-registry.json"
FILES = {"claude": ".claude.json", "codex": ".codex/config.toml", "gemini": ".gemini/settings.json"}
URL = "http://127.0.0.1:9/mcp"
SECRET = "made-up-secret-value"


@pytest.fixture
def tfx(home):
    home.env["DOCS_TOKEN"] = SECRET
    return Tfx(home)


@pytest.fixture
def http_server():
    """It notes the headers that it is sent, and serves nothing."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.seen.add((self.headers["Authorization"], self.headers["X-Api-Key"]))
            self.send_error(404)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = set(), f"http://127.0.0.1:{server.server_port}/mcp"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def register(home, policies=None, **servers):
    home.write(REGISTRY, json.dumps({"version": 1, "servers": servers, "policies": policies or {}}))


def states(result, name):
    server = next(server for server in result["servers"] if server["name"] == name)
    return {cli: found["state"] for cli, found in server["clis"].items() if found["state"] != "skipped"}


def entries(home, cli):
    text = (home.path / FILES[cli]).read_text(encoding="utf-8-sig")
    return tomllib.loads(text).get("mcp_servers", {}) if cli == "codex" else json_text.parse(text).get("mcpServers", {})


@pytest.mark.parametrize(
    ("cli", "connect"), [("claude", "mcp list"), ("codex", "exec hello"), ("gemini", "mcp list")], ids=list(FILES)
)
@pytest.mark.extended
def test_the_cli_hands_a_server_its_secret_though_no_file_holds_it(home, tfx, http_server, cli, connect):
    home.write(".gemini/trustedFolders.json", json.dumps({str(home.repo): "TRUST_FOLDER"}))
    seen = home.root / "seen"
    command = ("sh", "-c", f'(printenv DOCS_TOKEN; printf "[%s]" "$@") > {seen}', "sh", "1.0", "--json", "a b", "")
    headers = ("--bearer", "DOCS_TOKEN", "--header", "X-Api-Key=DOCS_TOKEN")

    printed = [
        tfx.text("mcp", "add", "local", "--cli", cli, "--env", "DOCS_TOKEN", "--", *command),
        tfx.text("mcp", "add", "docs", "--cli", cli, "--url", http_server.url, *headers),
    ]

    assert [done.returncode for done in printed] == [0, 0]
    assert not any(SECRET in done.stdout + done.stderr for done in printed)
    assert not [path for path in home.path.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]
    home.run(cli, *connect.split())
    assert seen.read_text() == f"{SECRET}\n[1.0][--json][a b][]"
    assert (f"Bearer {SECRET}", SECRET) in http_server.seen


def test_sync_follows_the_registry_and_a_second_one_changes_nothing(home, tfx):
    register(home, docs={"url": URL}, old={"command": "old"})
    assert "docs is missing from codex" in mcp.drift()
    assert states(tfx("mcp", "sync"), "docs") == dict.fromkeys(FILES, "added")

    register(home, {"sync_denylist": ["gemini:docs"]}, docs={"command": "docs"})
    assert states(tfx("mcp", "list"), "docs") == {"claude": "stale", "codex": "stale", "gemini": "leftover"}
    result = tfx("mcp", "sync")

    assert states(result, "docs") == {"claude": "updated", "codex": "updated", "gemini": "removed"}
    assert states(result, "old") == dict.fromkeys(FILES, "removed")
    assert [entries(home, cli) for cli in FILES] == [
        {"docs": {"type": "stdio", "command": "docs", "args": []}},
        {"docs": {"command": "docs"}},
        {},
    ]
    before = [(home.path / name).stat().st_mtime_ns for name in FILES.values()]
    assert states(tfx("mcp", "sync"), "docs") == {"claude": "synced", "codex": "synced"}
    assert [(home.path / name).stat().st_mtime_ns for name in FILES.values()] == before
    assert mcp.drift() == []

    assert mcp.remove_managed(dry_run=True) == ["docs from codex", "docs from claude"]
    assert entries(home, "claude")
    mcp.remove_managed(dry_run=False)
    assert not any(entries(home, cli) for cli in FILES)


def test_the_users_own_server_of_the_same_name_is_left_alone_and_not_shown(home, tfx):
    home.run("claude", "mcp", "add", "-s", "user", "docs", "-e", f"K={SECRET}", "--", "mine")
    home.run("codex", "mcp", "add", "docs", "--env", f"K={SECRET}", "--", "mine")
    home.write(FILES["gemini"], json.dumps({"mcpServers": {"docs": {"command": "mine", "env": {"K": SECRET}}}}))

    added, removed = tfx("mcp", "add", "docs", "--url", URL), tfx("mcp", "remove", "docs")

    assert states(added, "docs") == dict.fromkeys(FILES, "yours")
    assert SECRET not in json.dumps([added, removed])
    assert [entries(home, cli)["docs"]["command"] for cli in FILES] == ["mine"] * 3


def test_a_users_option_survives_an_update_and_their_own_address_makes_the_entry_theirs(home, tfx):
    config = home.path / FILES["codex"]
    tfx("mcp", "add", "docs", "--url", URL, "--cli", "codex")
    config.write_text(config.read_text() + '[mcp_servers.docs.tools.find]\napproval_mode = "approve"\n')
    register(home, docs={"url": f"{URL}2", "targets": ["codex"]})

    tfx("mcp", "sync")

    assert entries(home, "codex")["docs"] == {"url": f"{URL}2", "tools": {"find": {"approval_mode": "approve"}}}
    config.write_text(config.read_text().replace(f"{URL}2", f"{URL}3"))
    tfx("mcp", "remove", "docs")
    assert entries(home, "codex")["docs"]["url"] == f"{URL}3"


def test_a_sync_keeps_every_other_byte_of_codexs_settings(home, tfx):
    mine = b"# top\r\n[mcp_servers.mine] # mine\r\ncommand = 'C:\\tools\\new.exe'\r\n[projects.'C:\\x']\r\n# last"
    later = b"\r\n# about the next table\r\n[mcp_servers.docs-2]\r\ncommand = 'x'\r\n"
    real = home.write("dotfiles/codex.toml", mine)
    real.chmod(0o640)
    (home.path / FILES["codex"]).unlink()
    (home.path / FILES["codex"]).symlink_to(real)

    tfx.text("mcp", "add", "docs", "--cli", "codex", "--", "C:\\new\\docs.exe", "[x]")
    real.write_bytes(real.read_bytes() + later)

    listed = {
        server["name"]: server["transport"] for server in json.loads(home.run("codex", "mcp", "list", "--json").stdout)
    }
    assert (listed["mine"]["command"], listed["docs"]["command"]) == ("C:\\tools\\new.exe", "C:\\new\\docs.exe")
    assert b"\n" not in real.read_bytes().replace(b"\r\n", b"")
    tfx("mcp", "remove", "docs")
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (mine + later, 0o640)


def test_a_sync_keeps_every_other_byte_of_geminis_settings(home, tfx):
    mine = b'\xef\xbb\xbf{\r\n\t"mcpServers": { // all\r\n\t\t"mine": {"command": "a", "env": {"K": "$DOCS_TOKEN"}}}}'
    settings = home.write(FILES["gemini"], mine)

    tfx("mcp", "add", "docs", "--url", URL, "--cli", "gemini")

    assert entries(home, "gemini")["mine"]["env"] == {"K": "$DOCS_TOKEN"}
    assert entries(home, "gemini")["docs"]["url"] == URL
    tfx("mcp", "remove", "docs")
    assert settings.read_bytes() == mine


@pytest.mark.parametrize("text", ["[broken", 'mcp_servers = { mine = { command = "x" } }\n'])
def test_a_file_that_cannot_be_changed_safely_is_left_and_the_other_clis_are_synced(home, tfx, text):
    config = home.write(FILES["codex"], text)

    result = tfx("mcp", "add", "docs", "--url", URL, "--cli", "codex", "--cli", "gemini")

    assert (result.exit_code, states(result, "docs")) == (3, {"codex": "failed", "gemini": "added"})
    assert config.read_text() == text


def test_antigravity_is_synced_only_once_enabled_and_never_given_a_variable(home, tfx):
    agy.install(home)
    config = home.path / ".gemini/config/mcp_config.json"
    only = {"targets": ["antigravity"]}
    register(home, docs={"url": URL, **only}, keyed={"command": "x", "env": {"K": {"env": "DOCS_TOKEN"}}, **only})
    assert "antigravity is not enabled" in tfx.text("mcp", "sync").stdout
    assert not config.exists()

    tfx.configure("[lanes.antigravity]\nenabled = true\n")

    assert "no known way to refer to a variable" in tfx.text("mcp", "sync").stdout
    assert json.loads(config.read_text()) == {"mcpServers": {"docs": {"serverUrl": URL}}}
    tfx.configure("")
    mcp.remove_managed(dry_run=False)
    assert not config.exists()


def test_a_cli_at_its_usage_limit_is_synced_all_the_same(tfx):
    usage.record_limit("codex", None)

    assert states(tfx("mcp", "add", "docs", "--url", URL, "--cli", "codex"), "docs") == {"codex": "added"}


def test_an_unset_variable_is_a_warning(tfx):
    done = tfx.text("mcp", "add", "docs", "--url", URL, "--bearer", "OTHER_TOKEN", "--cli", "codex")

    assert (done.returncode, "OTHER_TOKEN is not set" in done.stdout) == (0, True)


@pytest.mark.parametrize(
    "args",
    [
        f"docs --url {URL}?k={SECRET}",
        f"docs --url {URL} --bearer {SECRET}",
        f"docs --url {URL} --header Authorization:{SECRET}",
        f"docs --env K={SECRET} -- x",
        f"docs --url {URL} -- x",
        "a.b -- x",
    ],
)
def test_a_wrong_server_is_refused_without_being_repeated(home, tfx, args):
    done = tfx.text("mcp", "add", *args.split())

    assert (done.returncode, "fix:" in done.stderr, SECRET in done.stderr) == (2, True, False)
    assert not (home.path / REGISTRY).exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not valid JSON"),
        ('{"Servers": {}}', "the top level"),
        ('{"servers": {"a": {"command": "x"}, "a": {"command": "y"}}}', '"a" is there twice'),
        ('{"servers": {"a": {"command": "x", "arg": []}}}', "servers.a"),
        ('{"servers": {"a": {"command": "x", "env": {"K": "hunter2"}}}}', "servers.a.env.K"),
        ('{"servers": {"a": {"url": "http://a", "headers": {"Authorization": {"value": "hunter2"}}}}}', "a secret"),
        ('{"servers": {"a": {"url": "http://a", "headers": {"X": {"env": "K", "prefix": "a\xa0"}}}}}', "X.prefix"),
    ],
)
def test_a_broken_registry_stops_a_sync_and_names_the_cause(home, tfx, text, cause):
    home.write(REGISTRY, text)

    result = tfx("mcp", "sync")

    assert result.exit_code == 2
    assert cause in result["error"]["message"]
    assert "hunter2" not in json.dumps(result)


@pytest.mark.parametrize(
    ("words", "secret"),
    [
        ("x --api-key abc", True),
        ("x --token=abc", True),
        ("env API_KEY=abc x", True),
        ("x -e DB_PASS=abc", True),
        ("x --pat abc", True),
        ("x --bypass=cache --compat=old --two-pass run", False),
        ("x postgres://me:abc@db/main", True),
        ("https://a/mcp?apiKey=abc", True),
        ("x ghp_0123456789abcdef", True),
        ("x --ssh-key /home/me/id --max-tokens 5 --no-token run --auth=oauth", False),
        ("x --header Authorization:${TOKEN} --token $TOKEN", False),
        ("docker run -e API_KEY valkey/valkey:8 http://auth:8080/mcp", False),
    ],
)
def test_what_counts_as_a_secret(words, secret):
    assert secrets.arguments_hold_secret(words.split()) == secret


def test_a_codex_config_in_toml_1_1_is_edited_and_kept(home, tfx):
    config = home.path / FILES["codex"]
    config.write_text(before := config.read_text() + 'http_headers = {\n  X-Team = "a", # ours\n}\n')
    tfx.text("mcp", "add", "docs", "--cli", "codex", "--url", URL)
    assert URL in home.run("codex", "mcp", "get", "docs").stdout
    tfx.text("mcp", "remove", "docs")
    assert config.read_text() == before


def test_the_node_hubs_entry_becomes_one_that_needs_no_token(home, tfx):
    register(home, **{"tfx-hub": {"transport": "hub-url", "url": URL, "targets": ["codex"]}})
    tfx.text("mcp", "sync")
    tfx.text("mcp", "add", "own", "--hub", "--cli", "codex")
    found = entries(home, "codex")
    assert found["tfx-hub"] == found["own"] and found["own"]["args"] == ["hub", "stdio"]
