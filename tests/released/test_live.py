"""Sessions that the release opened, in real tmux."""

from pathlib import Path

import pytest

from rig.home import until
from rig.live import acting, echo_as, latest, trust_in_codex
from rig.released import losses
from rig.replies import Hang, Shell
from rig.tfx import BROKEN, CHECK, FIXED

FIX = Shell("sed -i 's/a - b/a + b/' calc.py")


@pytest.fixture(autouse=True)
def _trusted(home):
    trust_in_codex(home)


def test_an_open_session_is_listed_asked_and_stopped(old, tfx, models):
    models.claude.answers(echo_as("claude"))
    old("live", "start", "--cli", "claude", "-s", "talk", "--role", "architect")
    asking = ("live", "ask", "-s", "talk", "--request-id", "first", "word-1")
    answered = old(*asking)
    assert answered["answer"] == "claude heard word-1"
    until(lambda: old("live", "list-sessions")["sessions"][0]["status"] == "idle")

    for verb in ("list-sessions", "board"):
        assert losses(old("live", verb), tfx("live", verb)) == []
    models.claude.answers(echo_as("again"))
    assert losses(answered, tfx("live", "wait", "--request-id", "first")) == []
    assert tfx(*asking)["answer"] == "claude heard word-1", "a repeat sends nothing"
    assert tfx("live", "ask", "-s", "talk", "word-2")["answer"] == "again heard word-2"
    assert tfx("live", "stop", "-s", "talk").exit_code == 0
    assert tfx("live", "list-sessions")["sessions"] == []


def test_a_sessions_worktree_is_known_and_its_merge_that_was_cut_off_is_resumed(old, tfx, home, models):
    models.codex.answers(acting(Shell("touch first")))
    started = old("live", "start", "--cli", "codex", "-s", "fix", "--worktree", "--brief", "Add a file.")
    assert old("live", "wait", "-s", "fix")["answer"] == "done"
    assert old("live", "merge", "-s", "fix")["changed"] == ["first"]
    # Only the record of that merge keeps the next one from bringing this file back.
    (home.repo / "first").unlink()
    worktree = Path(started["cwd"])
    (worktree / "calc.py").write_text(FIXED)
    check = f"test -e ~/died || {{ touch ~/died; kill -9 $PPID; }}; {CHECK}"
    lost = old("live", "merge", "-s", "fix", "--check", check)
    assert (lost["flow"], lost["status"], (home.repo / "calc.py").read_text()) == ("live_merge", "lost", BROKEN)

    # The release goes first, because it cannot open the run store once this code has migrated it.
    released_board, board = old("live", "board"), tfx("live", "board")
    assert released_board.exit_code == 0 and losses(released_board, board) == []
    assert board["sessions"][0]["worktree"]["unmerged"] == ["calc.py"]
    run = tfx("resume", lost["id"], "--check-access", "full")

    assert (run["status"], run["check"]["command"], run["changed"]) == ("done", check, ["calc.py"])
    tfx("live", "stop", "-s", "fix")
    assert (worktree.exists(), home.git("status", "--porcelain")) == (False, " M calc.py\n")


@pytest.mark.extended
def test_live_mode_that_was_cut_off_goes_on_with_its_sides_and_rounds(old, tfx, home, models):
    models.codex.answers("The sign is wrong.")
    models.claude.answers(Hang())
    flags = ("--mode", "live", "--lead", "codex", "--rounds", "1", "--context", "Keep to cents.", "--check", CHECK)
    started = old("auto", "fix the sum", *flags, "--async")
    until(lambda: any(map(latest, models.claude.requests)))
    cut = old.kill(started, finished=1)
    assert tfx("wait")["status"] == "lost"
    models.codex.answers(acting(FIX, then="Fixed."))
    models.claude.answers("Agreed.")

    run = tfx("resume")

    assert (run["flow"], run["status"], run["verified"], run["hops_completed"]) == ("live", "done", True, 2)
    assert losses(cut["jobs"][0], run["jobs"][0]) == []
    assert run.jobs("lane", "outcome")[2:] == [("codex", "ok"), ("claude", "ok")]
    told = latest(models.codex.requests[-1])
    assert all(words in told for words in ("fix the sum", "Keep to cents.", "The sign is wrong."))
