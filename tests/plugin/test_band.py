"""The usage band, in the real Claude Code."""

import json
import re
import shutil

import pytest

from rig import host, plans
from rig.home import PROJECT, until
from rig.tfx import TFX
from tfx_plugin import __version__

MOD = PROJECT / "mods/triflux"


@pytest.fixture
def mod(home):
    """A copy, since Claude Code writes type declarations into a mod that it loads."""
    return shutil.copytree(MOD, home.root / "mod")


@pytest.mark.parametrize("check", ["test", "validate --strict"])
def test_the_mod_passes_claude_codes_own(home, mod, check):
    done = home.run("claude", "plugin", *check.split(), mod)

    assert done.returncode == 0, done.stdout + done.stderr


def test_the_mod_and_the_package_have_one_version():
    assert json.loads((MOD / ".claude-plugin/plugin.json").read_text())["version"] == __version__


def test_a_session_without_a_screen_claims_no_band(home, models, mod):
    done = home.run("claude", "-p", "hello", "--plugin-dir", mod)

    assert done.stdout.strip() == "ok"
    assert not (home.path / ".claude/cache/triflux/claude-band").exists()


@pytest.mark.extended
def test_the_hud_drops_its_claude_row_only_while_the_band_is_shown(home, models):
    plans.subscribe(home, models)
    for command in ((TFX, "setup", "--mods", "--yes"), ("codex", "exec", "hello")):
        done = home.run(*command)
        assert done.returncode == 0, done.stdout + done.stderr
    tui = host.open_tui(home)

    def rows():
        """The usage rows above the prompt, and those below it."""
        above, _, below = tui.screen().rpartition("❯")
        return [re.findall(r"^ *([cx] 5h \d+%) \S+ · 1w", part, re.MULTILINE) for part in (above, below)]

    tui.type("hello")
    until(lambda: rows() == [["c 5h 31%"], ["x 5h 12%"]])

    tui.press("C-x", "C-a")
    until(lambda: rows() == [[], ["c 5h 31%", "x 5h 12%"]], seconds=15)

    tui.press("C-x", "C-a")
    until(lambda: rows() == [["c 5h 31%"], ["x 5h 12%"]], seconds=15)
