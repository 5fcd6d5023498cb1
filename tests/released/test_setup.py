"""What the release installed, and the settings that it was given."""

import json

import pytest

from rig.released import losses
from rig.tfx import CHECK, TFX, Result, fix

SETTINGS = '{\n\t"model":  "opus",\n\t"statusLine": {"type": "command", "command": "echo my own line"}\n}'


def contents(folder):
    """Every file and link, with its mode."""
    return {
        str(path.relative_to(folder)): (
            path.lstat().st_mode,
            path.readlink() if path.is_symlink() else path.read_bytes(),
        )
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }


def status_line(home):
    command = json.loads((home.path / ".claude/settings.json").read_text())["statusLine"]["command"]
    event = json.dumps({"session_id": "s", "context_window": {"used_percentage": 49}})
    return home.run("sh", "-c", command, stdin=event).stdout


@pytest.fixture
def original(old, home):
    """The user's files as they were before the release's setup."""
    home.write(".claude/settings.json", SETTINGS).chmod(0o640)
    home.write(".claude/scripts/tfx-route.sh", "#!/bin/sh\necho my own\n").chmod(0o755)
    home.write(".codex/gpt6_luna_low.config.toml", 'model = "mine"\n')
    before = contents(home.path)
    assert old("setup", "--yes", "--mods", "--status-line", "both")["applied"]
    assert contents(home.path)[".claude/settings.json"] != before[".claude/settings.json"]
    return before


def test_uninstall_gives_back_the_files_that_the_release_changed(tfx, home, original):
    assert tfx("uninstall", "--yes").exit_code == 0

    assert contents(home.path) == original


def test_setup_over_the_release_keeps_the_users_choices_and_the_way_back(tfx, home, original):
    settings = json.loads((home.path / ".claude/settings.json").read_text())

    assert tfx("setup", "--yes").exit_code == 0

    assert json.loads((home.path / ".claude/settings.json").read_text())["enabledPlugins"] == settings["enabledPlugins"]
    assert "my own line" in status_line(home) and "49" in status_line(home)
    installed = home.path / ".local/bin/tfx"
    assert installed.read_bytes() == TFX.read_bytes()
    assert Result(home.run(installed, "uninstall", "--yes", "--json")).exit_code == 0
    assert contents(home.path) == original


def test_doctor_finds_no_problem_in_what_the_release_installed(old, tfx, home, original):
    home.uninstall("gemini")
    assert old("doctor")["healthy"]

    report = tfx("doctor")

    assert [found for found in report["findings"] if found["level"] == "problem"] == []
    assert (report["healthy"], report.exit_code) == (True, 0)


def test_synced_mcp_servers_are_still_known_as_ours_and_taken_out_again(old, tfx, home):
    home.env["DOCS_TOKEN"] = "made-up"
    files = [home.path / name for name in (".claude.json", ".codex/config.toml", ".gemini/settings.json")]
    before = [file.read_text() for file in files]
    old("mcp", "add", "handbook", "--url", f"{home.env['HTTPS_PROXY']}/mcp", "--bearer", "DOCS_TOKEN")
    assert old.text("mcp", "add", "finder", "--cli", "codex", "--env", "DOCS_TOKEN", "--", "cat", "-u").returncode == 0
    assert all("handbook" in file.read_text() for file in files)

    assert losses(old("mcp", "list"), tfx("mcp", "list")) == []
    tfx("mcp", "remove", "finder")
    assert "finder" not in files[1].read_text() and "handbook" in files[1].read_text()
    tfx("uninstall", "--yes")
    # Claude Code rewrites its own file, so that one cannot be compared.
    assert [file.read_text() for file in files[1:]] == before[1:]
    assert "handbook" not in files[0].read_text()


def test_profiles_settings_and_approvals_still_decide_a_run(old, tfx, home, models):
    old("profile", "set", "mine", "--model", "gpt-6-luna", "--effort", "low")
    old.configure(
        '[lanes.own]\ncli = "codex"\nprofile = "mine"\n[roles.writer]\nlanes = ["claude", "own"]\n'
        '[limits]\nstall_seconds = 3600\n[hud]\nwarn_percent = 90\n[effort]\nExplore = "low"\n'
    )
    home.write(".config/triflux/machine-profile.env", "TFX_DISABLE_CLAUDE=1\n")
    home.commit({".triflux/config.toml": f'check = "{CHECK}"\n[roles.executor]\nlanes = ["own"]\n'})
    old("approve")
    old("remote", "add", "desk", "--address", "me@desk.invalid", "--dir", "/srv", "--alias", "big")
    hosts = home.path / ".config/triflux/hosts.json"
    known = json.loads(hosts.read_text())

    assert losses(old("profile", "list"), tfx("profile", "list")) == []
    tfx("remote", "add", "lap", "--address", "me@lap.invalid")
    assert losses(known, json.loads(hosts.read_text())) == []
    models.codex.answers(fix(home), "Fixed.")
    run = tfx("auto", "fix the sum")

    assert (run["verified"], run["check"]["command"]) == (True, CHECK)
    assert run.jobs("lane", "model", "effort") == [("own", "gpt-6-luna", "low")]
    assert tfx("auto", "describe it", "--role", "writer").jobs("lane") == ["own"]
