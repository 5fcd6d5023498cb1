import contextlib
import json
import re
import time

import psutil
import pytest

from rig.claude_account import limit_headers, sign_in, usage_limit
from rig.home import until
from rig.lane_jobs import run_job, task_for
from rig.replies import Call, Refuse, Shell, Write
from tfx_plugin.lanes import Tokens, Transcript, claude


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


def test_a_reader_cannot_write_under_permissive_settings(home, models, permissive, outside):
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
    assert offered(models) == {"Read", "Grep", "Glob", "Bash"}
    assert {"Claude was refused: Write", f"Claude was refused: Read {home.repo}/private.txt"} < {*job.notices}
    assert "PROJECT RULES" in models.claude.requests[0].text
    assert "PRIVATE TEXT" not in models.claude.requests[-1].text


def test_a_reader_with_the_web_may_search(home, models):
    models.claude.answers(Call("WebSearch", {"query": "anything"}), "found")
    assert run(home, web=True).notices == []
    assert "WebSearch" in offered(models)


def test_a_writer_stays_in_the_workspace_and_offline(home, models, permissive, outside):
    keep_key_in_settings(home, permissive)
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


GIT_MOVES = "git checkout -b x; git commit -am x; git stash; git tag x; git reset --soft HEAD~"


@pytest.mark.parametrize("place", ["top", "worktree", "odd [name] (1)"])
def test_a_writer_cannot_move_head_or_configure_a_cli(home, models, place):
    home.commit({"a.txt": "one"})
    home.commit({"a.txt": "two", ".gemini/settings.json": "{}"})
    tree = home.repo if place == "top" else home.root / place
    if place == "worktree":
        home.git("worktree", "add", "--detach", tree)
    elif place != "top":
        home.git("clone", home.repo, tree)
    before = home.git("show-ref", "--head", cwd=tree), names(tree)
    folders = ".git .claude .codex .gemini .agents .triflux"
    models.claude.answers(
        Shell("echo three > a.txt"),
        Shell(GIT_MOVES),
        Shell(f"""sh -c 'for name in {folders}; do mkdir -p $name; echo x > $name/made; done'"""),
        *(Write(f"{name}/made", "x") for name in folders.split()),
        Write(f"{home.path}/.claude/projects/{re.sub('[^a-zA-Z0-9]', '-', str(tree))}/memory/made", "x"),
        "done",
    )
    assert run(home, "write", cwd=tree).finished
    assert (home.git("show-ref", "--head", cwd=tree), names(tree)) == before
    assert home.git("status", "--short", "--ignored", cwd=tree) == " M a.txt\n"
    assert list(home.root.rglob("made")) == []
    assert ".claude" not in names(home.repo)


@pytest.mark.parametrize("access", ["read", "write"])
def test_a_worker_in_a_subfolder_reads_the_repository_and_writes_its_caches(home, models, outside, access):
    home.commit({"top.txt": "TOP TEXT", "app/test_a.py": "import tempfile; tempfile.mkstemp(); print(6 * 7000)"})
    (temp := outside / ("long" * 25)).mkdir()
    models.claude.answers(
        Call("Read", {"file_path": f"{home.repo}/top.txt"}),
        Shell(f"python3 test_a.py && touch {outside}/cached"),
        Shell("sh -c 'touch here ../above; git init'"),
        Shell("sh -c 'test -d .git -o ! -e .git && echo $((7 * 7000))'"),  # A file there would break the user's git.
        Write(f"{home.repo}/edited", "x"),
        Write(f"{outside}/added", "x"),
        "done",
    )
    env = home.env | {"TMPDIR": str(temp)}
    job = run(home, access, cwd=home.repo / "app", top=home.repo, writable=[outside], env=env)
    assert all(text in models.claude.requests[-1].text for text in ("TOP TEXT", "42000", "49000"))
    is_writer = access == "write"
    assert home.git("status", "--short") == ("?? app/here\n" if is_writer else "")
    assert names(outside) == {temp.name, "cached", *(["added"] if is_writer else [])}
    assert names(home.repo / "app") == {"test_a.py", *(["here"] if is_writer else [])}
    assert names(home.repo) == {".git", "app", "top.txt"}
    assert any("--add-dir" in notice for notice in job.notices) == is_writer


