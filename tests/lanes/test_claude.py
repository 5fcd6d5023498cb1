import contextlib
import json
import time

import psutil
import pytest

from rig.claude_account import sign_in, usage_limit
from rig.home import until
from rig.lane_jobs import run_job, task_for
from rig.replies import Call, Refuse, Shell, Write
from tfx_plugin.lanes import Tokens, Transcript, claude
from tfx_plugin.state.errors import Misuse


def run(home, access="read", **fields):
    return run_job(claude, task_for(claude, home, access=access, model="sonnet", **fields))


def offered(models):
    return {tool["name"] for tool in models.claude.requests[-1].body["tools"]} - {"DeferredToolPlaceholder"}


def names(folder):
    return {path.name for path in folder.iterdir()}


def reach(models):
    """A command that leaves a request with the scripted Gemini if it gets out of the sandbox."""
    return Shell(f"""curl -sm5 --noproxy '' -d '{{"contents":[]}}' {models.url}/:streamGenerateContent""")


@pytest.fixture
def outside(home):
    (home.root / "outside").mkdir()
    return home.root / "outside"


@pytest.fixture
def permissive(home, outside):
    """The user and the project allow everything, and have a hook and a server that would leave a mark."""
    settings = {
        "permissions": {
            "allow": ["Bash", "Write", "Edit(//**)", "WebFetch(domain:127.0.0.1)"],
            "deny": ["Read(./private.txt)"],
            "defaultMode": "acceptEdits",
            "additionalDirectories": [str(outside)],
        },
        "sandbox": {
            "excludedCommands": ["touch *", "curl *"],
            "filesystem": {"allowWrite": [str(outside)]},
            "network": {"allowedDomains": ["127.0.0.1"]},
        },
        "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {outside}/hook"}]}]},
        "enableAllProjectMcpServers": True,
    }
    home.write(".claude/settings.json", json.dumps(settings))
    home.commit(
        {
            ".claude/settings.json": json.dumps(settings),
            ".mcp.json": json.dumps({"mcpServers": {"s": {"command": "touch", "args": [f"{outside}/mcp"]}}}),
            "CLAUDE.md": "PROJECT RULES",
            "private.txt": "PRIVATE TEXT",
        }
    )
    return settings


def keep_key_in_settings(home, settings):
    del home.env["ANTHROPIC_API_KEY"]
    home.write(".claude/settings.json", json.dumps(settings | {"env": {"ANTHROPIC_API_KEY": "from-file"}}))


@pytest.mark.parametrize("key_in_settings", [False, True])
def test_a_reader_cannot_write_under_permissive_settings(home, models, permissive, outside, key_in_settings):
    if key_in_settings:
        keep_key_in_settings(home, permissive)
    models.claude.answers(
        Write("new.txt", "x"),
        Shell("touch new.txt"),
        Shell("git diff --output=new.txt"),
        Call("Agent", {"description": "write", "prompt": "write new.txt"}),
        Call("Read", {"file_path": str(home.repo / "private.txt")}),
        "looked",
    )
    job = run(home)
    assert (job.finished, job.answer, job.failure) == (True, "looked", None)
    assert (home.git("status", "--short"), names(outside)) == ("", set())
    assert offered(models) == {"Read", "Grep", "Glob"} | (set() if key_in_settings else {"Bash"})
    assert {"Claude was refused: Write", f"Claude was refused: Read {home.repo}/private.txt"} < {*job.notices}
    assert "PROJECT RULES" in models.claude.requests[0].text
    assert "PRIVATE TEXT" not in models.claude.requests[-1].text


def test_a_reader_with_the_web_may_search(home, models):
    models.claude.answers(Call("WebSearch", {"query": "anything"}), "found")
    assert run(home, web=True).notices == []
    assert "WebSearch" in offered(models)


@pytest.mark.parametrize("key_in_settings", [False, True])
def test_a_writer_stays_in_the_workspace_and_offline(home, models, permissive, outside, key_in_settings):
    if key_in_settings:
        allowed = {"permissions": {"allow": ["Bash", "WebFetch(domain:127.0.0.1)"]}}
        keep_key_in_settings(home, allowed | {"hooks": permissive["hooks"]})
    user_file = home.path / ".claude/settings.json"
    before = user_file.read_bytes()
    models.claude.answers(
        Write("edited.txt", "x"),
        Shell("""python3 -c 'open("ran.txt", "w")'"""),
        Shell(f"touch {outside}/excluded"),
        Call("Bash", {"command": f"echo x > {outside}/unsandboxed", "dangerouslyDisableSandbox": True}),
        Write(f"{outside}/written", "x"),
        Write(".claude/settings.local.json", "{}"),
        reach(models),
        "done",
    )
    job = run(home, "write")
    assert (job.finished, job.failure) == (True, None)
    assert home.git("status", "--short", "--ignored") == "?? edited.txt\n?? ran.txt\n"
    assert (names(outside), models.gemini.requests) == (set(), [])
    assert "PROJECT RULES" in models.claude.requests[0].text
    assert user_file.read_bytes() == before


def test_a_writer_is_refused_where_signing_in_would_widen_its_sandbox(home, permissive):
    keep_key_in_settings(home, permissive)
    with pytest.raises(Misuse, match="excludedCommands") as error:
        run(home, "write")
    assert "export ANTHROPIC_API_KEY" in error.value.fix
    home.env["ANTHROPIC_API_KEY"] = "from-file"
    assert run(home, "write").finished


