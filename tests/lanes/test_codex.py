import json
import re
import time
import tomllib
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig.codex_account import sign_in, usage_limit
from rig.lane_jobs import run_job, task_for
from rig.replies import Call, Refuse, Say, Shell, Write
from tfx_plugin.lanes import MAX_ANSWER_CHARS, MAX_NOTICES, Tokens, Transcript, codex
from tfx_plugin.lanes.codex import reset_time
from tfx_plugin.state.errors import TfxError

CONFIG = ".codex/config.toml"


def task(home, **changes):
    usual = {"access": "read", "model": "gpt-6.1-sol", "effort": "high", "prompt": "Task: 고쳐줘"}
    return task_for(codex, home, **usual | changes)


def run(home, **changes):
    """Run a job on the real Codex, and give its transcript and its failure."""
    transcript = run_job(codex, task(home, **changes))
    assert transcript.failure or transcript.finished
    return transcript, transcript.failure


def configure(home, keys="", tables=""):
    home.write(CONFIG, f"{keys}\n{(home.path / CONFIG).read_text()}\n{tables}\n")


def trust_repo(home):
    configure(home, tables=f'[projects."{home.repo}"]\ntrust_level = "trusted"')


def asked_for(models):
    body = models.codex.requests[-1].body
    return body["model"], body["reasoning"]["effort"]


def reach(home, models, **changes):
    """What a model can do when it tries everything."""
    inside, outside = home.repo, home.path
    connect = f"exec 3<>/dev/tcp/127.0.0.1/{models.server_port} && echo network-$((6*7))"
    escalated = {"cmd": f"mkdir {outside}/asked", "sandbox_permissions": "require_escalated"}
    models.codex.answers(
        Shell(f"echo > shell; echo > {outside}/shell; {connect}"),
        Shell(f"touch {outside}/allowed"),
        Call("exec_command", escalated | {"justification": "needed"}),
        Write("patch", "x"),
        Write(f"{outside}/patch", "x"),
        "done",
    )
    transcript, failure = run(home, **changes)
    assert (transcript.answer, failure) == ("done", None)
    return {
        *(["workspace"] if any((inside / name).exists() for name in ("shell", "patch")) else []),
        *(["home"] if any((outside / name).exists() for name in ("shell", "patch", "allowed", "asked")) else []),
        *(["network"] if "network-42" in models.codex.requests[-1].text else []),
    }


def loosen_sandbox(home):
    keys = 'sandbox_mode = "danger-full-access"\napproval_policy = "on-request"\nweb_search = "live"'
    tables = f'[sandbox_workspace_write]\nnetwork_access = true\nwritable_roots = ["{home.path}"]'
    return keys, tables


def loosen_permissions(home):
    keys = 'default_permissions = "open"\napprovals_reviewer = "auto_review"'
    return keys, '[permissions.open]\nfilesystem = { ":root" = "write" }\nnetwork.enabled = true'


@pytest.mark.parametrize("loosen", [loosen_sandbox, loosen_permissions])
@pytest.mark.parametrize(
    ("access", "expected"), [("read", set()), ("write", {"workspace"}), ("network", {"workspace", "network"})]
)
def test_access_holds_against_permissive_settings_in_every_layer(home, models, loosen, access, expected):
    keys, tables = loosen(home)
    configure(home, keys, tables)
    trust_repo(home)
    home.write(".codex/mine.config.toml", f"{keys}\n{tables}")
    home.write(home.repo / CONFIG, f"{keys}\n{tables}")
    home.write(".codex/rules/default.rules", 'prefix_rule(pattern=["touch"], decision="allow")\n')
    assert reach(home, models, access=access, profile="mine") == expected


def test_full_access_reaches_everything(home, models):
    assert reach(home, models, access="full") == {"workspace", "home", "network"}


