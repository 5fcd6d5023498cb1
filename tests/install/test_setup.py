import json
import os
import signal

import pytest

from rig.home import until
from rig.host import install_plugin
from rig.replies import Hang
from rig.terminal import Terminal
from rig.tfx import TFX, Result

OWN_LINE = {"type": "command", "command": "echo my own line"}
UNTIDY = (
    b'\xef\xbb\xbf{\r\n\t"model":  "opus",\r\n\t"n": 1.50, "env": {"A": "\\u00e9"},\r\n\t"enabledPlugins": { }\r\n}'
)


def contents(folder):
    """Every file, link and folder, with its mode."""
    return {
        str(path.relative_to(folder)): (
            path.lstat().st_mode,
            path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes(),
        )
        for path in folder.rglob("*")
    }


def settings(home):
    return json.loads((home.path / ".claude/settings.json").read_bytes())


def status_line(home):
    event = json.dumps({"session_id": "s", "context_window": {"used_percentage": 49}})
    return home.run("sh", "-c", settings(home)["statusLine"]["command"], stdin=event).stdout


def test_setup_twice_then_uninstall_leaves_every_byte_as_it_was(tfx, home):
    real = home.write("dotfiles/settings.json", UNTIDY)
    real.chmod(0o640)
    home.write(".claude/scripts/tfx-route.sh", "#!/bin/sh\necho the Node one\n").chmod(0o755)
    (home.path / ".claude/settings.json").symlink_to(real)
    (home.path / ".local/bin").mkdir(parents=True)
    (home.path / ".local/bin/tfx").symlink_to("../lib/node_modules/triflux/tfx.mjs")
    home.write(".codex/gpt6_luna_low.config.toml", 'model = "mine"\n')
    before = contents(home.path)

    first = tfx("setup", "--yes", "--mods")
    after = contents(home.path)
    second = tfx("setup", "--yes", "--mods")

    assert (first["applied"], second["changes"]) == (True, [])
    assert contents(home.path) == after
    assert after[".claude/settings.json"] == before[".claude/settings.json"]
    assert after[".codex/gpt6_luna_low.config.toml"] == before[".codex/gpt6_luna_low.config.toml"]
    mode, text = after["dotfiles/settings.json"]
    assert mode & 0o777 == 0o640
    assert text.startswith(UNTIDY[: UNTIDY.index(b"{ }")])
    assert b"\n" not in text.replace(b"\r\n", b"")
    assert "ctx" in status_line(home)
    assert "error: job not found" in str(home.run(home.path / ".claude/scripts/tfx-route.sh", "--job-status", "x"))

    done = home.run(home.path / ".local/bin/tfx", "uninstall", "--yes")

    assert done.returncode == 0, done.stderr
    assert contents(home.path) == before


def test_a_new_user_gets_a_plugin_that_claude_code_loads_from_a_clean_copy(home, models, clone):
    (home.root / "linked home").symlink_to(home.path)
    home.env["HOME"] = str(home.root / "linked home")
    assert home.run(clone / "bin/tfx", "setup", "--yes").returncode == 0
    clone.rename(home.root / "gone")

    home.run("claude", "-p", "/tfx-doctor")

    assert ".local/share/triflux/plugin/skills/tfx-doctor" in models.claude.requests[0].prompt
    assert not list(home.path.rglob(".env"))
    again = Result(home.run(home.path / ".local/bin/tfx", "setup", "--json"))
    assert (again["changes"], again.noticed("marketplace")) == ([], False)
    assert "ctx" in status_line(home)


def test_nothing_changes_until_the_user_agrees(tfx, home):
    before = contents(home.path)

    previews = [tfx("setup"), tfx("setup", "--dry-run")]

    assert all(preview["changes"] and not preview["applied"] for preview in previews)
    assert contents(home.path) == before

    terminal = Terminal(home, "sh", "-c", f"{TFX} setup; {TFX} uninstall; sleep 60")
    terminal.shows("Go ahead?")
    terminal.press("y", "Enter")
    until(lambda: terminal.screen().count("Go ahead?") == 2)
    assert "statusLine" in settings(home)
    terminal.press("y", "Enter")
    terminal.shows("Uninstalled")
    assert contents(home.path) == before


