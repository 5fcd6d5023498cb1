"""bin/tfx, on a copy of the plugin whose `tfx` only reports how it was started."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rig.home import PROJECT, until

pytestmark = pytest.mark.slow

WHEELHOUSE = Path(sys.prefix, "wheelhouse")
REPORTER = """
import json, os, sys
import click

def main():
    print(json.dumps({"argv": sys.argv, "stdin": sys.stdin.read(), "env": dict(os.environ),
                      "click": click.__file__, "prefix": sys.prefix, "bytecode": __spec__.cached}))
    sys.exit(int(os.environ.get("EXIT", 0)))
"""


@pytest.fixture
def plugin(home):
    """The copy's folder. It requires click alone, which keeps each build short."""
    assert WHEELHOUSE.exists(), "the wheelhouse is missing: run scripts/test"
    del home.env["TFX_PYTHON"]
    home.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": WHEELHOUSE.as_uri()}
    root = home.root / "a plugin's folder"
    for name in ("bin", "launcher", "tfx_plugin/state"):
        shutil.copytree(PROJECT / name, root / name, ignore=shutil.ignore_patterns("__pycache__"))
    click = re.search(r"^click==.*\n(?: .*\n)+", (PROJECT / "requirements/runtime.txt").read_text(), re.M)
    home.write(root / "requirements/runtime.txt", click[0])
    home.write(root / "tfx_plugin/__init__.py", "")
    home.write(root / "tfx_plugin/cli/main.py", REPORTER)
    return root


@pytest.fixture
def uv(home):
    (home.bin / "uv").symlink_to(Path(sys.prefix, "bin/uv"))
    home.write(".config/uv/uv.toml", f"no-index = true\nfind-links = [{json.dumps(str(WHEELHOUSE))}]\n")