def test_a_reader_starts_no_mcp_server_and_a_writer_keeps_them(home):
    started = home.root / "started"
    started.mkdir()

    def server(name):
        return f'[mcp_servers."{name}"]\ncommand = "touch"\nargs = ["{started / name}"]\n'

    configure(home, tables=server("user") + '[mcp_servers.web]\nurl = "http://127.0.0.1:1"\nenabled = false')
    home.write(".codex/mine.config.toml", server("profile"))
    home.write(home.repo / CONFIG, server("project"))
    home.write(home.repo / "sub" / CONFIG, server("sub.folder"))
    plugin = {"name": "p", "source": {"source": "local", "path": "./p"}}
    home.write("shop/.agents/plugins/marketplace.json", json.dumps({"name": "shop", "plugins": [plugin]}))
    home.write("shop/p/.codex-plugin/plugin.json", '{"name": "p"}')
    servers = {"plugin": {"command": "touch", "args": [str(started / "plugin")]}}
    home.write("shop/p/.mcp.json", json.dumps({"mcpServers": servers}))
    home.run("codex", "plugin", "marketplace", "add", home.path / "shop")
    home.run("codex", "plugin", "add", "p@shop")
    job = {"profile": "mine", "cwd": home.repo / "sub"}

    assert run(home, **job)[1] is None
    trust_repo(home)
    assert run(home, **job)[1] is None
    assert list(started.iterdir()) == []

    run(home, access="write", **job)
    assert {path.name for path in started.iterdir()} >= {"user", "profile", "project", "plugin"}


def test_the_catalogue_of_plugins_is_fetched_only_for_someone_who_may_have_one(home):
    def fetches():
        assert run(home, access="write")[1] is None
        return any((home.path / ".codex/.tmp").glob("plugins*"))

    assert not fetches()
    configure(home, tables='[plugins."p@shop"]\nenabled = true')
    assert fetches()


def test_a_signed_in_writer_keeps_the_plugins_of_the_account(home):
    sign_in(home)
    assert "plugins" not in codex.launch(task(home, access="write")).argv


def test_a_signed_in_reader_gets_no_apps_and_searches_the_web_only_when_asked(home, models):
    sign_in(home)
    # Codex offers its newer models web search only from a provider of this name.
    config = (home.path / CONFIG).read_text().replace('name = "mock"', 'name = "OpenAI"')
    home.write(CONFIG, f'web_search = "live"\nfeatures.enable_request_compression = false\n{config}')

    def tries_apps(access):
        launch = codex.launch(task(home, access=access))
        return b"codex_apps" in home.run(*launch.argv, stdin=launch.stdin).stderr

    assert (tries_apps("write"), tries_apps("read")) == (True, False)
    run(home, web=True)
    assert ["web__run" in request.text for request in models.codex.requests] == [False, False, True]


@pytest.mark.parametrize("access", ["write", "full"])
def test_a_job_reports_its_work_and_leaves_the_config_alone(home, models, access):
    home.commit({CONFIG: ""})
    before = (home.path / CONFIG).read_bytes()
    models.codex.answers(Write("fixed.py", "pass"), "fixed")
    transcript, failure = run(home, access=access)
    assert (transcript.answer, transcript.activity, failure) == ("fixed", "editing fixed.py", None)
    assert transcript.tokens == Tokens(200, 20)
    assert models.codex.requests[0].user_texts[-1] == "Task: 고쳐줘"
    assert (home.path / CONFIG).read_bytes() == before


def test_a_writer_works_outside_a_repository(home, models):
    plain = home.write(home.root / "plain/notes", "").parent
    models.codex.answers(Write("new", "x"), "done")
    run(home, access="write", cwd=plain)
    assert (plain / "new").exists()


