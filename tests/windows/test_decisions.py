"""What triflux decides on Windows: folders, programs, sandboxes and the arguments of wt."""

import base64
import json
import os
import re
import sys

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from tfx_plugin.cli.wt import wt
from tfx_plugin.lanes import LaneJob, lane_for
from tfx_plugin.state import paths, programs
from tfx_plugin.state.errors import Misuse

NPM_SCRIPT = (
    'IF EXIST "%dp0%\\node.exe" (\r\n  SET "_prog=%dp0%\\node.exe"\r\n) ELSE (\r\n  SET "_prog=node"\r\n)\r\n\r\n'
    'endLocal & goto #_undefined_# 2>NUL || title %COMSPEC% & "%_prog%" --no-warnings=DEP0040 "%dp0%\\m\\a.js" %*\r\n'
)
NPM_PROGRAM = 'CALL :find_dp0\r\n"%dp0%\\m\\a.exe"   %*\r\n'
PNPM_SCRIPT = '@IF EXIST "%~dp0\\node.exe" (\r\n) ELSE (\r\n  node  "%~dp0\\..\\m\\a.js" %*\r\n)\r\n'


@pytest.fixture
def npm(windows, tmp_path, monkeypatch):
    folder = tmp_path / "Program Files"
    folder.mkdir()
    (folder / "node.exe").touch()
    monkeypatch.setenv("PATH", f".{os.pathsep}{folder}")
    return folder


def test_folders_are_the_same_from_every_shell(windows, monkeypatch):
    for name, value in {"APPDATA": "/roaming", "LOCALAPPDATA": "/local", "XDG_STATE_HOME": "/bash-only"}.items():
        monkeypatch.setenv(name, value)
    assert paths.user_config() == "/roaming/triflux/config.toml"
    assert (paths.state_dir(), paths.data_dir()) == ("/local/triflux/state", "/local/triflux/data")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (NPM_SCRIPT, ["{}/node.exe", "--no-warnings=DEP0040", "{}/m/a.js"]),
        (NPM_PROGRAM, ["{}/m/a.exe"]),
        (PNPM_SCRIPT, ["{}/node.exe", "{.parent}/m/a.js"]),
    ],
)
def test_a_shim_gives_way_to_what_it_runs(npm, text, expected):
    (npm / "codex").write_text("#!/bin/sh\n")
    (npm / "codex.cmd").write_text(text)

    @given(st.lists(st.text('a &|%^"\n;\\'), max_size=3))
    def keeps(words):
        assert programs.direct(["codex", *words]) == [*(word.format(npm) for word in expected), *words]

    keeps()


def test_any_other_batch_file_is_refused(npm):
    (npm / "codex.bat").write_text("@wrapper %*\r\n")
    with pytest.raises(Misuse, match="batch file"):
        programs.direct(["codex", "a & b"])


def test_the_working_folder_supplies_no_program(npm, tmp_path, monkeypatch):
    (tmp_path / "codex.exe").touch()
    monkeypatch.chdir(tmp_path)
    assert programs.find("codex") is None


def test_checks_get_the_bash_of_git_and_never_that_of_wsl(npm, monkeypatch):
    (npm / "bash.exe").touch()
    with pytest.raises(Misuse, match="Git Bash"):
        programs.bash()
    for name in ("Git/cmd/git.exe", "Git/bin/bash.exe"):
        (npm / name).parent.mkdir(parents=True)
        (npm / name).touch()
    monkeypatch.setenv("PATH", f"{npm}{os.pathsep}{npm / 'Git/cmd'}")
    assert programs.bash() == str(npm / "Git/bin/bash.exe")


def granted(cli, folder):
    def launches(access):
        try:
            return lane_for(cli).launch(
                LaneJob(cli, "Do it.", folder, access, "m", None, {"CODEX_HOME": str(folder / ".codex")}, folder)
            )
        except Misuse as refusal:
            assert "Windows" in refusal.message
            return None

    return [access for access in ("read", "write", "network", "full") if launches(access)]


def test_access_that_a_cli_cannot_be_held_to_is_refused(windows, tmp_path):
    assert granted("claude", tmp_path) == granted("gemini", tmp_path) == ["read", "full"]
    assert granted("codex", tmp_path) == granted("antigravity", tmp_path) == ["full"]
    (tmp_path / ".codex").mkdir()
    (tmp_path / ".codex/config.toml").write_text('[windows]\nsandbox = "elevated"\n')
    assert granted("codex", tmp_path) == ["read", "write", "network", "full"]


@pytest.fixture
def terminal(npm):
    """Runs `tfx wt`, and gives the folder and the arguments that a stand-in for wt.exe got."""
    record = npm / "record"
    source = f"import json, os, sys\njson.dump([os.getcwd(), *sys.argv[1:]], open({str(record)!r}, 'w'))\n"
    (npm / "wt.exe").write_text(f"#!{sys.executable} -IS\n{source}")
    (npm / "wt.exe").chmod(0o755)
    (npm / "powershell.exe").touch()

    def run(*args, stdin=""):
        done = CliRunner().invoke(wt, args, input=stdin, standalone_mode=False)
        assert done.return_value == 0, done.output
        return json.loads(record.read_text())

    return run


def test_text_stays_text_on_its_way_through_wt(terminal, npm):
    command, title = 'echo "a;b" %PATH% $(x) 한글\nls', r";a; new-tab calc \; b"
    (odd := npm / "a;b %TEMP%").mkdir()

    folder, *words = terminal("tab", "--title", title, "--dir", str(odd), "-", stdin=command)

    assert folder == str(odd) and words[:5] == ["--window", "0", "new-tab", "--startingDirectory", "."]
    assert not any(re.search(r"(?<!\\);", word) for word in words)
    assert words[5].replace(r"\;", ";") == f"--title={title}"
    assert words[-4:-1] == [str(npm / "powershell.exe"), "-NoExit", "-EncodedCommand"]
    assert base64.b64decode(words[-1]).decode("utf-16-le") == command


def test_a_pane_without_a_command_gets_the_default_shell(terminal):
    assert terminal("split")[3:] == ["split-pane", "--vertical", "--startingDirectory", "."]
    assert terminal("split", "--below")[4] == "--horizontal"


def test_wt_is_not_offered_elsewhere(tfx):
    refused = tfx("wt")
    assert refused.exit_code == 2 and "Windows only" in refused["error"]["message"]
    assert not re.search(r"^  wt ", tfx.text("--help").stdout, re.M)


def test_under_git_bash_the_launcher_goes_the_way_of_windows(tfx, home):
    home.write(home.bin / "cygpath", '#!/bin/sh\ntouch "$HOME/asked"; echo "$2"\n').chmod(0o755)
    refused = tfx("status", "/no; such", env={"OSTYPE": "msys"})
    assert (refused.exit_code, refused["error"]["message"]) == (2, "there is no run '/no; such'")
    assert (home.path / "asked").exists()
