import json
import sys

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from rig.home import until
from tfx_plugin.terminals.local import run_here
from tfx_plugin.terminals.multiplexer import Multiplexer
from tfx_plugin.terminals.panes import LAYOUTS, Panes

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