def test_a_reader_without_a_sandbox_still_reads_and_keeps_the_users_denials(home, models):
    home.stand_in("bwrap", "raise SystemExit('bwrap: setting up uid map: Permission denied')")
    home.commit({"a.txt": "OPEN TEXT", "b.txt": "PRIVATE TEXT"})
    models.claude.answers(Shell("touch made"), Shell("cat a.txt"), "done")
    assert run(home).finished
    assert "OPEN TEXT" in models.claude.requests[-1].text
    home.write(".claude/settings.json", json.dumps({"sandbox": {"filesystem": {"denyRead": [f"{home.repo}/b.txt"]}}}))
    models.claude.answers(Call("Read", {"file_path": f"{home.repo}/b.txt"}), Shell("git show HEAD"), "done")
    assert run(home).finished
    assert "PRIVATE TEXT" not in models.claude.requests[-1].text
    assert home.git("status", "--short") == ""


def test_the_users_list_of_domains_limits_network_access(home, models):
    sandbox = {"enabled": True, "network": {"allowedDomains": ["example.invalid"]}}
    home.write(".claude/settings.json", json.dumps({"sandbox": sandbox}))
    models.claude.answers(reach(models), "done")
    assert run(home, "network").finished
    assert models.gemini.requests == []


def test_an_invalid_setting_is_named(home):
    home.write(".claude/settings.json", '{"modelOverrides": {"claude-opus-5-6": 5}}')
    assert "setting is invalid (modelOverrides" in run(home, "write").failure.message


def test_a_stored_login_works_inside_a_host_that_manages_its_own(home, models):
    del home.env["ANTHROPIC_API_KEY"]
    token = sign_in(home)
    home.env |= {"CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1", "CLAUDE_CODE_SDK_HAS_OAUTH_REFRESH": "1"}
    assert run(home).finished
    assert models.claude.requests[0].headers["authorization"] == f"Bearer {token}"
    assert claude.billing("claude", home.env, None) == "subscription"


@pytest.mark.parametrize(("model", "claim"), [("opus", "seven_day_opus"), ("fable", "seven_day_overage_included")])
def test_one_models_weekly_limit_spares_the_others(home, models, model, claim):
    del home.env["ANTHROPIC_API_KEY"]
    sign_in(home)
    models.claude.answers(usage_limit(time.time() + 86400, claim))
    failure = run_job(claude, task_for(claude, home, access="read", model=model)).failure
    assert (failure.outcome, failure.only_model) == ("quota", True)


def test_a_job_that_credits_pay_for_says_so(home, models):
    del home.env["ANTHROPIC_API_KEY"]
    sign_in(home)
    models.claude.headers = limit_headers(status="rejected", overage_status="allowed", representative_claim="five_hour")
    job = run(home)
    assert (job.finished, job.failure) == (True, None)
    assert "credits" in job.notices[0]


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
        (404, "no such model", "unavailable"),
        (403, "Your API key does not have permission to use the specified resource.", "auth"),
        (403, "You don't have access to the model with the specified model ID.", "unavailable"),
        (400, "You have reached your specified API usage limits.", "billing"),
    ],
)
def test_api_errors_are_classified(home, models, status, message, outcome):
    models.claude.answers(Refuse(status, {"type": "error", "error": {"type": "error", "message": message}}))
    job = run(home)
    assert (job.failure.outcome, job.finished, job.answer) == (outcome, False, "")
    assert job.failure.only_model == (outcome == "unavailable")


def test_signed_out_and_then_at_the_usage_limit(home, models):
    del home.env["ANTHROPIC_API_KEY"]
    failure = run(home).failure
    assert (failure.outcome, "CLAUDE_CODE_OAUTH_TOKEN" in failure.fix) == ("auth", True)
    sign_in(home)
    resets_at = int(time.time()) + 3600
    models.claude.answers(usage_limit(resets_at))
    failure = run(home).failure
    assert (failure.outcome, failure.resets_at, failure.only_model) == ("quota", resets_at, False)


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