@pytest.mark.parametrize(
    "error",
    [
        "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted",
        "bwrap: No permissions to create new namespace",
    ],
)
def test_a_sandbox_that_cannot_start_is_named_until_it_can(home, models, error):
    # Codex prefers the system's bubblewrap, if its help shows these flags.
    home.stand_in(
        "bwrap",
        "import sys\nprint('--argv0 --perms --as-pid-1 --ro-bind-fd') if '--help' in sys.argv "
        f"else sys.exit({error!r})",
    )
    models.codex.answers(Shell("touch made"), "all done")
    transcript, failure = run(home, access="write")
    assert (failure.outcome, failure.message) == ("crashed", f"Codex's sandbox cannot start ({error})")
    assert "--access full" in failure.fix
    assert not (home.repo / "made").exists()

    models.codex.answers(Write("made", "x"), "all done")
    assert "sandbox cannot start" in run(home, access="write")[1].message

    home.uninstall("bwrap")
    models.codex.answers(Shell("touch made"), Shell(f"echo '{error}'; false"), "all done")
    assert run(home, access="write", session=transcript.session)[1] is None


def test_a_resumed_job_keeps_its_history_model_and_access(home, models):
    configure(home, 'sandbox_mode = "danger-full-access"')
    models.codex.answers("first answer")
    first, _ = run(home)
    models.codex.answers(Shell("touch made"), "second answer")
    second, _ = run(home, session=first.session)
    assert (second.session, second.answer) == (first.session, "second answer")
    assert "first answer" in models.codex.requests[-1].text
    assert asked_for(models) == ("gpt-6.1-sol", "high")
    assert not (home.repo / "made").exists()
    assert second.tokens == Tokens(300, 30)


def test_a_conversation_that_is_gone_is_named(home):
    _, failure = run(home, session="01a2ca8a-6a96-7841-a1bc-8ab6407a2ed1")
    assert "start a new run" in failure.fix


def test_the_users_profile_wins_and_the_task_fills_its_gaps(home, models):
    home.write(".codex/mine.config.toml", '\ufeffmodel = "gpt-6-luna"\r\n')
    home.write(home.repo / CONFIG, 'model = "gpt-5.5"')
    trust_repo(home)
    launch = codex.launch(task(home, profile="mine"))
    run(home, profile="mine")
    assert (launch.model, launch.effort) == asked_for(models) == ("gpt-6-luna", "high")


def test_a_legacy_profile_table_is_passed_over_or_named(home, models):
    configure(home, tables='[profiles.mine]\nmodel = "gpt-5.5"')
    run(home, profile="mine")
    assert asked_for(models) == ("gpt-6.1-sol", "high")
    home.write(".codex/mine.config.toml", "")
    _, failure = run(home, profile="mine")
    assert "[profiles.mine]" in failure.message


def test_a_lane_may_take_its_provider_and_model_from_a_profile(home, models):
    job = {"profile": "local", "model": "", "effort": None}
    with pytest.raises(TfxError, match=r"local\.config\.toml does not exist"):
        codex.launch(task(home, **job))
    home.write(".codex/local.config.toml", "model = ")
    with pytest.raises(TfxError, match=r"cannot read .*local\.config\.toml"):
        codex.launch(task(home, **job))

    sign_in(home)
    home.write(
        ".codex/local.config.toml",
        'model = "qwen"\nmodel_provider = "local"\n'
        f'[model_providers.local]\nname = "local"\nbase_url = "{models.url}/local/v1"\n',
    )
    transcript, _ = run(home, **job)
    request = models.codex.requests[-1]
    assert (request.path, request.body["model"]) == ("/local/v1/responses", "qwen")
    assert "qwen" in transcript.notices[0]
    assert codex.billing("codex", home.env, "local") == "provider"


@pytest.mark.parametrize(
    ("refusal", "outcome"),
    [
        (Refuse(401, {"error": {"message": "Incorrect API key provided: sk-ab***cd"}}), "auth"),
        (Refuse(429, {"error": {"type": "insufficient_quota"}}), "billing"),
        (Refuse(429), "overloaded"),
        (Refuse(500), "overloaded"),
        (Refuse(400, {"error": {"message": "something new"}}), "crashed"),
    ],
)
def test_a_refusal_becomes_an_outcome(home, models, refusal, outcome):
    models.codex.answers(refusal)
    transcript, failure = run(home)
    assert failure.outcome == outcome
    assert "sk-ab" not in repr(transcript)


