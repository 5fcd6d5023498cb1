"""`--retry ladder`: the cheapest model first, and each from a clean start."""

import re

import pytest

from rig.replies import Shell
from rig.runs import running
from rig.tfx import BROKEN, CALCULATOR, CHECK, FIXED
from tfx_plugin.flows import NoParams
from tfx_plugin.launch.start import Options, plan_run
from tfx_plugin.routing.intent import FlowChoice
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.steps.clean_start import CleanStart

BOTCH = Shell("echo 'add = max' > calc.py; printf '\\0junk' > junk.bin; echo edited > .env; rm notes.txt")


def test_the_next_vendor_starts_clean_and_nothing_is_lost_even_across_a_resume(tfx, home, models):
    home.commit({".gitignore": ".env\n"})
    for name in (".env", "notes.txt"):
        home.write(home.repo / name, "mine\n")
    models.codex.answers(BOTCH, "I botched it.")
    models.claude.answers(Shell(f"printf {FIXED!r} > calc.py"), "Fixed.")

    run = tfx("auto", "fix add", "--check", CHECK, "--retry", "ladder", "--budget", "0.00001")

    assert (run["status"], run.jobs("model"), run["changed"]) == ("failed", ["gpt-6-luna"], [".env"])
    assert run.noticed("not taken back") and (home.repo / "notes.txt").read_text() == "mine\n"
    home.write(home.repo / "later.txt", "mine too\n")
    run = tfx("resume", "--budget", "1")
    assert (run["status"], run["proof"]["level"], run.jobs("lane")) == ("done", "fixed", ["codex", "claude"])
    assert "haiku" in run.jobs("model")[1] and "botched" not in models.claude.requests[-1].prompt
    assert tfx("undo")["status"] == "done" and (home.repo / ".env").read_text() == "mine\n"
    home.git("apply", re.search(r"kept in (\S+)", " ".join(run["notices"]))[1])
    assert (home.repo / "junk.bin").read_bytes() == b"\0junk" and (home.repo / "later.txt").exists()


def test_the_last_attempt_stays_when_the_ladder_is_used_up(tfx, home, models):
    models.codex.answers(*[reply for n in "123" for reply in (Shell(f"echo '# {n}' >> calc.py"), "Done.")])

    run = tfx("auto", "fix add", "--check", CHECK, "--retry", "ladder", "--cli", "codex")

    assert (run["status"], run.jobs("model")) == ("failed", ["gpt-6-luna", "gpt-6.1-sol", "gpt-6-astra"])
    assert (home.repo / "calc.py").read_text() == f"{BROKEN}# 3\n"


@pytest.mark.parametrize(("config", "lanes"), [("", {"codex"}), ("lanes.claude.enabled = true", {"codex", "claude"})])
def test_a_metered_lane_is_on_the_ladder_only_once_enabled(tfx, home, monkeypatch, config, lanes):
    tfx.configure(config)
    monkeypatch.setattr(AvailableLanes, "billing", lambda _, on: "subscription" if on.lane == "codex" else "api")

    draft = plan_run(FlowChoice("quick"), Options("fix add", retry="ladder"), NoParams(), home.repo).draft

    assert {rung.lane for rung in draft.request.chain} == lanes
    assert "gemini bills by the token" in draft.notices[0]


def test_a_commit_that_the_user_brought_in_meanwhile_is_not_taken_back(home):
    home.commit(CALCULATOR)
    home.git("switch", "-c", "other")
    home.commit({"theirs.txt": "theirs\n"})
    home.git("switch", "main")
    with running(home.repo) as run:
        start = CleanStart(run, "work", home.repo)
        home.write(home.repo / "calc.py", "wrong\n")
        home.git("merge", "other")
        start.set_aside(1, "it failed")
        start.take_back(1)
    assert home.git("status", "--porcelain").strip() == "" and (home.repo / "theirs.txt").exists()


def test_an_attempt_in_a_worktree_is_taken_back_there(home):
    home.commit(CALCULATOR)
    home.git("worktree", "add", "--detach", str(tree := home.root / "tree"))
    with running(home.repo) as run:
        start = CleanStart(run, "work", tree)
        for folder in (tree, home.repo):
            home.write(folder / "calc.py", "wrong\n")
        start.set_aside(1, "it failed")
        start.take_back(1)
        start.close()
    assert [(folder / "calc.py").read_text() for folder in (tree, home.repo)] == [BROKEN, "wrong\n"]
