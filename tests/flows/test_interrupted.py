"""What a command leaves when it is cut short late, and what finishing it gives."""

import shutil

import pytest

from rig import faulty
from rig.reviews import finding, review
from rig.runs import running
from rig.tfx import CHECK, FIXED


def failing_git(home, tools, condition):
    """Returns the file that brings the fault about."""
    script = f'#!/bin/sh\n{condition} && exit 128\nexec {shutil.which("git", path=tools)} "$@"\n'
    path = home.write(home.bin / "git", script)
    path.chmod(0o755)
    return path


def when(words):
    return f'case "$*" in *{words}*) true;; *) false;; esac'


def test_a_commit_that_never_reached_the_index_is_finished(tfx, home, tools):
    with running(home.repo):
        home.write(home.repo / "calc.py", FIXED)
    fault = failing_git(home, tools, when('"update-index -z --index-info"'))
    assert tfx("commit").exit_code and home.git("status", "--porcelain") == "MM calc.py\n"
    fault.unlink()

    made = tfx("commit")

    assert (made["commit"], made["changed"]) == (home.git("rev-parse", "HEAD").strip(), ["calc.py"])
    assert (home.git("status", "--porcelain"), home.git("rev-list", "--count", "HEAD")) == ("", "2\n")
    assert "committed already" in tfx("commit")["error"]["message"]


@pytest.fixture
def sloppy(tfx, home):
    """Two lanes agree on dead code, and a worker removes it."""
    tfx.configure('[lanes.second]\ncli = "codex"\nlocal = true\ntrusted = true\n')
    found = review(finding("unused() is dead code", severity="low", file="calc.py", line=1, quote="def unused"))
    work = f"open('calc.py', 'w').write({FIXED!r})"
    faulty.codex(home, f"if '<slop>' in prompt: {work}\nfinish({found!r})")
    return home.write(home.repo / "calc.py", f"def unused(): pass\n{FIXED}")


def test_proven_work_is_verified_only_once_it_has_landed(tfx, home, tools, sloppy):
    fault = failing_git(home, tools, when("checkout-index*/new/"))

    run = tfx("deslop", "--lanes", "codex,second", "--check", CHECK)

    assert (run["status"], run["verified"], run["proof"]["level"]) == ("failed", False, "passing")
    assert "unused" in sloppy.read_text()
    fault.unlink()
    resumed = tfx("resume")
    assert (resumed["status"], resumed["verified"], sloppy.read_text()) == ("done", True, FIXED)
