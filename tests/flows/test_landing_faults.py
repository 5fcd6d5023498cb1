"""What gets in git's way while a team's work lands."""

import shutil

import pytest

from rig.landing import is_in_git
from rig.replies import Refuse, Shell
from rig.tfx import BROKEN


@pytest.mark.extended
def test_a_landing_that_runs_out_of_room_changes_nothing_and_can_be_resumed(tfx, home, tools, team):
    mine = home.write(home.repo / "calc.py", f"{BROKEN}# unsaved\n")
    mine.chmod(0o600)
    cramp = f'case "$*" in *checkout-index*/new/*) [ -e {home.root}/room ] || ulimit -f 8;; esac'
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


def test_work_for_another_branch_is_kept_and_not_landed(tfx, home, team):
    def switch_meanwhile(_):
        home.git("switch", "--quiet", "--create", "other")
        return Shell("touch a")

    run = team({"a": [switch_meanwhile]})

    assert (run["status"], run["changed"], home.git("status", "--porcelain")) == ("conflict", [], "")
    assert "is for main" in run["error"]["message"] and f"tfx merge {run['id']}" in run["error"]["fix"]
    home.git("switch", "--quiet", "main")
    assert tfx("merge")["changed"] == ["a"]


def test_a_mirror_gets_no_untracked_file_and_old_refs_go(tfx, home, team):
    home.git("branch", "tfx")
    home.git("update-ref", "refs/triflux/gone", "HEAD")
    home.write(home.repo / "notes.txt", "my secret\n")
    draft = home.write(home.repo / "draft", "1\n2\n3\n4\n5\n")
    edits = {"a": "sed -i s/1/a/ draft", "b": "sed -i s/5/b/ draft", "c": "sed -i s/3/c/ draft; wc -w < notes.txt > c"}
    members = {name: [Shell(script)] for name, script in edits.items()} | {"d": [Shell("touch d"), Refuse(400)]}

    run = team(members, c=["a", "b"])

    assert (run["status"], run["changed"], draft.read_text()) == ("partial", ["c", "draft"], "a\n2\nc\n4\nb\n")
    home.git("init", "--quiet", "--bare", mirror := home.root / "mirror.git")
    home.git("push", "--quiet", "--mirror", mirror)
    assert home.git("show", f"{run['branch']}:d", cwd=mirror) == ""
    assert not is_in_git(home, "notes.txt", mirror) and not is_in_git(home, "my secret")
    assert tfx("resume")["status"] == "done"
    assert home.git("for-each-ref", "--format=%(refname:short)").split() == ["main", "tfx"]
