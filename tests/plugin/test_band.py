"""The usage band, in the real Claude Code."""

import json
import shutil

import pytest

from rig.home import PROJECT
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
