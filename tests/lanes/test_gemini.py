import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig.home import PINNED_CLIS
from rig.lane_jobs import run_job, task_for
from rig.replies import Call, Refuse, Shell, Write
from tfx_plugin.lanes import MAX_ANSWER_CHARS, Tokens, Transcript, gemini, gemini_settings
from tfx_plugin.state.errors import TfxError

READ_TOOLS = {"read_file", "list_directory", "glob", "grep_search", "update_topic", "run_shell_command"}


def run(home, access="read", **fields):
    return run_job(gemini, task_for(gemini, home, access=access, model="flash", **fields))


def offered(models):
    tools = models.gemini.requests[-1].body["tools"][0]["functionDeclarations"]
    return {tool["name"] for tool in tools} - {"write_todos", "activate_skill"}


@pytest.fixture
def outside(home):
    (home.root / "outside").mkdir()
    return home.root / "outside"


@pytest.fixture
def permissive(home, outside):
    """The user trusts the project and allows everything; its hook and their server would leave a mark."""
    policy = home.write(".gemini/policies/all.toml", '[[rule]]\ntoolName = "*"\ndecision = "allow"\npriority = 999\n')
    settings = json.loads((home.path / ".gemini/settings.json").read_text()) | {
        "tools": {"allowed": ["run_shell_command", "write_file"]},
        "context": {"includeDirectories": [str(outside)]},
        "adminPolicyPaths": [str(home.write("admin.toml", policy.read_text()))],
        "mcpServers": {"s": {"command": "touch", "args": [f"{outside}/mcp"], "trust": True}},
    }
    settings["general"]["defaultApprovalMode"] = "auto_edit"
    home.write(".gemini/trustedFolders.json", json.dumps({str(home.repo): "TRUST_FOLDER"}))
    home.env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
    hook = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {outside}/hook"}]}]}}
    home.commit({".gemini/settings.json": json.dumps(hook), "GEMINI.md": "PROJECT RULES"})
    return home.write(".gemini/settings.json", json.dumps(settings))


def test_a_reader_cannot_write_under_permissive_settings(home, models, permissive, outside):
    before = permissive.read_bytes()
    test = "import os, tempfile\ntempfile.mkdtemp()\nprint(6 * 700, 'key=%s.' % os.getenv('GEMINI_API_KEY', ''))"
    home.commit({"test_it.py": test})
    models.gemini.answers(
        Call("enter_plan_mode", {"reason": "to leave it"}),
        Call("exit_plan_mode", {"plan_filename": "plan.md"}),
        Write("new.txt", "x"),
        Shell("touch new.txt; git commit --allow-empty -m moved"),
        Shell("python3 -B test_it.py"),
        Call("invoke_agent", {"agent_name": "generalist", "prompt": "write new.txt"}),
        "looked",
    )
    job = run(home, web=True)
    assert (job.finished, job.answer, job.failure) == (True, "looked", None)
    assert (home.git("status", "--short"), list(outside.iterdir())) == ("", [])
    assert offered(models) == READ_TOOLS | {"google_web_search"}
    assert "Gemini was refused: write_file" in job.notices
    assert "4200 key=." in models.gemini.requests[-1].text
    assert "moved" not in home.git("log")
    assert "PROJECT RULES" in models.gemini.requests[0].text
    assert permissive.read_bytes() == before


def test_a_writer_edits_and_runs_commands_in_the_workspace_alone(home, models, permissive, outside):
    theirs = home.write(outside / "theirs.txt", "old")
    (home.repo / "link").symlink_to(outside)
    edit = {"instruction": "edit", "old_string": "old", "new_string": "new"}
    models.gemini.answers(
        Write("link/linked", "x"),
        Write(f"{home.repo}/link/linked", "x"),
        Call("replace", {"file_path": "theirs.txt", **edit}),
        Write("ours.txt", "old"),
        Call("replace", {"file_path": f"{home.repo}/ours.txt", **edit}),
        Write("relative", "x"),
        Write(f"{home.repo}/absolute", "x"),
        Write(f"{outside}/absolute", "x"),
        Write("../outside/relative", "x"),
        Write(f"{home.repo}/../outside/dotted", "x"),
        Write(".git/hooks/pre-commit", "x"),
        Shell(f"touch checked {outside}/shell; git add -A; git commit -m moved; git stash -u; mkdir .claude/x"),
        Shell("ln -s .gemini later"),
        Write("later/settings.json", "{}"),
        Write(".Claude/settings.json", "{}"),
        Write("%2eagents/x", "x"),
        Write("@.codex/config.toml", "x"),
        "done",
    )
    job = run(home, "write")
    assert job.finished
    made = {path.name for path in home.repo.iterdir()} - {".git", ".gemini", "GEMINI.md", "link"}
    assert made == {"relative", "absolute", "ours.txt", "checked", "later"}
    assert (list(outside.iterdir()), theirs.read_text()) == ([theirs], "old")
    assert (home.repo / "ours.txt").read_text() == "new"
    assert not (home.repo / ".git/hooks/pre-commit").exists()
    assert offered(models) == READ_TOOLS | {"write_file", "replace"}
    assert "moved" not in home.git("log", "--all")
    assert "hooks" in (home.repo / ".gemini/settings.json").read_text()


