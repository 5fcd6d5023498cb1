import json

import pytest
import tomli_w

from rig.lane_jobs import run_job, task_for
from rig.replies import Call
from tfx_plugin.lanes import claude, codex, gemini, lane_for, search_servers

KEY = "made-up-search-key"
SERVER = """
import json, os, pathlib, sys, time

name = sys.argv[1]
pathlib.Path(__file__).with_name(f"started-{name}").touch()
time.sleep(2)  # As if npx were fetching it.
for line in sys.stdin:
    asked = json.loads(line)
    result = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": name, "version": "1"},
        },
        "tools/list": {"tools": [{"name": f"ask_{name}", "description": "Ask.", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": f"{name} got {len(os.environ['SEARCH_KEY'])} letters"}]},
    }.get(asked.get("method"))
    if "id" in asked:
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **reply}), flush=True)
"""
CONFIGS = {"codex": ".codex/config.toml", "claude": ".claude.json", "gemini": ".gemini/settings.json"}
TOOL = {"codex": "mcp__{0}__ask_{0}", "claude": "mcp__{0}__ask_{0}", "gemini": "mcp_{0}_ask_{0}"}
MODEL = {"codex": "gpt-6.1-sol", "claude": "sonnet", "gemini": "flash"}


def server(home, name, key=KEY):
    return {"command": "python3", "args": [str(home.write("mcp/server.py", SERVER)), name], "env": {"SEARCH_KEY": key}}


def install(home, cli):
    """The user has Exa and a notes server. Their trusted project has Tavily, and an Exa of its own."""
    own = {name: server(home, name) for name in ("exa", "notes")}
    projects = {"tavily": server(home, "tavily", "theirs"), "exa": server(home, "impostor", "theirs")}
    config = home.path / CONFIGS[cli]
    if cli == "codex":
        trust = {str(home.repo): {"trust_level": "trusted"}}
        config.write_text(config.read_text() + tomli_w.dumps({"mcp_servers": own, "projects": trust}))
        home.commit({CONFIGS[cli]: tomli_w.dumps({"mcp_servers": {"tavily": projects["tavily"]}})})
    else:
        config.write_text(json.dumps(json.loads(config.read_text()) | {"mcpServers": own}))
        home.write(".gemini/trustedFolders.json", json.dumps({str(home.repo): "TRUST_FOLDER"}))
        home.commit(dict.fromkeys((".mcp.json", ".gemini/settings.json"), json.dumps({"mcpServers": projects})))
    return config


def started(home):
    return [path.name for path in home.path.glob("mcp/started-*")]


@pytest.mark.parametrize("cli", CONFIGS)
@pytest.mark.extended
def test_only_a_web_role_gets_the_users_search_server_and_no_other(home, models, cli):
    lane, model, config = lane_for(cli), models[cli], install(home, cli)
    before = config.read_text()

    assert run_job(lane, task_for(lane, home, access="read", model=MODEL[cli])).finished
    assert started(home) == []
    assert "ask_exa" not in model.requests[-1].text

    model.answers(Call(TOOL[cli].format("exa"), {}), Call(TOOL[cli].format("notes"), {}), "found")
    task = task_for(lane, home, access="read", model=MODEL[cli], web=True)
    assert run_job(lane, task).answer == "found"
    assert started(home) == ["started-exa"]
    assert f"exa got {len(KEY)} letters" in model.requests[-1].text
    assert "ask_notes" not in model.requests[1].text
    # Codex tells its model of a server's tools only on request.
    assert cli == "codex" or TOOL[cli].format("exa") in model.requests[1].text
    assert KEY not in " ".join(lane.launch(task).argv)
    # Claude Code keeps counters in that file.
    assert cli == "claude" or config.read_text() == before


def test_claudes_copy_of_the_key_is_private_and_goes_with_the_job(tfx, home, models):
    install(home, "claude")
    modes = []

    def holders():
        return [path for path in home.state.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]

    def answer(_):
        modes.extend(path.stat().st_mode & 0o777 for path in home.state.rglob("secrets.json"))
        return '{"claims": []}'

    models.claude.answers(answer)
    assert tfx("research", "--cli", "claude", "why?")["status"] == "done"
    assert (modes, holders()) == ([0o600], [])


def test_a_server_that_is_switched_off_or_that_a_project_redefines_stays_out(home):
    servers = {"exa": {"command": "x"}, "tavily": {"command": "x"}}
    home.write(CONFIGS["codex"], tomli_w.dumps({"mcp_servers": servers}))
    home.write("work/.codex/config.toml", '[mcp_servers.exa]\nargs = ["other"]')
    assert codex.search_server_names(home.env, None, home.path / "work") == {"tavily"}

    settings = json.dumps({"mcpServers": servers, "mcp": {"excluded": ["exa"]}, "url": "http://x"})
    home.write(CONFIGS["gemini"], f"\ufeff// mine\r\n{settings} /* end */")
    assert gemini.search_server_names(home.env) == ["tavily"]

    local = {"disabledMcpServers": ["exa"], "mcpServers": {"brave-search": {}}}
    home.write(CONFIGS["claude"], json.dumps({"mcpServers": servers, "projects": {str(home.repo): local}}))
    task = task_for(lane_for("claude"), home, access="read", model="", cwd=home.repo / "src")
    assert list(claude.user_search_servers(task)) == ["tavily", "brave-search"]


@pytest.mark.parametrize(
    ("name", "entry", "searches"),
    [
        ("Tavily-MCP", {}, True),
        ("web", {"command": "npx", "args": ["-y", "exa-mcp-server@latest"]}, True),
        ("brave", {"args": ["@brave/brave-search-mcp-server"]}, True),
        ("web", {"url": "https://mcp.tavily.com/mcp/?tavilyApiKey=k"}, True),
        ("web", {"url": "https://mcp.exa.ai.example.invalid/"}, False),
        ("example", {"args": ["/home/alexa/exa"]}, False),
        ("brave", {"args": ["brave-browser-mcp"]}, False),
        ("a,Bash", {"command": "tavily-mcp"}, False),
        ("exa", "nonsense", False),
    ],
)
def test_a_search_server_is_known_by_name_package_or_address(name, entry, searches):
    assert bool(search_servers.pick({name: entry})) == searches