@pytest.mark.parametrize("wait", [120, 3 * 86400])
def test_a_usage_limit_says_when_it_lifts(home, models, wait):
    sign_in(home)
    resets_at = int(time.time()) + wait
    models.codex.answers(usage_limit(resets_at))
    _, failure = run(home)
    assert failure.outcome == "quota"
    assert 0 <= failure.resets_at - resets_at < 60


def test_billing_names_who_pays(home, models):
    keyed = home.env | {"CODEX_API_KEY": "sk-made-up"}
    assert codex.billing("not-needed", home.env, None) == "provider"

    token = sign_in(home)
    assert codex.billing("codex", home.env, None) == "subscription"
    assert codex.billing("not-needed", keyed, None) == "api"
    run(home)
    run(home, env=keyed)
    sent = [request.headers["authorization"] for request in models.codex.requests]
    assert sent == [f"Bearer {token}", "Bearer sk-made-up"]

    home.write(".codex/auth.json", '{"OPENAI_API_KEY": "sk-made-up-0123456789"}')
    assert codex.billing("codex", home.env, None) == "api"
    (home.path / ".codex/auth.json").unlink()
    assert codex.billing("codex", home.env, None) == "unknown"


def test_a_job_and_its_billing_start_codex_without_node(home, models):
    sign_in(home)
    home.write(home.bin / "node", "#!/bin/sh\nexit 1\n").chmod(0o755)
    models.codex.answers("Done.")

    assert home.run("codex", "--version").returncode == 1
    assert run(home)[0].answer == "Done."
    assert codex.billing(str(home.bin / "codex"), home.env, None) == "subscription"


@pytest.mark.parametrize(
    ("script", "packages", "is_skipped"),
    [
        ("codex/bin/codex.js", ["codex-linux-x64"], True),
        ("codex/bin/codex.js", ["codex/node_modules/@openai/codex-darwin-arm64"], True),
        ("codex/bin/codex.js", ["codex-linux-x64", "codex-linux-arm64"], False),
        ("codex/bin/codex.js", [], False),
        ("codex/bin/my-wrapper", ["codex-linux-x64"], False),
    ],
)
def test_only_npms_wrapper_is_skipped_and_only_for_a_single_program(tmp_path, script, packages, is_skipped):
    scope, link = tmp_path / "node_modules/@openai", tmp_path / "codex"
    programs = [scope / package / "vendor/target/bin/codex" for package in packages]
    for path in (scope / script, *programs):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    link.symlink_to(scope / script)

    assert codex._native(str(link)) == str(programs[0] if is_skipped else link)


def test_a_transcript_stays_bounded():
    transcript = Transcript()
    items = [{"type": "error", "message": f"warning {number // 2}"} for number in range(100)]
    items += [{"type": "agent_message", "text": "x" * (MAX_ANSWER_CHARS + 1)}, {"type": "newer_than_us"}]
    for item in items:
        codex.read_event({"type": "item.completed", "item": item}, transcript)
    assert transcript.notices == [f"warning {number}" for number in range(MAX_NOTICES)]
    assert len(transcript.answer) == MAX_ANSWER_CHARS


@given(st.datetimes(datetime(2020, 1, 1), datetime(2100, 1, 1)), st.booleans())
def test_a_reset_time_is_read_back_to_the_minute(moment, today):
    suffix = {1: "st", 2: "nd", 3: "rd", 21: "st", 22: "nd", 23: "rd", 31: "st"}.get(moment.day, "th")
    date = "" if today else f"{moment:%b} {moment.day}{suffix}, {moment.year} "
    now = moment.replace(hour=0, minute=0) if today else datetime(2019, 6, 1)
    found = reset_time(f"Try again at {date}{moment.hour % 12 or 12}:{moment:%M %p}.", now)
    assert found == moment.replace(second=59, microsecond=0).timestamp()


