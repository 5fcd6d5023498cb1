"""What gets in git's way while a team's work lands."""

import shutil

from rig.replies import Shell
from rig.tfx import BROKEN


def test_a_landing_that_runs_out_of_room_changes_nothing_and_can_be_resumed(tfx, home, tools, team):
    mine = home.write(home.repo / "calc.py", f"{BROKEN}# unsaved\n")
    mine.chmod(0o600)
    cramp = f"case \"$*\" in *'read-tree -m -u'*) [ -e {home.root}/room ] || ulimit -f 8;; esac"
    script = f"#!/bin/sh\ntrap '' XFSZ\n{cramp}\nexec {shutil.which('git', path=tools)} \"$@\"\n"
    home.write(home.bin / "git", script).chmod(0o755)

    run = team({"a": [Shell("seq 9000 >> calc.py; rm test_calc.py")], "b": [Shell("seq 9000 > b")]})

    assert (run["status"], run["changed"]) == ("failed", [])
    assert (mine.read_text(), mine.stat().st_mode & 0o777) == (f"{BROKEN}# unsaved\n", 0o600)
    (home.root / "room").touch()
    assert (tfx("resume")["status"], mine.read_text()[-5:]) == ("done", "9000\n")


def test_a_lock_that_keeps_a_merged_branch_from_going_fails_nothing(tfx, home, team):
    home.git("config", "core.packedRefsTimeout", "0")
    lock = home.write(home.repo / ".git/packed-refs.lock", "")

    run = team({"a": [Shell("touch a")], "b": [Shell("touch b")]})

    assert (run["status"], run["changed"], run.noticed("left for `tfx gc`")) == ("done", ["a", "b"], True)
    lock.unlink()
    tfx("gc", "--older-than", "0")
    assert home.git("branch").split() == ["*", "main"]
