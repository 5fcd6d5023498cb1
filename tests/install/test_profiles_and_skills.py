import pytest


def test_a_changed_profile_keeps_its_file_and_reaches_the_wire(tfx, home, models):
    text = b'\xef\xbb\xbf# mine\r\nmodel = "gpt-6-sol"  # cheap\r\n\r\n[features]\r\napps = false\r\n'
    path = home.write(".codex/gpt61_sol_high.config.toml", text)

    changed = tfx("profile", "set", "GPT6_sol_high", "--model", "gpt-6.2-sol", "--effort", "LOW")
    tfx("auto", "--cli", "codex", "fix calc.py")

    assert "executor" in changed["roles"]
    assert path.read_bytes().replace(b'model_reasoning_effort = "low"\r\n', b"") == text.replace(b"6-sol", b"6.2-sol")
    body = models.codex.requests[0].body
    assert (body["model"], body["reasoning"]["effort"]) == ("gpt-6.2-sol", "low")

    saved = path.read_bytes()
    assert (home.path / tfx("profile", "remove", "gpt61_sol_high")["backup"]).read_bytes() == saved
    assert tfx("profile", "show", "gpt61_sol_high")["model"] == "gpt-6.1-sol"


def test_a_profile_of_ones_own_is_listed_and_cannot_be_removed_while_in_use(tfx):
    tfx("profile", "set", "local", "--model", "qwen")
    tfx.configure('[roles.writer]\nlanes = ["codex:local"]\n')

    assert tfx("profile", "list")["profiles"][-1]["roles"] == ["writer"]
    assert "in use by writer" in tfx("profile", "remove", "local")["error"]["message"]


@pytest.mark.parametrize("args", ["set ../x --model m", "set new --effort low", "set max", "show nope", "remove max"])
def test_misuse_writes_nothing(tfx, home, args):
    assert tfx("profile", *args.split()).exit_code == 2
    assert not list(home.path.rglob("*.config.toml"))


def test_setup_writes_no_file_beside_an_old_table_which_would_stop_codex(tfx, home):
    home.uninstall("claude")
    with (home.path / ".codex/config.toml").open("a") as config:
        config.write('[profiles.gpt61_sol_high]\nmodel = "gpt-6.1-sol"\n')

    assert tfx("setup", "--yes").noticed("[profiles.gpt61_sol_high]")
    assert tfx("auto", "--cli", "codex", "--role", "code-reviewer", "look")["status"] == "done"


def test_list_shows_our_skills_and_the_users(tfx, home):
    home.write(
        ".claude/skills/tdd/SKILL.md", "\ufeff---\r\ndescription: >-\r\n  Test first,\r\n  then code.\r\n---\r\n"
    )
    home.write(home.repo / ".claude/skills/bare/SKILL.md", "No header.")

    skills = {skill["name"]: (skill["source"], skill["description"]) for skill in tfx("list")["skills"]}

    assert skills["tfx-auto"][0] == "triflux"
    assert (skills["tdd"], skills["bare"]) == (("user", "Test first, then code."), ("project", ""))
