import json
import sys

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from rig.home import until
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.terminals.multiplexer import LAYOUTS, Multiplexer, Panes, run_here

TEXTS = st.lists(st.sampled_from([*"#;\\{}()'\"$-~% a한", "#{pid}", "#(echo ran)", "#S"]), min_size=1).map("".join)


def ask(server, *words):
    return run_here(["tmux", "-u", "-L", server, *words]).splitlines()


def test_titles_and_arguments_stay_text(home):
    tmux = Multiplexer("test", run_here)
    pane = tmux.open_session("#{pid};", ["sleep", "600"])
    assert ask("test", "list-sessions", "-F", "#{session_name}") == ["#{pid};"]

    @settings(max_examples=40)
    @given(TEXTS)
    @example("a\\;")
    def title_survives(text):
        tmux.set_title(pane, text)
        assert ask("test", "display-message", "-p", "-t", pane, "#{pane_title}") == [text]

    title_survives()
    words, seen = [";", "kill-server", "a;", "a\\;", "#{pid}", "$(false)", "-t", ""], home.root / "seen"
    script = f"import json, sys; open({str(seen)!r}, 'w').write(json.dumps(sys.argv[1:]))"
    tmux.split(pane, [sys.executable, "-c", script, *words], "tiled")
    assert json.loads(until(lambda: seen.exists() and seen.read_text())) == words


def test_a_lone_word_is_a_program_and_not_a_script(home):
    program = home.write("two words; $x", f"#!/bin/sh\ntouch {home.root}/ran\n")
    program.chmod(0o755)
    Multiplexer("test", run_here).open_session("test", [str(program)])
    until((home.root / "ran").exists)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_large_team_fits_in_order_and_leaves_nothing(home, layout):
    panes, titles = Panes("abc", run_here), [f"worker {number}" for number in range(12)]
    panes.open({title: ["sleep", "600"] for title in titles}, layout)
    assert ask("tfx-abc", "list-panes", "-a", "-F", "#{pane_title}") == titles
    panes.close()
    until(lambda: not home.processes())
    assert panes.attach_argv() is None and not list(home.root.glob("run/tmux-*/*"))


def test_a_large_paste_arrives_whole_and_cannot_end_itself(home):
    tmux, folder = Multiplexer("test", run_here), home.write("#{pid} 'a';/seen", "").parent
    script = r'stty raw -echo; printf "\033[?2004h%s" "$GREETING"; cat > seen'
    pane = tmux.open_session("test", ["sh", "-c", script], directory=str(folder), env={"GREETING": "#S $x;"})
    until(lambda: tmux.capture(pane) == "#S $x;")
    line = "한 $(false) '\"; #{pid}\t"
    tmux.paste(pane, f"{line}\r\n" * 10_000 + "\x1b[201~\x03")
    tmux.press(pane, "Enter")
    expected = "\x1b[200~" + f"{line}\r" * 10_000 + "[201~\x1b[201~\r"
    until(lambda: (folder / "seen").read_bytes() == expected.encode())
    assert ask("test", "list-buffers") == []


def test_sessions_are_listed_and_ended_one_by_one_on_any_server(home):
    ours, default = Multiplexer("test", run_here), Multiplexer(None, run_here)
    assert ours.panes() == []
    ours.open_session("work two", ["sleep", "600"])
    ours.set_option("remain-on-exit", "on")
    ended = ours.open_session("work", ["true"])
    until(lambda: [pane.is_dead for pane in ours.panes()] == [True, False])
    with pytest.raises(TfxError, match="has ended"):
        ours.paste(ended, "hello")
    default.open_session("mine", ["sleep", "600"])
    by_socket = Multiplexer(None, run_here, socket=ours.socket_path())
    by_socket.close_session("work")
    with pytest.raises(TfxError):
        by_socket.close_session("work")
    assert (ours.sessions(), default.sessions()) == (["work two"], ["mine"])
    assert ours.panes()[0].pid in [process.pid for process in home.processes()]


def test_a_server_that_ends_while_it_is_being_asked_has_no_panes_and_can_be_closed(home):
    """The programs end at moments that sweep across the calls."""
    for milliseconds in range(30):
        listed, closed = (Multiplexer(f"{name}-{milliseconds}", run_here) for name in ("listed", "closed"))
        brief = ["sleep", str(milliseconds / 1000)]
        listed.open_session("brief", brief)
        while listed.panes():
            pass
        closed.open_session("brief", brief)
        closed.close()
        assert closed.panes() == []


def test_the_policy_chooses_psmux_which_gets_its_own_arguments(home, monkeypatch):
    log = home.root / "log"
    record = f"print(json.dumps([*sys.argv[1:], sys.stdin.read()]), file=open({str(log)!r}, 'a'))"
    home.stand_in("psmux", f"import json, sys\n{record}\nprint(0)")
    home.write(".config/triflux/machine-profile.env", "TFX_MULTIPLEXER_POLICY=psmux\r\n")
    psmux = Multiplexer("ours", run_here)
    psmux.open_session("work", [r"C:\Program Files\claude.exe"], directory=r"C:\src\C#")
    psmux.paste("%1", "a;")
    psmux.close_session("work")
    opened, _, loaded, pasted, closed = map(json.loads, log.read_text().splitlines())
    assert r"C:\src\C#" in opened and opened[-3:] == ["--", r"C:\Program Files\claude.exe", ""]
    assert loaded[-2:] == ["-", "a;"] and loaded[-3] in pasted
    assert closed == ["-L", "ours", "-f", "NUL", "kill-session", "-t", "work", ""]
    monkeypatch.setenv("TFX_MULTIPLEXER_POLICY", "screen")
    with pytest.raises(Misuse, match="'screen' in the environment"):
        Multiplexer("ours", run_here)
    monkeypatch.setenv("TFX_MULTIPLEXER_POLICY", "")
    monkeypatch.setattr(sys, "platform", "win32")
    assert Multiplexer("ours", run_here).program == "psmux"
