import json
from pathlib import Path

import pytest

from rig.host import install_plugin
from rig.tfx import Result
from tfx_plugin import __version__

URL = "https://example.invalid/triflux.git"


@pytest.fixture
def release(home, clone):
    """Publishes a version at URL."""
    home.uninstall("codex")
    home.git("config", "--global", f"url.{clone.as_uri()}.insteadOf", URL)
    home.git("init", "--quiet", cwd=clone)

    def publish(version):
        manifest = json.loads((clone / ".claude-plugin/plugin.json").read_text())
        home.write(clone / ".claude-plugin/plugin.json", json.dumps(manifest | {"version": version}))
        home.write(clone / "tfx_plugin/__init__.py", f'__version__ = "{version}"\n')
        home.git("add", "--all", cwd=clone)
        home.git("commit", "--quiet", "--message", version, cwd=clone)

    publish(__version__)
    return publish


def stable(home, *args):
    return Result(home.run(home.path / ".local/bin/tfx", *args, "--json"))


def plugin_root(home):
    plugins = json.loads(home.run("claude", "plugin", "list", "--json").stdout)
    return Path(next(plugin["installPath"] for plugin in plugins if plugin["id"] == "triflux@triflux"))


def test_a_clone_is_pulled_and_a_new_launcher_gets_its_link(home, clone, release):
    home.git("clone", "--quiet", URL, home.root / "mine")
    home.run(home.root / "mine/bin/tfx", "setup", "--yes")
    home.write(clone / "bin/tfx-new", "#!/bin/sh\necho new\n")
    release("9.10.0")

    update = stable(home, "update")

    assert (update["origin"], update["before"], update["after"]) == ("clone", __version__, "9.10.0")
    assert stable(home, "version")["triflux"] == "9.10.0"
    assert home.run(home.path / ".local/bin/tfx-new").stdout == "new\n"
    assert stable(home, "update")["changes"] == []


@pytest.mark.extended
def test_the_stable_copy_follows_a_marketplace_whoever_updates_it(home, release):
    install_plugin(home, URL)
    home.run(plugin_root(home) / "bin/tfx", "setup", "--yes")
    release("9.9.0")

    assert stable(home, "update")["origin"] == "marketplace"
    assert stable(home, "version")["triflux"] == plugin_root(home).name == "9.9.0"

    release("9.10.0")
    home.run("claude", "plugin", "marketplace", "update", "triflux")
    home.run("claude", "plugin", "update", "triflux@triflux")
    home.run("claude", "-p", "hello")

    assert stable(home, "version")["triflux"] == "9.10.0"
