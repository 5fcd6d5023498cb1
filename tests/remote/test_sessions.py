"""The real Claude Code, in tmux, behind a real sshd."""

import json
import threading
import time

import pytest

from rig.home import Home, until
from rig.replies import Shell
from rig.sshd import USER, Sshd
from rig.terminal import Terminal
from rig.tfx import TFX, Tfx

HOSTILE = "say \"a\" 'b' $(touch ran) `touch ran` ${HOME} #{pid} \\' 한글; #(touch ran)\nsecond line\\"


@pytest.fixture
def box(home, tools, models):
    with Home(tools, models.url) as remote, Sshd(home, remote) as server:
        entry = {"aliases": ["b"], "default_dir": str(remote.repo), "ssh": {"user": USER}}
        home.write(".config/triflux/hosts.json", json.dumps({"hosts": {"box": entry}}))
        yield server


@pytest.fixture
def remote(home):
    return lambda *args, **options: Tfx(home)("remote", *args, **options)


def test_a_session_takes_any_text_and_outlives_its_connection(home, box, remote, models):
    probe = remote("--probe", "B")
    assert (probe.exit_code, probe["programs"]["claude"]) == (0, str(box.remote.bin / "claude"))

    models.claude.answers("ready")
    note, data = home.write("note.md", "\ufeffwhat came before\r\n"), home.write("it's.bin", bytes(range(256)))
    started = remote("--host", "box", "--name", "fix", "--prompt", HOSTILE, "--handoff", note, "--transfer", data)
    assert (started["session"], started["delivery"]) == ("box:fix", "confirmed")
    assert started["directory"] == str(box.remote.repo)
    assert remote("--wait", "fix")["answer"] == "ready"
    (copy,) = box.remote.state.glob("remote/*/*")
    assert copy.read_bytes() == data.read_bytes() and not list(box.remote.state.glob("remote/prompt*"))
    assert any(f"what came before\n\n{HOSTILE}" in request.prompt for request in models.claude.requests)

    conversation = remote("monitor", "fix")["conversation"]
    for words in ("exit", "/clear"):
        assert remote("send", "fix", words)["delivery"] == "confirmed"
    assert remote("--wait", "fix")["conversation"] == conversation
    assert remote("send", "fix", "--command", "/clear")["delivery"] == "confirmed"
    assert remote("--wait", "fix")["conversation"] != conversation

    release = threading.Event()
    models.claude.answers(lambda _: release.wait(60) and "done at last", when="!touch")
    assert remote("send", "box:fix", "-", stdin=f"!touch ran; {HOSTILE}")["delivery"] == "confirmed"
    until(lambda: any(f"!touch ran; {HOSTILE}" in request.prompt for request in models.claude.requests))
    assert remote("send", "fix", "too early", "--timeout", "0").exit_code == 75

    until(lambda: not box.connections())
    terminal = Terminal(home, "sh", "-c", f"{TFX} remote attach box:fix; sleep 600")
    terminal.shows("second line")
    terminal.press("-l", "half a thought")
    terminal.shows("half a thought")
    box.cut()
    terminal.shows("To go back")
    release.set()
    watched = remote("monitor", "box:fix", "--wait")
    assert (watched["state"], watched["answer"]) == ("idle", "done at last")
    assert "holds a draft" in remote("send", "fix", "too early")["error"]["message"]
    assert [(each["session"], each["state"]) for each in remote("list")["sessions"]] == [("box:fix", "idle")]

    assert remote("--kill", "box:fix")["stopped"] == "box:fix"
    until(lambda: not box.remote.processes())
    assert not [*box.remote.root.rglob("ran"), *home.root.rglob("ran")]
    assert not any("too early" in request.prompt for request in models.claude.requests)


def test_dialogs_are_left_for_the_user_to_answer(home, box, remote, models):
    folder = box.remote.write("it's $(new) #{pid};/file", "").parent
    box.remote.write(".claude/settings.json", json.dumps({"permissions": {"defaultMode": "default"}}))
    models.claude.answers(
        lambda request: Shell("touch made") if request.body.get("tools") else "a title", when="the first prompt"
    )
    started = remote("start", "b", "--name", "new", "--dir", f"~/{folder.name}", "--prompt", "the first prompt")
    assert (started["state"], started["delivery"]) == ("waiting", "pending")
    assert "nothing was sent" in remote("send", "new", "yes")["error"]["message"]

    terminal = Terminal(home, TFX, "remote", "attach", "new")
    terminal.shows("Yes, I trust")
    until(lambda: "❯ Yes" in terminal.screen() or terminal.press("Down"))
    until(lambda: "Yes, I trust" not in terminal.screen() or terminal.press("Enter") or time.sleep(2))
    terminal.shows("touch made")
    watched = remote("monitor", "new", "--wait")
    assert (watched["waiting_for"], watched["directory"]) == ("permission prompt", str(folder))
    assert "permission prompt" in remote("send", "new", "1")["error"]["message"]
    assert not (folder / "made").exists()


def test_what_is_wrong_with_a_host_is_named(box, remote):
    def error(*args):
        return remote(*args)["error"]["message"]

    assert error("stop", "nothing") == "there is no session box:nothing"
    assert error("start", "--dir", "~/nowhere") == "there is no folder ~/nowhere on box"

    box.remote.stand_in("claude", "raise SystemExit('it is broken')")
    ended = remote("start", "--name", "short", "--prompt", "hello")
    assert (ended.exit_code, ended["state"]) == (1, "ended") and "it is broken" in ended["screen"]
    assert "has ended" in error("send", "short", "hello")

    profile = (box.remote.path / ".profile").read_text()
    box.remote.write(".profile", f"case $- in *i*) {profile}\n;; esac")
    assert remote("probe")["programs"]["claude"] == str(box.remote.bin / "claude")
    box.remote.write(".profile", f"PATH={box.remote.bin}")
    (box.remote.bin / "sh").symlink_to("/bin/sh")
    assert error("start") == "tmux was not found on box"

    box.known_hosts.write_text("")
    assert "Host key verification failed" in error("probe")
    box.stop()
    listed = remote("list")
    assert listed.exit_code == 3 and "Connection refused" in listed["notices"][0]


def test_a_send_that_cannot_be_confirmed_is_unknown(home, remote):
    registry = home.write(".claude/sessions/readme", "").parent
    home.stand_in(
        "claude",
        f"""import json, os
print("─" * 20, "❯\xa0", "─" * 20 + "\x1b[2;3H", sep="\\n", end="", flush=True)
json.dump({{"pid": os.getpid(), "status": "shell"}}, open(f"{registry}/{{os.getpid()}}.json", "w"))
input()
""",
    )
    assert remote("--local", "--name", "deaf")["state"] == "idle"
    sent = remote("--local", "--send", "deaf", "hello")
    assert (sent.exit_code, sent["delivery"]) == (3, "unknown")