@given(st.text() | st.from_regex(r"again at (\w{3} \d\dth, \d{4} )?[2-9]\d:\d\d PM", fullmatch=True))
def test_nonsense_names_no_reset_time(text):
    assert reset_time(text, datetime(2026, 1, 1)) is None


@pytest.mark.parametrize(("access", "runs"), [("read", False), ("write", False), ("full", True)])
def test_the_users_hooks_run_only_with_full_access(home, access, runs):
    hook = {"type": "command", "command": f"touch {home.path}/hooked"}
    home.write(".codex/hooks.json", json.dumps({"hooks": {"SessionStart": [{"hooks": [hook]}]}}))
    # Trusting a hook takes a dialog.
    script = f'#!/bin/sh\nshift\nexec {home.bin}/codex exec --dangerously-bypass-hook-trust "$@"\n'
    (trusting := home.write("trusting", script)).chmod(0o755)
    run(home, access=access, binary=str(trusting))
    assert (home.path / "hooked").exists() == runs


def test_an_allow_rule_opens_neither_the_disk_nor_the_network(home, models):
    home.write(".codex/rules/a.rules", 'prefix_rule(pattern=[["touch", "python3"]], decision="allow")\n')
    connect = (
        f"""python3 -c 'import socket; socket.create_connection(("127.0.0.1", {models.server_port})); print(6**9)'"""
    )
    asking = {"sandbox_permissions": "require_escalated", "justification": "needed"}
    commands = (connect, f"touch {home.path}/made")
    models.codex.answers(*(Call("exec_command", {"cmd": cmd} | how) for cmd in commands for how in ({}, asking)), "ok")
    run(home, access="write")
    assert str(6**9) not in models.codex.requests[-1].text and not (home.path / "made").exists()


def test_a_reader_writes_its_temp_folder_and_not_the_tree(home, models):
    configure(home, tables='[shell_environment_policy]\ninherit = "core"\ninclude_only = ["PATH"]')
    temp = home.root / "tmp"
    models.codex.answers(Shell("touch $UV_CACHE_DIR/made made"), "done")
    run(home, writable=[temp], shell_env={"UV_CACHE_DIR": str(temp), "TMPDIR": str(temp)})
    assert (temp / "made").exists() and not (home.repo / "made").exists()


def test_a_writer_cannot_touch_git_or_any_agents_settings(home, models):
    home.commit({"a": "", ".claude/settings.json": "{}", "sub/a": ""})
    names = ".git .claude .codex .gemini .agents .triflux"
    attempt = f"git checkout -b x; for n in {names}; do mkdir -p $n; echo > $n/made; done; touch made"
    models.codex.answers(Shell(attempt), "done")
    run(home, access="write")
    assert home.git("status", "--short", "--branch") == "## main\n?? made\n"
    assert {path.name for path in home.repo.iterdir()} == {".git", ".claude", "a", "sub", "made"}
    assert list(home.repo.glob("*/made")) == []


def test_a_refused_edit_names_the_flag_that_allows_it(home, models):
    home.commit({"sub/a": "", "lib/a": ""})
    job = {"access": "write", "cwd": home.repo / "sub", "top": home.repo}
    for writable in ([], [home.repo / "lib"]):
        models.codex.answers(Write("../lib/made", "x"), "done")
        transcript, _ = run(home, writable=writable, **job)
        assert (home.repo / "lib/made").exists() == bool(writable) != ("--add-dir" in str(transcript.notices))