def report(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def start(home, plugin):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([plugin / "bin/tfx"], env=home.env, text=True, **pipes)


def only_programs(home, *names):
    """A PATH with the throwaway user's own programs and these."""
    for name in ("cksum", *names):
        (home.bin / name).symlink_to(shutil.which(name))
    return {"PATH": str(home.bin)}


def test_the_first_use_builds_with_pip_and_leaves_the_callers_world_alone(home, plugin):
    home.write(home.repo / "click.py", "raise SystemExit('the wrong click')")
    home.write(home.repo / "click-99.dist-info/METADATA", "Name: click\nVersion: 99\n")
    home.write(".config/pip/pip.conf", "[install]\nuser = true\n")
    (home.bin / "far").symlink_to(plugin / "bin/tfx")
    (home.bin / "near").symlink_to("far")
    del home.env["LANG"]
    home.env |= {"PYTHONPATH": str(home.repo), "PYTHONDONTWRITEBYTECODE": "1", "VIRTUAL_ENV": "/gone"}
    home.env |= {"folder": "mine", "python": "mine", "PWD": str(home.repo)}
    arguments = ["auto", "it's $(two)\nlines", ""]

    first = home.run("../bin/near", *arguments, stdin="the task")
    again = home.run("near", env={"EXIT": "75"})

    seen = report(first)
    assert "with pip" in first.stderr
    assert (Path(seen["argv"][0]).name, seen["argv"][1:], seen["stdin"]) == ("tfx", arguments, "the task")
    assert seen["click"].startswith(str(home.path / ".local/share/triflux"))
    assert {name: value for name, value in seen["env"].items() if name not in ("SHLVL", "_")} == home.env
    assert Path(seen["bytecode"]).exists()
    assert (again.returncode, again.stderr) == (75, "")


def test_first_uses_at_once_build_once(home, plugin, uv):
    launches = [start(home, plugin) for _ in range(3)]
    progress = "".join(launch.communicate(timeout=120)[1] for launch in launches)

    assert [launch.returncode for launch in launches] == [0, 0, 0], progress
    assert progress.count("with uv") == 1


def test_a_killed_first_use_is_begun_again(home, plugin, uv):
    real_uv = (home.bin / "uv").readlink()
    home.stand_in("uv", f"import time\nopen({str(home.root / 'installing')!r}, 'w')\ntime.sleep(60)")
    launch = start(home, plugin)
    until((home.root / "installing").exists)
    for process in home.processes():
        process.kill()
    launch.communicate()
    home.uninstall("uv")
    (home.bin / "uv").symlink_to(real_uv)

    assert report(home.run(plugin / "bin/tfx"))["click"].startswith(str(home.path))


def test_a_new_lock_or_a_vanished_python_brings_a_new_build(home, plugin, uv):
    home.env["XDG_DATA_HOME"] = str(home.root / "data")
    home.write(home.repo / "uv.toml", "not for triflux to read")
    old = report(home.run(plugin / "bin/tfx"))["prefix"]
    with (plugin / "requirements/runtime.txt").open("a") as lock:
        lock.write("# updated\n")
    new = report(home.run(plugin / "bin/tfx"))["prefix"]
    python = Path(new, "bin/python")
    python.unlink()
    python.symlink_to("/gone/python3")

    assert report(home.run(plugin / "bin/tfx"))["prefix"] == new != old
    assert new.startswith(str(home.root / "data/triflux"))


def test_a_version_managers_python_is_taken_only_if_there_is_no_other(home):
    managed = home.write(".pyenv/shims/python3", "#!/bin/sh\ncase $3 in *base_prefix*) exit 1 ;; esac\n")
    system = home.write("system/python3", "#!/bin/sh\n")
    for python in (managed, system):
        python.chmod(0o755)

    def found(*pythons):
        script = f". {PROJECT}/launcher/trusted_path.sh; . {PROJECT}/launcher/python.sh; find_python"
        path = ":".join(str(python.parent) for python in pythons)
        return home.run("/bin/sh", "-c", script, env={"PATH": path}).stdout.strip()

    assert (found(managed, system), found(managed)) == (str(system), str(managed))


def test_an_old_python3_is_passed_over_and_a_warm_start_needs_neither(home, plugin, uv):
    path = only_programs(home)
    home.stand_in("python3", "raise SystemExit(1)")
    error = json.loads(home.run(plugin / "bin/tfx", "version", "--json", env=path).stdout)["error"]
    assert "Python 3.11" in error["message"]

    (home.bin / "python3.19").symlink_to(sys.executable)
    built = report(home.run(plugin / "bin/tfx", env=path))
    home.uninstall("python3", "python3.19", "uv")

    assert report(home.run(plugin / "bin/tfx", env=path))["prefix"] == built["prefix"]


@pytest.mark.skipif(sys.platform != "linux", reason="hides folders with bubblewrap")
def test_a_python_without_pip_or_ensurepip_is_told_what_to_install(home, plugin):
    folders = [
        Path(found).parent
        for module in ("pip", "ensurepip")
        if (found := home.run("python3", "-I", "-c", f"import {module} as m; print(m.__file__)").stdout)
    ]
    hidden = [word for folder in folders for word in ("--tmpfs", folder)]

    done = home.run("bwrap", "--dev-bind", "/", "/", *hidden, plugin / "bin/tfx", "version", "--json")

    assert "apt install python3-venv" in json.loads(done.stdout)["error"]["fix"]


def test_a_package_that_differs_from_its_hash_is_refused_and_nothing_is_left_ready(home, plugin, uv):
    lock = plugin / "requirements/runtime.txt"
    lock.write_text(re.sub(r"sha256:\w+", "sha256:" + "0" * 64, lock.read_text()))

    as_json = home.run(plugin / "bin/tfx", "version", "--json")
    as_text = home.run(plugin / "bin/tfx", "auto", "--", "--json")

    error = json.loads(as_json.stdout)["error"]
    assert "hash mismatch" in Path(error["message"].split()[-1]).read_text().lower()
    assert (as_json.returncode, as_text.returncode, as_text.stdout) == (1, 1, "")
    assert error["fix"] in as_text.stderr
    assert "Traceback" not in as_text.stderr


@pytest.mark.parametrize(
    ("variable", "value"),
    [("TFX_PYTHON", "/gone/python"), ("TFX_PYTHON", "bare/bin/python"), ("XDG_DATA_HOME", "/dev/null/data")],
)
def test_a_bad_setting_is_named_in_the_fix(home, plugin, variable, value):
    home.run(sys.executable, "-m", "venv", "--without-pip", "bare")

    done = home.run(plugin / "bin/tfx", "version", "--json", env={variable: value})

    assert done.returncode == 1
    assert variable in json.loads(done.stdout)["error"]["fix"]


def test_tfx_python_builds_nothing(home, plugin):
    seen = report(home.run(plugin / "bin/tfx", env={"TFX_PYTHON": sys.executable}))

    assert seen["prefix"] == sys.prefix
    assert not (home.path / ".local").exists()


def test_a_read_only_plugin_keeps_its_bytecode_in_the_data_folder(home, plugin, uv):
    home.run("chmod", "-R", "a-w", plugin)
    # Modes do not hold root back.
    mount = ("bwrap", "--dev-bind", "/", "/", "--ro-bind", plugin, plugin) if os.geteuid() == 0 else ()
    done = home.run(*mount, plugin / "bin/tfx")
    home.run("chmod", "-R", "u+w", plugin)

    bytecode = Path(report(done)["bytecode"])
    assert bytecode.exists()
    assert bytecode.is_relative_to(home.path / ".local/share/triflux")


@pytest.mark.extended
def test_the_hubs_packages_wait_for_the_hub_and_no_python_of_the_project_is_started(home, plugin, uv):
    shutil.copy(PROJECT / "requirements/runtime.txt", plugin / "requirements")
    home.write(home.repo / ".venv/bin/python3", f"#!/bin/sh\n: >{home.root}/ran\n").chmod(0o755)
    home.env["PATH"] = f"{home.repo}/.venv/bin:{home.env['PATH']}"

    built = home.run(plugin / "bin/tfx", "--build-only")
    assert (built.returncode, built.stdout) == (0, ""), built.stderr
    python = Path(report(home.run(plugin / "bin/tfx", "hub", "status"))["prefix"], "bin/python")
    assert home.run(python, PROJECT / "launcher/start.py", "run", "", "--help").returncode == 0
    assert home.run(python, "-c", "import jsonschema, rich, websockets").returncode == 0
    assert home.run(python, "-c", "import pydantic").returncode == 1

    assert "the hub needs" in home.run(plugin / "bin/tfx", "hub", "start").stderr
    assert home.run(python, "-c", "import mcp, starlette, uvicorn").returncode == 0
    assert home.run(plugin / "bin/tfx", "hub", "start").stderr == ""
    assert not (home.root / "ran").exists()
