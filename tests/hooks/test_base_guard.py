"""Edits and commits on a guarded branch are refused, and nothing else is."""

import pytest

from rig.host import install_plugin, last_tool_result
from rig.replies import Shell, Write
from tfx_plugin.hooks import base_guard

LIST = ".triflux/guarded-branches"


def refuses(home, name):
    return bool(base_guard.before_edit({"cwd": str(home.repo), "tool_input": {"file_path": str(name)}}))


def test_the_real_claude_code_is_refused_on_the_base_and_not_on_a_branch(home, models):
    home.commit({LIST: "main\n"})
    install_plugin(home)
    work = [Write(str(home.repo / "a.txt"), "x\n"), Shell("git commit --allow-empty -m mine")]
    models.claude.answers(*work, Shell("git switch -c tx-a"), *work, "Done.", when="GO")

    done = home.run("claude", "-p", "--allowedTools", "Write,Bash(git *)", stdin="GO")

    assert done.stdout.strip() == "Done.", done.stderr
    edit, commit = (
        str(last_tool_result(request)) for request in [r for r in models.claude.requests if "GO" in r.prompt][1:3]
    )
    assert "no edits on main" in edit and "no commits on main" in commit and "tx open" in edit
    assert [home.git("log", "--format=%s", name).split() for name in ("main", "tx-a")] == [["work"], ["mine", "work"]]
    assert (home.repo / "a.txt").exists()


@pytest.mark.parametrize("listed", ["main", "\ufeffmain\r\n", "# ours\n\nrelease\n  Main  # the base\n"])
def test_only_the_guarded_trees_own_files_are_refused(home, listed):
    home.commit({LIST: listed, ".gitignore": "build/\n"})
    home.git("worktree", "add", "--quiet", "-b", "tx-a", "inner")
    (home.root / "link").symlink_to(home.repo)
    assert all(refuses(home, name) for name in ("new/deep/a.py", LIST, home.root / "link/a.py"))
    assert not any(refuses(home, name) for name in ("build/a", ".git/info/exclude", "inner/a.py", home.path / "a"))


def test_elsewhere_no_git_is_started(home):
    home.commit({"a.py": ""})
    home.stand_in("git", f"open({str(home.root / 'ran')!r}, 'w')")
    assert not refuses(home, "a.py")
    assert not base_guard.before_commit({"cwd": str(home.repo), "tool_input": {"command": "git commit -am x"}})
    assert not (home.root / "ran").exists()


def test_a_list_that_cannot_be_read_is_said_to_guard_nothing(home):
    home.commit({LIST: "main\n".encode("utf-16")})
    reply = base_guard.before_edit({"tool_input": {"file_path": str(home.repo / "a.py")}})
    assert list(reply) == ["systemMessage"] and "UTF-8" in reply["systemMessage"]
