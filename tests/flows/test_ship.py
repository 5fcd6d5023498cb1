"""Releases of a small copy of triflux: its real manifests and build backend, with a test suite of one line."""

import json
import sys
from pathlib import Path

import pytest

from rig.home import PROJECT
from tfx_plugin import __version__, release
from tfx_plugin.state.errors import Misuse, TfxError

MANIFESTS = (".claude-plugin/plugin.json", "mods/triflux/.claude-plugin/plugin.json")
PYPROJECT = """[project]\nname = "triflux"\ndynamic = ["version"]
[tool.hatch]\nversion.path = "tfx_plugin/__init__.py"\nbuild.targets.wheel.packages = ["tfx_plugin"]"""


def commit_script(home, name, line):
    home.write(home.repo / name, f"#!/bin/sh\n{line}\n").chmod(0o755)
    home.commit({})


def loop_status(home):
    return [home.git(*args.split()) for args in ("status --porcelain --ignored", "show-ref", "worktree list")]


@pytest.fixture
def checkout(home):
    copied = {name: (PROJECT / name).read_text() for name in (*MANIFESTS, "tfx_plugin/__init__.py")}
    files = {name: text.replace(__version__, "1.2.3") for name, text in copied.items()}
    home.commit(files | {"pyproject.toml": PYPROJECT, "CHANGELOG.md": "# Changelog\n\n## 1.2.3\n\nOld.\n"})
    commit_script(home, "scripts/dev", f'shift; PATH={Path(sys.executable).parent} exec "$@"')
    home.git("tag", "v1.2.3")
    commit_script(home, ".ci/run", "grep 1.3.0 tfx_plugin/__init__.py")
    return home.repo


def test_a_dry_run_changes_nothing_and_a_release_pushes_nothing(tfx, home, checkout):
    home.git("init", "--bare", home.root / "origin")
    home.git("remote", "add", "origin", home.root / "origin")
    before = loop_status(home)
    assert (tfx("ship")["tag"], loop_status(home)) == ("v1.2.4", before)

    shipped = tfx("ship", "minor", "--execute")

    assert [Path(path).name for path in shipped["built"]] == [
        "triflux-1.3.0-py2.py3-none-any.whl",
        "triflux-1.3.0.tar.gz",
    ]
    assert {json.loads((checkout / name).read_text())["version"] for name in MANIFESTS} == {"1.3.0"}
    assert (checkout / "CHANGELOG.md").read_text() == "# Changelog\n\n## 1.3.0\n\n- work\n\n## 1.2.3\n\nOld.\n"
    assert home.git("describe", "--dirty") == "v1.3.0\n"
    assert not home.git("ls-remote", "origin")
    assert "nothing was committed" in tfx("ship")["error"]["message"]


@pytest.mark.parametrize(
    ("script", "line", "message"),
    [
        (".ci/run", "touch litter; exit 1", "the tests failed"),
        ("scripts/dev", "exit 1", "the build failed"),
        (".ci/run", 'touch "$(git rev-parse --git-common-dir)/index.lock"', "index.lock"),
    ],
)
def test_a_failure_leaves_the_checkout_as_it_was(home, checkout, script, line, message):
    commit_script(home, script, line)
    before = loop_status(home)
    with pytest.raises(TfxError, match=message):
        release.ship(release.plan(checkout, "minor"), print)
    assert loop_status(home) == before


def test_a_commit_made_during_the_tests_stops_the_release(home, checkout):
    commit_script(home, ".ci/run", f"git -C {checkout} commit --allow-empty --message meanwhile")
    with pytest.raises(TfxError, match="moved"):
        release.ship(release.plan(checkout, None), print)
    assert home.git("tag") == "v1.2.3\n"


def test_written_notes_are_kept_and_an_untagged_version_is_the_default(home, checkout):
    home.git("tag", "--delete", "v1.2.3")
    home.commit({"CHANGELOG.md": "\ufeff# Changelog\r\n\r\n## [unreleased]\r\nNew.\r\n## 1.2.3\r\n\r\nOld.\r\n"})
    assert release.plan(checkout, None).edits == {"CHANGELOG.md": "# Changelog\n\n## 1.2.3\n\nNew.\n\nOld.\n"}


def test_what_is_refused(home, checkout):
    for version, message in {"1.2.3": "released already", "1.0.0": "older", "1.3": "not a version"}.items():
        with pytest.raises(Misuse, match=message):
            release.plan(checkout, version)
    home.write(checkout / "draft", "")
    for folder, message in ((checkout, "uncommitted"), (home.path, "not its checkout")):
        with pytest.raises(Misuse, match=message):
            release.plan(folder, None)
