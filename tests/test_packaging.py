"""Every way to get triflux gives the same program: a plugin, a wheel, a git URL, the demo."""

import json
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from rig.home import PROJECT
from rig.replies import Write
from tfx_plugin import __version__

pytestmark = pytest.mark.slow

PIP = (sys.executable, "-I", "-m", "pip")
OFFLINE = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": Path(sys.prefix, "wheelhouse").as_uri()}


def succeed(home, *argv, **options):
    done = home.run(*argv, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def project_files(home, *paths):
    """What a commit of the working tree would hold."""
    listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", *paths)
    names = home.git("-c", "safe.directory=*", *listing, cwd=PROJECT).split("\0")
    return {name for name in names if (PROJECT / name).is_file()}


@pytest.fixture
def wheel(home):
    """Built by pip from a git URL, as `pip install git+…` does."""
    origin = home.root / "origin"
    for name in project_files(home):
        (origin / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(PROJECT / name, origin / name, follow_symlinks=False)
    for command in ("init --quiet", "add --all", "commit --quiet --message release"):
        home.git(*command.split(), cwd=origin)
    url = f"git+{origin.as_uri()}"
    succeed(home, *PIP, "wheel", "--no-deps", "--no-build-isolation", url, cwd=home.root, env=OFFLINE)
    shutil.rmtree(origin)
    return next(home.root.glob("*.whl"))


def test_an_install_does_the_job_and_carries_a_working_plugin(home, models, wheel):
    del home.env["TFX_PYTHON"]
    home.env |= OFFLINE
    venv = home.root / "venv"
    succeed(home, sys.executable, "-m", "venv", "--without-pip", venv)
    succeed(home, *PIP, "--python", venv, "install", "--no-compile", wheel)
    home.commit({"README": "broken\n"})
    models.codex.answers(Write("fixed.txt", "yes\n"), "fixed")

    task = ("auto", "fix the failing test", "--check", "test -f fixed.txt", "--json")
    run = json.loads(succeed(home, venv / "bin/tfx", *task))

    assert (run["status"], run["verified"], run["changed"]) == ("done", True, ["fixed.txt"])
    assert project_files(home, "tfx_plugin") <= set(zipfile.ZipFile(wheel).namelist())

    del home.env["PIP_FIND_LINKS"]
    succeed(home, venv / "bin/tfx", "setup", "--yes")

    staged = home.path / ".local/share/triflux/plugin"
    succeed(home, "claude", "plugin", "validate", "--strict", staged)
    assert all((staged / name).exists() for name in project_files(home, "bin", "hooks", "mods", "skills"))
    assert json.loads(succeed(home, staged / "bin/tfx", "update", "--json"))["origin"] == "wheel"
    assert not (staged.parent / "environments").exists()
    assert "`pip uninstall triflux`" in succeed(home, venv / "bin/tfx", "uninstall")


@pytest.mark.parametrize("target", [".", ".claude-plugin/plugin.json"])
def test_claude_code_accepts_the_plugin(home, target):
    succeed(home, "claude", "plugin", "validate", "--strict", PROJECT / target)


def test_the_plugin_and_the_package_have_one_version():
    assert json.loads((PROJECT / ".claude-plugin/plugin.json").read_text())["version"] == __version__


def test_the_shell_completes_tfx_under_any_name(home):
    (home.bin / "other-name").symlink_to(PROJECT / "bin/tfx")
    typed = {"_TFX_COMPLETE": "bash_complete", "COMP_WORDS": "tfx vers", "COMP_CWORD": "1"}

    assert succeed(home, "other-name", env=typed) == "plain,version\n"


def test_the_locks_name_no_registry_and_agree():
    runtime, dev, clis = (
        (PROJECT / name).read_text()
        for name in ("requirements/runtime.txt", "requirements/dev.txt", "tests/clis/package-lock.json")
    )
    pin = re.compile(r"^\S+==\S+", re.M)

    assert "://" not in runtime + dev
    assert '"resolved"' not in clis
    assert set(pin.findall(runtime)) <= set(pin.findall(dev))


def test_the_demo_shows_a_failure_a_receipt_and_a_diff_and_leaves_the_home_alone(home):
    before = set(home.path.rglob("*"))

    done = home.run(sys.executable, PROJECT / "scripts/demo.py", env={"PYTHONPATH": str(PROJECT / "tests")})

    assert done.returncode == 0, done.stdout + done.stderr
    assert "FAILED" in done.stderr
    assert re.search(r"SCRIPTED.*averages.*\+    if len\(ordered\) % 2", done.stdout, re.S)
    assert set(home.path.rglob("*")) == before