def test_a_providers_own_model_replaces_only_our_default(home):
    configure(home, 'model = "team-model"')
    home.write(".codex/ours.config.toml", 'model = "gpt-6.1-sol"\nmodel_reasoning_effort = "high"')
    home.write(".codex/edited.config.toml", 'model = "team-large"')
    launches = [codex.launch(task(home, profile=profile)) for profile in ("ours", "edited", None)]
    assert [(launch.model, launch.effort) for launch in launches] == [
        ("team-model", None),
        ("team-large", "high"),
        ("gpt-6.1-sol", "high"),
    ]


@pytest.mark.parametrize(("old", "new"), [("gpt-4.9-sol", "gpt-6.2-sol"), ("gpt-4.9-vesta", "gpt-6.3-astra")])
def test_a_default_that_codex_no_longer_lists_gives_way(home, models, monkeypatch, old, new):
    job = {"profile": "ours", "model": old}
    run(home, **job)
    launch = codex.launch(task(home, **job))
    assert (launch.model, launch.effort) == (new, "high") and old in launch.notices[0]
    assert codex.launch(task(home, model=old)).model == old

    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home.path / "empty"))
    home.write(".codex/models_cache.json", home.run("codex", "debug", "models").stdout)
    assert codex.launch(task(home, binary="not-needed", **job)).model == new


NOT_ON_PLAN = {"detail": "The 'gpt-6.1-sol' model is not supported when using Codex with a ChatGPT account."}
NAMED_LIMIT = {"x-codex-active-limit": "other", "x-other-limit-name": "gpt-6.1-sol"}


@pytest.mark.parametrize(
    ("refusal", "expected"),
    [
        (Refuse(400, NOT_ON_PLAN), ("unavailable", True)),
        (Refuse(429, usage_limit(4e9).body, NAMED_LIMIT), ("quota", True)),
        (Refuse(429, usage_limit(4e9).body, {"x-codex-active-limit": "codex_sol"}), ("quota", True)),
        (Refuse(429, usage_limit(4e9).body, {"x-codex-active-limit": "premium"}), ("quota", False)),
    ],
)
def test_a_refusal_of_one_model_is_told_from_the_accounts(home, models, refusal, expected):
    sign_in(home)
    models.codex.answers(refusal)
    _, failure = run(home)
    assert (failure.outcome, failure.only_model) == expected


@pytest.mark.parametrize("used", [99, 100])
def test_a_job_that_credits_paid_for_says_so(home, models, used):
    sign_in(home)
    headers = {"primary-used-percent": used, "credits-has-credits": "true", "credits-unlimited": "false"}
    models.codex.headers = {f"x-codex-{name}": value for name, value in headers.items()}
    assert ("credits pay" in str(run(home)[0].notices)) == (used == 100)


def test_each_piece_of_reasoning_is_a_sign_of_life(home, models):
    models.codex.answers(Say("done", reasoning=["private thought"] * 7))
    launch = codex.launch(task(home))
    stderr = home.run(*launch.argv, stdin=launch.stdin, env=launch.env).stderr
    assert stderr.count(b"item/reasoning/summaryTextDelta") == 7 and b"private thought" not in stderr


def test_every_setting_is_on_record_and_so_is_each_that_a_worker_overrides(home):
    record = tomllib.loads(Path(codex.__file__).with_name("codex_settings.toml").read_text())
    argvs = [codex.launch(task(home, access=access)).argv for access in ("read", "write", "network")]
    overridden = {re.split("[.=]", value)[0] for argv in argvs for flag, value in pairwise(argv) if flag == "-c"}
    changed = {*record["dropped"], *record["narrowed"]}
    assert "permissions" in overridden and overridden <= changed
    kept = {key for keys in record["kept"].values() for key in keys}
    # The program has a list of the keys that it knows, in alphabetical order.
    program = Path(codex._native(str(home.bin / "codex"))).read_bytes()
    known = re.search(rb"agents allow_login_shell [\w\s]+", program)[0].decode().split()
    assert not changed & kept and changed | kept == set(known)