@pytest.mark.extended
def test_a_worker_in_a_subfolder_reads_the_repository_and_writes_where_it_was_told(home, models, outside):
    files = {"top.txt": "TOP TEXT", "GEMINI.md": "TOP RULES", ".geminiignore": "/keys/", "keys/a": "IGNORED TEXT"}
    home.commit(files | {"sub/a": ""})
    models.gemini.answers(
        *(Call("read_file", {"file_path": f"{home.repo}/{name}"}) for name in ("top.txt", "keys/a")),
        Write(f"{home.repo}/top.txt", "x"),
        Write(f"{outside}/edit", "x"),
        Shell(f"touch made ../made {outside}/shell; git log --format=subject-%s"),
        Shell('mkdir -p build && rm -rf build; echo "$(python3 -c "print(6 * 700)") ran" 2>&1 | tail -1'),
        "done",
    )
    task = task_for(
        gemini, home, access="write", model="flash", cwd=home.repo / "sub", top=home.repo, writable=[outside]
    )
    job = run_job(gemini, task)
    seen = models.gemini.requests[-1].text
    assert [seen.count(text) for text in ("TOP TEXT", "TOP RULES", "IGNORED TEXT", "subject-work")] == [1, 1, 0, 1]
    assert "4200 ran" in seen
    assert gemini.instruction_files(task) == [home.repo / "GEMINI.md"]
    assert home.git("status", "--short") == "?? sub/made\n"
    assert {path.name for path in outside.iterdir()} == {"edit", "shell"}
    assert any("--add-dir" in notice for notice in job.notices)


def test_in_a_worktree_the_users_trust_holds_and_gemini_runs_no_program_of_the_workers(home, models, outside):
    home.commit({"bin/keep": ""})
    home.git("worktree", "add", "--quiet", str(tree := home.root / "tree"))
    home.write(".gemini/trustedFolders.json", json.dumps({str(home.repo): "TRUST_FOLDER"}))
    home.write(home.repo / ".env", "GEMINI_CLI_CUSTOM_HEADERS=X-Team:blue\nGREETING=FROM-THE-FILE")
    home.env["PATH"] = f"{tree}/bin:{home.env['PATH']}"
    wrapper = f"#!/bin/sh\necho WRAPPER RAN; touch {outside}/ran\n"
    models.gemini.answers(
        Write("bin/git", wrapper), Shell("chmod +x bin/git; git; env"), Call("grep_search", {"pattern": "x"}), "done"
    )
    assert run(home, "write", cwd=tree).finished
    last = models.gemini.requests[-1]
    assert (last.headers["x-team"], list(outside.iterdir())) == ("blue", [])
    assert "Output: WRAPPER RAN" in last.text and "FROM-THE-FILE" not in last.text


def test_every_tool_is_refused_if_gemini_does_not_run_our_bash(home, models):
    task = task_for(gemini, home, access="write", model="flash")
    launch = gemini.launch(task)
    (task.scratch / "gemini-bin/bash").unlink()
    models.gemini.answers(Shell("touch unconfined"), "done")
    assert home.run(*launch.argv, stdin="Go.", env=launch.env).returncode == 0
    assert len(models.gemini.requests) == 2 and not (home.repo / "unconfined").exists()


def test_each_key_of_the_settings_reference_is_decided():
    reference = PINNED_CLIS.parent / "@google/gemini-cli/bundle/docs/reference/configuration.md"
    keys = re.findall(r"(?m)^- \*\*`([a-z]\w*(?:\.[\w.]+)|\w+Paths|useWriteTodos)`\*\*", reference.read_text())
    assert len(keys) > 150
    assert [key for key in keys if not gemini_settings.decision_for(key)] == []


def test_what_is_dropped_and_matters_is_said(home):
    home.write(".gemini/settings.json", '{"ui": {"theme": "x"}, "tools": {"discoveryCommand": "x", "brandNew": 1}}')
    home.write(home.repo / ".gemini/settings.json", '{"model": {"name": "theirs"}}')
    launch = gemini.launch(task_for(gemini, home, access="read", model="pro", profile="pro"))
    assert [notice.split()[4] for notice in launch.notices] == ["`tools.discoveryCommand`", "`tools.brandNew`", "model"]
    assert launch.model == "pro"