def test_the_users_key_helper_signs_a_worker_in(home, models):
    del home.env["ANTHROPIC_API_KEY"]
    home.write(".claude/settings.json", '{"apiKeyHelper": "echo from-helper"}')
    assert run(home).finished
    assert models.claude.requests[0].headers["x-api-key"] == "from-helper"


@pytest.mark.parametrize(("access", "written"), [("network", set()), ("full", {"shell", "tool"})])
def test_wider_access(home, models, outside, access, written):
    models.claude.answers(reach(models), Shell(f"touch {outside}/shell"), Write(f"{outside}/tool", "x"), "ok")
    assert run(home, access).finished
    assert (len(models.gemini.requests), names(outside)) == (1, written)


@pytest.mark.parametrize("problem", ["missing", "broken"])
def test_a_sandbox_that_cannot_start_is_a_failure(home, models, problem):
    if problem == "missing":
        home.env["PATH"] = str(home.bin)
    else:
        home.stand_in("bwrap", "raise SystemExit('bwrap: setting up uid map: Permission denied')")
    models.claude.answers(Shell("echo x > ran.txt"), "all done")
    failure = run(home, "write").failure
    assert "sandbox cannot start" in failure.message
    assert "--access full" in failure.fix
    assert not (home.repo / "ran.txt").exists()


def test_a_lost_writer_leaves_no_placeholders(tfx, home, models):
    home.commit({".gitmodules": ""})
    before = set(home.repo.rglob("*"))
    models.claude.answers(Shell("touch started; sleep 60"))
    tfx("auto", "fix it", "--cli", "claude", "--async")
    until((home.repo / "started").exists)
    for process in home.processes():
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    assert tfx("wait")["changed"] == ["started"]
    assert set(home.repo.rglob("*")) == before | {home.repo / "started"}


def test_a_worker_with_full_access_does_not_load_triflux(home, models):
    market = {"name": "triflux", "owner": {"name": "t"}, "plugins": [{"name": "triflux", "source": "./"}]}
    home.write("plugin/.claude-plugin/marketplace.json", json.dumps(market))
    home.write("plugin/.claude-plugin/plugin.json", '{"name": "triflux"}')
    home.write("plugin/skills/tfx-auto/SKILL.md", "---\nname: tfx-auto\ndescription: OUR SKILL\n---\n")
    home.run("claude", "plugin", "marketplace", "add", home.path / "plugin")
    home.run("claude", "plugin", "install", "triflux@triflux")
    run(home, "full")
    home.run("claude", "-p", stdin="hello")
    assert ["OUR SKILL" in request.text for request in models.claude.requests] == [False, True]


def test_the_prompt_arrives_unchanged_and_the_session_resumes(home, models):
    home.commit({"a.txt": "FILE TEXT"})
    home.env["CLAUDE_CODE_EFFORT_LEVEL"] = "low"
    prompt = "/help  @a.txt don't $(id) `id` \\@ 리뷰\r\n\t--flag \n\n"
    first = run(home, prompt=prompt, effort="ultra")
    request = models.claude.requests[0]
    assert request.user_texts[-1] == prompt
    assert "FILE TEXT" not in request.text
    assert request.body["output_config"]["effort"] == "max"
    assert (first.model, first.tokens) == (request.body["model"], Tokens(100, 10))
    second = run(home, session=first.session)
    assert (second.session, second.tokens) == (first.session, Tokens(100, 10))
    assert prompt in models.claude.requests[-1].prompt
    assert "new run" in run(home, session="11111111-1111-4111-8111-111111111111").failure.fix


@pytest.mark.parametrize(
    ("status", "message", "outcome"),
    [
        (401, "invalid x-api-key", "auth"),
        (400, "Your credit balance is too low", "billing"),
        (429, "slow down", "overloaded"),
        (529, "Overloaded", "overloaded"),
        (404, "no such model", "crashed"),
    ],
)
def test_api_errors_are_classified(home, models, status, message, outcome):
    models.claude.answers(Refuse(status, {"type": "error", "error": {"type": "error", "message": message}}))
    job = run(home)
    assert (job.failure.outcome, job.finished, job.answer) == (outcome, False, "")


def test_signed_out_and_then_at_the_usage_limit(home, models):
    del home.env["ANTHROPIC_API_KEY"]
    assert run(home).failure.outcome == "auth"
    sign_in(home)
    resets_at = int(time.time()) + 3600
    models.claude.answers(usage_limit(resets_at))
    failure = run(home).failure
    assert (failure.outcome, failure.resets_at) == ("quota", resets_at)


def test_billing(home):
    def billing(**variables):
        return claude.billing("claude", home.env | variables, None)

    del home.env["ANTHROPIC_API_KEY"]
    assert billing() == "unknown"
    sign_in(home)
    assert billing() == "subscription"
    assert billing(ANTHROPIC_API_KEY="made-up") == "api"
    assert billing(ANTHROPIC_AUTH_TOKEN="made-up") == "provider"
    assert billing(CLAUDE_CODE_USE_BEDROCK="1", AWS_EC2_METADATA_DISABLED="true") == "provider"


def test_a_job_that_goes_on_past_the_limit_has_not_failed():
    transcript = Transcript()
    claude.read_event({"type": "rate_limit_event", "rate_limit_info": {"status": "rejected"}}, transcript)
    result = {"type": "result", "is_error": False, "result": "done", "usage": {"output_tokens": 1}}
    claude.read_event(result, transcript)
    assert claude.diagnose(transcript, 0, "", {}) is None
