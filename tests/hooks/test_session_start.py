"""What the start of a session warns of, and the programs that hooks will not start."""

import json

import pytest

from rig.home import PROJECT
from rig.session import hook
from tfx_plugin.hooks import readiness
from tfx_plugin.state import claude_sandbox


def said(home, **env):
    return hook(home, "SessionStart", source="startup", cwd=str(home.repo), env=env).get("systemMessage", "")


def test_setup_is_mentioned_once_and_another_tfx_every_time(home):
    assert said(home, CLAUDE_CODE_ENTRYPOINT="sdk-cli") == ""
    assert "/tfx-setup" in said(home) and said(home) == ""

    (home.bin / "tfx").symlink_to(PROJECT / "bin/tfx")
    assert said(home, CLAUDE_PLUGIN_ROOT=str(PROJECT)) == ""
    home.stand_in("tfx", "print('the Node triflux')")
    assert f"another tfx, {home.bin / 'tfx'}" in said(home) == said(home)


def test_hooks_start_nothing_that_a_worker_could_have_planted(home):
    planted = home.repo / ".venv/bin"
    for name in ("python3", "sh", "cat", "grep"):
        home.write(planted / name, f"#!/bin/sh\n: >{home.root}/ran\n").chmod(0o755)
    (home.root / "link").symlink_to(home.repo)
    path = f"{home.bin}:{planted}:.venv/bin:{home.root}/link/.venv/bin:{home.env['PATH']}"
    (home.bin / "sh").symlink_to("/bin/sh")  # For the test's own call.

    assert "/tfx-setup" in said(home, PATH=path)
    hook(home, "PreToolUse", tool_name="Write", tool_input={"file_path": str(home.repo / "a")}, env={"PATH": path})
    assert not (home.root / "ran").exists()


def test_claudes_sandbox_is_found_in_any_settings_file_and_setup_can_be_undone(tfx, home):
    home.write(home.repo / ".claude/settings.local.json", json.dumps({"sandbox": {"enabled": True}}))
    home.uninstall("claude", "gemini", "codex")
    before = home.write(".claude/settings.json", '{"sandbox": {"enabled": false}}\n').read_text()

    (problem,) = [found for found in tfx("doctor", "--fix")["findings"] if found["subject"] == "Claude Code"]
    assert "sandbox.excludedCommands" in problem["fix"] and claude_sandbox.confines_tfx(str(home.repo))
    tfx("setup", "--yes")
    assert not claude_sandbox.confines_tfx(str(home.repo))
    tfx("uninstall", "--yes")
    assert (home.path / ".claude/settings.json").read_text() == before


@pytest.mark.parametrize(
    ("command", "is_let_out"),
    [
        ("tfx auto - <<'T'\n$(date); 고쳐\nT\n", True),
        ("tfx auto --context 'see `a`\nit'\\''s; b' --typed", True),
        ("tfx auto - <<'T'\ntext\nT\ndate\nT", False),
        ("tfx auto - <<T\n$(date)\nT", False),
        ("tfx auto - <<'T' && date\ntext\nT", False),
        ('tfx auto "$(date)"', False),
        ("tfx auto \\'; date #'", False),
        ("tfx status\ndate", False),
        ("tfx status >file", False),
    ],
)
def test_only_a_lone_tfx_that_the_user_has_excluded_leaves_the_sandbox(tmp_path, command, is_let_out):
    event = {"cwd": str(tmp_path / "repo"), "tool_input": {"command": command}}
    for folder, expected in (("repo", False), ("home", is_let_out)):
        (tmp_path / folder / ".claude").mkdir(parents=True)
        settings = {"sandbox": {"enabled": True, "excludedCommands": ["tfx *"]}}
        (tmp_path / folder / ".claude/settings.json").write_text(json.dumps(settings))
        answer = readiness.apply_sandbox_exclusion(event)
        assert bool(answer) == expected and "permissionDecision" not in str(answer)
