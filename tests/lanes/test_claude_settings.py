"""What a Claude worker is given, without starting one."""

import json
import tomllib
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rig.lane_jobs import task_for
from tfx_plugin.lanes import SECRETS_FILE, claude, claude_settings

DECISIONS = claude_settings.decisions()
SAMPLES = {"str": "sample", "dict": {"sample": "sample"}, "list": ["sample"], "bool": True, "int": 7}
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.text(max_size=8)
    | st.sampled_from(["Read(~)", "Edit(//)", "/", ".."]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["path", "name", "A=", "B"]), inner),
    max_leaves=5,
)


def nested(values):
    content = {}
    for key, value in values.items():
        *sections, name = key.split(".")
        section = content
        for part in sections:
            section = section.setdefault(part, {})
        section[name] = value
    return json.dumps(content)


def given_to_worker(home, **fields):
    """The launch, its settings and its instructions."""
    task = task_for(claude, home, access="write", model="sonnet", **fields)
    launch, text = claude.launch(task), task.scratch / "instructions.md"
    return launch, json.loads((task.scratch / SECRETS_FILE).read_text()), text.read_text() if text.exists() else ""


def test_each_key_is_decided_once_with_a_reason():
    table = tomllib.loads(Path(claude_settings.__file__).with_suffix(".toml").read_text())
    entries = [entry for group in table.values() for entry in group]
    assert table.keys() == {"kept", "narrowed", "dropped"}
    assert all(entry["reason"] for entry in entries)
    assert sum(len(entry["keys"]) for entry in entries) == len(DECISIONS)


def test_kept_keys_arrive_and_dropped_or_unknown_ones_do_not(home):
    plain = given_to_worker(home)[1]
    dropped = [key for key, entry in DECISIONS.items() if entry["decision"] == "dropped"]
    home.write(".claude/settings.json", nested(dict.fromkeys([*dropped, "new", "sandbox.new"], "sample")))
    launch, given_settings, _ = given_to_worker(home)
    assert ("sample" in json.dumps(given_settings), given_settings.keys()) == (False, plain.keys())
    assert [key for key in dropped if DECISIONS[key].get("notice") and key not in " ".join(launch.notices)] == []

    kept = {key: SAMPLES[entry["type"]] for key, entry in DECISIONS.items() if entry["decision"] == "kept"}
    home.write(".claude/settings.json", nested(kept))
    task = task_for(claude, home, access="write", model="")
    assert claude_settings.kept(claude_settings.load(task)) == json.loads(nested(kept))


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(st.sampled_from([key for key in DECISIONS if DECISIONS[key]["decision"] != "dropped"]), JSON))
def test_no_settings_open_the_sandbox(home, values):
    home.write(".claude/settings.json", nested(values))
    given_settings = given_to_worker(home)[1]
    assert given_settings["sandbox"]["filesystem"]["allowWrite"] == []
    assert given_settings["sandbox"]["network"] == {"deniedDomains": ["*"]}
    assert all(rule.startswith("Read") for rule in given_settings["permissions"]["allow"])


def test_an_untrusted_project_cannot_redirect_requests_or_run_code(home):
    home.write(".claude.json", "{}")
    env = {"ANTHROPIC_BASE_URL": "http://other.invalid", "BASH_ENV": "a.sh", "STAGE": "test"}
    content = json.dumps({"env": env, "apiKeyHelper": "./key.sh"})
    home.commit({".claude/settings.json": content, ".claude/settings.local.json": content, "key.sh": ""})
    launch, given_settings, _ = given_to_worker(home)
    assert {name for name in env if launch.env.get(name) == env[name]} == {"STAGE"}
    assert "apiKeyHelper" not in given_settings
    assert "trust that folder" in launch.notices[0]

    home.git("rm", "--cached", ".claude/settings.local.json")
    launch, given_settings, _ = given_to_worker(home)
    assert {name for name in env if launch.env.get(name) == env[name]} == {"STAGE", "ANTHROPIC_BASE_URL"}
    assert f"{home.repo}/key.sh" in given_settings["sandbox"]["filesystem"]["denyWrite"]


def test_a_worktree_gets_the_files_that_git_ignores_in_the_main_checkout(home):
    home.commit({"CLAUDE.md": "SHARED"})
    home.write(home.repo / "CLAUDE.local.md", "PERSONAL")
    home.write(home.repo / ".claude/settings.local.json", nested({"permissions.deny": ["Read(/keys/**)"]}))
    home.git("worktree", "add", "--detach", tree := home.root / "tree")
    _, given_settings, text = given_to_worker(home, cwd=tree)
    assert (text.count("SHARED"), text.count("PERSONAL")) == (1, 1)
    assert {f"Read(/{root}/keys/**)" for root in (tree, home.repo)} < {*given_settings["permissions"]["deny"]}


def test_an_instruction_file_cannot_bring_in_what_is_denied_or_outside(home):
    home.write(".claude/settings.json", nested({"permissions.deny": ["Read(.env)"]}))
    home.commit({"CLAUDE.md": "OPEN @CLAUDE.md @AGENTS.md @app/.env", "AGENTS.md": "ALSO", "app/.env": "PRIVATE"})
    (home.repo / "CLAUDE.local.md").symlink_to(home.write("notes", "PRIVATE"))
    text = given_to_worker(home)[2]
    assert [text.count(word) for word in ("OPEN", "ALSO", "PRIVATE")] == [1, 1, 0]
    assert home.repo / "AGENTS.md" in claude.instruction_files(task_for(claude, home, access="read", model=""))


def test_only_commands_get_the_jobs_caches_and_no_project_moves_the_users(home):
    home.write(".claude/settings.json", '{"env": {"UV_CACHE_DIR": "/users"}}')
    home.write(home.repo / ".claude/settings.json", '{"env": {"UV_CACHE_DIR": "in-the-tree"}}')
    env = given_to_worker(home, shell_env={"UV_CACHE_DIR": "/job's $own"})[0].env
    in_shell = home.run("sh", "-c", '. "$CLAUDE_ENV_FILE"; echo "$UV_CACHE_DIR"', env=env).stdout
    assert (env["UV_CACHE_DIR"], in_shell) == ("/users", "/job's $own\n")


@pytest.mark.parametrize(
    ("own", "env", "used"),
    [
        ("opus", {}, "sonnet"),
        ("claude-opus-5-6[1m]", {}, "sonnet"),
        ("team-model", {}, "team-model"),
        ("team-model", {"ANTHROPIC_DEFAULT_SONNET_MODEL": "other"}, "sonnet"),
        ("claude-opus-5-6@1", {"CLAUDE_CODE_USE_VERTEX": "1"}, "claude-opus-5-6@1"),
        ("opus", {"CLAUDE_CODE_USE_BEDROCK": "1", "ANTHROPIC_DEFAULT_OPUS_MODEL": "profile"}, "opus"),
    ],
)
def test_the_users_model_stands_in_only_where_the_roles_has_no_name(own, env, used):
    assert claude_settings.model_for("sonnet", {"model": own}, env) == used