def test_an_own_status_line_is_kept_unless_asked_and_comes_back(tfx, home):
    home.uninstall("codex")
    original = home.write(".claude/settings.json", json.dumps({"statusLine": OWN_LINE})).read_bytes()

    assert tfx("setup", "--yes").noticed("--status-line both")
    assert settings(home)["statusLine"] == OWN_LINE

    tfx("setup", "--yes", "--status-line", "both")
    assert tfx("setup", "--yes")["changes"] == []
    assert all(part in status_line(home) for part in ("my own line", "ctx"))

    tfx("setup", "--yes", "--status-line", "replace")
    assert "my own line" not in status_line(home)

    tfx("uninstall", "--yes")
    assert (home.path / ".claude/settings.json").read_bytes() == original


def test_what_the_user_changed_after_setup_survives_uninstall(tfx, home):
    home.write(".claude/settings.json", '{"model": "opus"}')
    tfx("setup", "--yes")
    edited = settings(home) | {"model": "haiku"}
    edited["enabledPlugins"]["other@market"] = True
    edited["statusLine"]["padding"] = 1
    home.write(".claude/settings.json", json.dumps(edited, indent=4))
    tfx("profile", "set", "gpt6_luna_low", "--effort", "high")
    tfx("auto", "explain calc.py")

    assert tfx("uninstall", "--yes").noticed("gpt6_luna_low.config.toml stays")

    expected = {"model": "haiku", "enabledPlugins": {"other@market": True}}
    assert (home.path / ".claude/settings.json").read_text() == json.dumps(expected, indent=4)
    assert tfx("profile", "show", "gpt6_luna_low")["effort"] == "high"
    assert len(tfx("status")["runs"]) == 1
    tfx("uninstall", "--yes", "--purge")
    assert not home.state.exists()


@pytest.mark.parametrize("text", ['{"model": "opus",}', "[]", '{"enabledPlugins": []}', '{"a": 1}'.encode("utf-16")])
def test_settings_that_do_not_parse_stop_setup_before_any_change(tfx, home, text):
    home.write(".claude/settings.json", text)
    before = contents(home.path)

    refusal = tfx("setup", "--yes")

    assert (refusal.exit_code, "settings.json" in refusal["error"]["message"]) == (2, True)
    assert contents(home.path) == before


def test_records_of_another_shape_read_as_empty(tfx, home):
    home.write(".local/share/triflux/plugin/origin.json", '{"version": 1}')
    home.write(".claude/plugins/known_marketplaces.json", '{"triflux": 3}')
    home.write(".claude/plugins/installed_plugins.json", '{"version": 1, "plugins": {"a@b": {"installPath": "/a"}}}')

    assert "install triflux@triflux" in [change["summary"] for change in tfx("setup")["changes"]]


def test_a_failed_setup_can_be_undone(tfx, home):
    home.stand_in("claude", "import sys\nprint('2.1.100')\nsys.exit('--version' not in sys.argv and 'disk full')")
    before = contents(home.path)

    assert "2.1.287" in tfx("setup", "--yes", "--mods")["error"]["message"]
    assert "disk full" in tfx("setup", "--yes")["error"]["message"]
    tfx("uninstall", "--yes")

    assert contents(home.path) == before


def test_a_marketplace_that_the_user_added_stays_theirs(tfx, home, clone):
    install_plugin(home, clone)
    before = contents(home.path)

    assert tfx("setup", "--yes", "--mods").noticed("marketplace that you added")
    assert settings(home)["extraKnownMarketplaces"]["triflux"]["source"]["path"] == str(clone)
    assert tfx("uninstall", "--yes").noticed("triflux@triflux stays installed")

    assert contents(home.path) == before


def test_a_running_job_holds_off_uninstall_and_killing_it_harms_no_vendors_settings(tfx, home, models):
    tfx("setup", "--yes")
    with (home.path / ".codex/config.toml").open("a") as config:
        config.write('[mcp_servers.mine]\ncommand = "true"\n')
    files = [home.path / name for name in (".codex/config.toml", ".claude/settings.json", ".gemini/settings.json")]
    before = [path.read_bytes() for path in files]
    models.codex.answers(Hang())
    run = tfx("auto", "--async", "--cli", "codex", "review calc.py")
    until(lambda: models.codex.requests)

    assert tfx("uninstall", "--yes").exit_code == 75
    os.kill(tfx("status", run["id"])["pid"], signal.SIGKILL)

    assert tfx("wait", run["id"])["status"] == "lost"
    assert [path.read_bytes() for path in files] == before
