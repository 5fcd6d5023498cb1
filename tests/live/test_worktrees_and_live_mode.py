"""Sessions that change files: in their own worktrees, and as the two sides of live mode."""

import json
import time
from pathlib import Path

import psutil
import pytest

from rig.home import until
from rig.live import acting, latest, trust_in_codex
from rig.replies import Refuse, Shell
from rig.tfx import BROKEN, CHECK, FIXED
from tfx_plugin.live import records
from tfx_plugin.terminals import codex

FIX = Shell("sed -i 's/a - b/a + b/' calc.py")


@pytest.mark.extended
def test_a_codex_sessions_worktree_is_reviewed_by_another_vendor_and_merged_without_loss(tfx, home, models):
    trust_in_codex(home)
    home.write(".codex/mine.config.toml", 'model = "gpt-6-luna"\n')
    tfx.configure('[lanes.codex]\nprofile = "mine"\n')
    home.write(home.repo / "notes.txt", "not committed\n")
    models.codex.answers(acting(FIX, then="fixed"))
    started = tfx("live", "start", "--cli", "codex", "-s", "fix", "--worktree", "--brief", "-", stdin="Fix add.")
    worktree, calc = Path(started["cwd"]), home.repo / "calc.py"
    assert started.noticed("no queue before its first message")
    answer = tfx("live", "wait", "-s", "fix")
    assert (answer["answer"], answer["model"]) == ("fixed", "gpt-6-luna")
    assert ((worktree / "notes.txt").exists(), calc.read_text()) == (True, BROKEN)
    (row,) = tfx("live", "board")["sessions"]
    assert (row["brief"], row["request"]["status"], row["worktree"]["unmerged"]) == (
        "Fix add.",
        "answered",
        ["calc.py"],
    )

    models.claude.answers(json.dumps({"summary": "Fine.", "findings": []}))
    review = tfx("review", cwd=worktree)
    assert (review.jobs("lane"), review["independent"]) == (["claude"], True)

    leave_a_message_queued(tfx)
    assert tfx("live", "stop", "-s", "fix").noticed("stays")
    assert records.load_exchange("left").status == "unsent"
    assert tfx("live", "merge", "-s", "fix", "--check", "false")["status"] == "failed"
    assert calc.read_text() == BROKEN
    merged = tfx("live", "merge", "-s", "fix", "--check", CHECK)
    assert (merged["verified"], merged["changed"], merged["branches"]) == (True, ["calc.py"], [])
    assert tfx("review", "calc.py").jobs("lane") == ["claude"]
    tfx("undo", merged["id"])
    assert tfx("live", "stop", "-s", "fix").noticed("stays")
    assert merged["id"] in tfx("gc", "--older-than", "0")["removed"]
    assert tfx("live", "stop", "-s", "fix").noticed("stays")

    calc.write_text(ours := BROKEN.replace("a - b", "b + a"))
    assert (tfx("live", "merge", "-s", "fix")["status"], calc.read_text()) == ("conflict", ours)
    assert "markers are left" in tfx("live", "merge", "-s", "fix")["error"]["message"]
    (worktree / "calc.py").write_text(FIXED)
    home.git("config", "core.packedRefsTimeout", "0")
    lock = home.write(home.repo / ".git/packed-refs.lock", "")
    merged = tfx("live", "merge", "-s", "fix", "--check", "true")
    assert (merged["status"], calc.read_text(), merged.noticed("left for `tfx gc`")) == ("done", FIXED, True)
    lock.unlink()
    assert merged["id"] in tfx("gc", "--older-than", "0")["removed"]
    assert tfx("live", "stop", "-s", "fix")["notices"] == []
    assert (worktree.exists(), (home.repo / "notes.txt").exists(), tfx("live", "board")["sessions"]) == (
        False,
        True,
        [],
    )


def leave_a_message_queued(tfx):
    """As a sender does that is killed before Codex, frozen here, has polled its queue."""
    (thread,) = codex.sessions()
    psutil.Process(thread.pid).suspend()
    records.save(records.Exchange("left", "fix", "codex", "", time.time(), status="unknown", session_id=thread.id))
    codex.send(thread, "left behind", "left", "codex")
    psutil.Process(thread.pid).kill()
    until(lambda: tfx("live", "list-sessions")["sessions"] == [])


def test_live_mode_relays_resumes_checks_and_leaves_nothing_running(tfx, home, models):
    trust_in_codex(home)
    models.claude.answers(lambda request: "I see the fix" if "fixed it" in latest(request) else "add subtracts")
    models.codex.answers(Refuse(400, {"error": {"message": "no such luck"}}))
    broken_off = tfx("auto", "fix add", "--mode", "live", "--rounds", "2", "--check", CHECK)
    assert (broken_off["status"], broken_off["answer"]) == ("partial", "add subtracts")

    models.codex.answers(acting(FIX, then="fixed it"))
    run = tfx("resume", broken_off["id"])

    assert (run["status"], run["verified"], run["changed"]) == ("done", True, ["calc.py"])
    assert run.jobs("lane", "outcome")[2:] == [("claude", "ok"), ("codex", "ok")] * 2
    assert any("broke off after:\nadd subtracts" in request.prompt for request in models.claude.requests)
    assert set(run.jobs("model")) <= {
        request.body["model"] for request in models.claude.requests + models.codex.requests
    }
    assert (run["answer"], run["hops_completed"]) == ("fixed it", 4)
    assert "I see the fix" in Path(run["transcript_path"]).read_text()
    assert run.noticed("own permissions")
    # Outside the daemon, only Codex's first message has to be typed.
    assert sum("through tmux" in notice for notice in {*run["notices"]} - {*broken_off["notices"]}) == 1
    assert tfx.leaves_no_process()