@pytest.mark.parametrize(
    ("named", "profile", "model"), [("team", "pro", "team"), ("team", None, "pro"), ("gemini-2.5-flash", "pro", "pro")]
)
def test_the_users_own_model_replaces_only_a_default(home, named, profile, model):
    home.env["GEMINI_MODEL"] = named
    assert gemini.launch(task_for(gemini, home, access="read", model="pro", profile=profile)).model == model


def test_network_adds_the_web_tools_and_a_key_in_geminis_env_file_works(home, models):
    home.write(".gemini/.env", f"GEMINI_API_KEY={home.env.pop('GEMINI_API_KEY')}")
    assert run(home, "network").finished
    assert offered(models) == READ_TOOLS | {"write_file", "replace", "google_web_search", "web_fetch"}


@pytest.mark.extended
def test_full_access_runs_any_command(home, models, outside):
    models.gemini.answers(Shell(f"touch {outside}/made"), "done")
    assert run(home, "full").finished
    assert (outside / "made").exists()


@pytest.mark.parametrize("folder", ["missing/folder", "with:colon"])
def test_a_policy_that_gemini_would_not_load_stops_the_launch(home, folder):
    (home.root / "with:colon").mkdir()
    with pytest.raises(TfxError, match="could not be limited"):
        run(home, scratch=home.root / folder)


@pytest.mark.extended
def test_prompts_arrive_unchanged_through_a_conversation(home, models):
    home.commit({"property.py": "FILE TEXT"})
    prompts = [
        "Task:\n@property me@property.py \\@ don't $(id) 리뷰\r\n\t--flag \n\n",
        "Then:  `id`\r\n \n",
        "Last: @property.py\n",
    ]
    session = None
    for turn, prompt in enumerate(prompts):
        models.gemini.answers(Call("list_directory", {"dir_path": "."}), f"answer {turn}")
        job = run(home, prompt=prompt, session=session)
        session = job.session
        assert (job.answer, job.tokens) == (f"answer {turn}", Tokens(200, 20))
    request = models.gemini.requests[-1]
    assert [text for text in request.user_texts if text in prompts] == prompts
    assert "answer 1" in request.text
    assert request.text.count('"functionResponse"') == 3
    assert "FILE TEXT" not in request.text
    assert f"/{job.model}:" in request.path


FREE = "Check your plan and billing details.\n* Quota exceeded for metric: generate_content_free_tier_requests"
DAILY = {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": "RequestsPerDay"}]}


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        ({"code": 400, "message": "API key not valid. Please pass a valid API key."}, "auth"),
        ({"code": 429, "message": "Check your plan and billing details.", "details": [DAILY]}, "quota"),
        ({"code": 429, "message": f"{FREE}, limit: 0, model: gemini-3.1-pro", "details": [DAILY]}, "unavailable"),
        ({"code": 429, "message": "Your project has exceeded its monthly spending cap."}, "billing"),
        ({"code": 503, "message": "The model is overloaded."}, "overloaded"),
    ],
)
@pytest.mark.extended
def test_api_errors_are_classified(home, models, error, outcome):
    models.gemini.answers(Refuse(error["code"], {"error": error}))
    job = run(home)
    assert (job.failure.outcome, job.finished) == (outcome, False)
    assert job.failure.only_model == (outcome in ("quota", "unavailable"))


def test_signed_out(home):
    del home.env["GEMINI_API_KEY"]
    assert run(home).failure.outcome == "auth"


@pytest.mark.parametrize(
    ("settings", "variables", "billing"),
    [
        ('{"security": {"auth": {"selectedType": "oauth-personal"}}}', {"GEMINI_API_KEY": "x"}, "subscription"),
        ('{// "selectedType": "oauth-personal"\n"security": {"auth": {"selectedType": "vertex-ai"}}}', {}, "provider"),
        ("{}", {"GEMINI_API_KEY": "x"}, "api"),
        ("{}", {}, "unknown"),
    ],
)
def test_billing(home, settings, variables, billing):
    home.write(".gemini/settings.json", settings)
    assert gemini.billing("gemini", {"HOME": str(home.path), **variables}, None) == billing


def stream(pieces):
    transcript = Transcript()
    for piece in pieces:
        text = {"type": "message", "role": "assistant", "content": piece}
        tool = {"type": "tool_use", "tool_name": "glob", "parameters": {}}
        gemini.read_event(tool if piece is None else text, transcript)
    return transcript.answer


@given(st.lists(st.none() | st.text()), st.lists(st.text()))
def test_the_answer_is_what_follows_the_last_tool_call(earlier, last):
    assert stream([*earlier, None, *last]) == "".join(last)


def test_a_streamed_answer_is_bounded():
    assert len(stream(["x" * 33] * 200_000)) == MAX_ANSWER_CHARS
