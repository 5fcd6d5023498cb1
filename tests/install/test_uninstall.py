"""What uninstall must take, and what it must leave."""

import json
import os
from pathlib import Path

import pytest

from rig.replies import Write
from rig.tfx import split_into
from tfx_plugin.install import changes, claude_settings


@pytest.fixture
def settings(home):
    return home.path / ".claude/settings.json"


def test_a_purge_leaves_a_worktree_with_unmerged_work(tfx, home, models):
    models.codex.answers(split_into("a", "b"), when="role of planner")
    for name in "ab":
        models.codex.answers(Write("calc.py", name), "Made it.", when=f"<task>\nmake {name}\n")
    (branch,) = tfx("auto", "build it", "--parallel", "2")["branches"]
    home.write(Path(branch["worktree"], "by hand"), "not committed\n")

    assert tfx("uninstall", "--purge", "--dry-run").noticed(branch["name"])
    assert tfx("uninstall", "--purge", "--yes").noticed(branch["name"])

    assert os.listdir(home.state) == ["worktrees"]
    assert '?? "by hand"' in home.git("status", "--short", cwd=branch["worktree"])
    assert home.git("show", f"{branch['name']}:calc.py") == "b\n"
    assert tfx("uninstall", "--purge", "--yes")["changes"] == []


def test_what_else_is_in_the_state_folder_goes_only_with_a_purge(tfx, home):
    home.uninstall("claude", "codex")
    tfx.configure("[hud]\nwarn_percent = 90\n")
    tfx("setup", "--yes")
    home.write(home.state / "a later feature/record", "the user's")

    assert tfx("uninstall", "--yes").noticed("history stays")
    assert os.listdir(home.state) == ["a later feature"]

    tfx("uninstall", "--yes", "--purge")
    assert not home.state.exists()


def test_entries_that_the_user_tuned_go_with_what_they_point_at_but_their_own_command_stays(tfx, home, settings):
    home.uninstall("codex")
    tfx("setup", "--yes")
    edited = json.loads(settings.read_text())
    edited["enabledPlugins"]["triflux@triflux"] = False
    edited["extraKnownMarketplaces"]["triflux"]["autoUpdate"] = True
    edited["statusLine"]["command"] = f"echo mine; {edited['statusLine']['command']}"
    settings.write_text(json.dumps(edited))

    result = tfx("uninstall", "--yes")

    assert json.loads(settings.read_text()) == {"statusLine": edited["statusLine"]}
    assert result.noticed("calls the HUD")


def test_a_link_to_settings_that_are_not_there_yet_leads_nowhere_again(home, settings):
    settings.parent.mkdir()
    settings.symlink_to("../dotfiles/settings.json")

    changes.load_record().change_setting(["ours"], 1)
    assert claude_settings.load() == {"ours": 1}
    changes.load_record().restore_settings()
    changes.load_record().remove_empty_folders()

    assert (settings.is_symlink(), (home.path / "dotfiles").exists()) == (True, False)


def test_hard_linked_settings_stay_one_file(home, settings):
    dotfile = home.write("dotfiles/settings.json", '{"model": "opus"}')
    settings.parent.mkdir()
    settings.hardlink_to(dotfile)

    changes.load_record().change_setting(["ours"], 1)
    assert json.loads(dotfile.read_text()) == {"model": "opus", "ours": 1}
    changes.load_record().restore_settings()

    assert (settings.samefile(dotfile), dotfile.read_text()) == (True, '{"model": "opus"}')


def test_a_projects_broken_settings_do_not_stop_it(tfx, home):
    home.write(home.repo / ".triflux/config.toml", "[broken")

    assert tfx("uninstall", "--yes").exit_code == 0
