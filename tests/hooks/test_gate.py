"""hooks/gate.sh starts Python wherever the product's own code has left work, and in any doubt."""

import os

import pytest

from rig.session import event, hook_commands, hook_env
from tfx_plugin.hooks import base_guard, session_files
from tfx_plugin.state import files, typed_text, watchlist

GATED = {"UserPromptSubmit", "PreToolUse", "SubagentStop", "StopFailure", "Stop"}


@pytest.fixture
def started(home):
    """The gated hooks that start Python, which must get the event as it was sent."""
    heard = home.root / "heard"
    home.write(home.bin / "python3", f"#!/bin/sh\ncat >{heard}\n").chmod(0o755)

    def starts(name, path, env):
        heard.unlink(missing_ok=True)
        call = {"content": f'%s \\n $HOME "file_path":"{home.root}/other"', "file_path": str(path)}
        sent = event(name, tool_input=call) + "\n"
        command = hook_commands(name, "Write" if name == "PreToolUse" else None)[-1]
        done = home.run("sh", "-c", command, stdin=sent, env=hook_env() | env)
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
        assert not heard.exists() or heard.read_text() == sent
        return heard.exists()

    return lambda path=home.repo / "a b/*.py", **env: {name for name in GATED if starts(name, path, env)}


def begin_loop(session):
    files.write_json(os.path.join(session_files.loop_folder(session), session_files.LOOP_STATE), {})
    assert session_files.has_loop(session)


@pytest.mark.parametrize("state", ["", "relative", "{root}/other [state]"])
def test_what_the_product_leaves_in_the_state_folder_opens_the_gate(home, started, state):
    home.env["XDG_STATE_HOME"] = os.environ["XDG_STATE_HOME"] = state.format(root=home.root)
    begin_loop("other")
    typed_text.keep("other", "tfx-auto", "text")
    assert started() == set()

    typed_text.keep("s1", "tfx-auto", "text")
    assert started() == {"UserPromptSubmit"}
    typed_text.forget_unless_typed_in("s1", "hello")
    for status in ("running", "done"):
        watchlist.put("abcdef", title="a task", status=status, session="s1")
        assert started() == {"UserPromptSubmit"}
    watchlist.drop("abcdef")
    assert started() == set()

    begin_loop("s1")
    assert started() == GATED


def test_every_way_into_a_guarded_tree_opens_the_gate(home, started):
    home.commit({".triflux/guarded-branches": "main\n", "src/a.py": ""})
    (home.root / "folder").symlink_to(home.repo / "src")
    (home.root / "file").symlink_to(home.repo / "src/a.py")
    inside = ("repo/a.py", "repo/new/deep/a.py", 'repo/"한"\n', "folder/a.py", "file", "missing/../repo/a.py")
    for path in (*(home.root / name for name in inside), "src/a.py"):
        assert base_guard.before_edit({"cwd": str(home.repo), "tool_input": {"file_path": str(path)}})
        assert started(path) == {"PreToolUse"}
    assert started(home.path / "a.py") == set()


@pytest.mark.parametrize(
    "doubt", [{"CLAUDE_CODE_SESSION_ID": ""}, {"CLAUDE_CODE_SESSION_ID": "s"}, {"HOME": "here"}, {"OSTYPE": "msys"}]
)
def test_a_doubt_opens_the_gate(started, doubt):
    assert started(**doubt) == GATED
