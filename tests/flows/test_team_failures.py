"""Teams, when things go wrong at awkward moments."""

import os
import shutil
import time
from dataclasses import replace
from pathlib import Path

import pytest

from rig import codex_account
from rig.home import until
from rig.replies import Refuse, Shell, Write
from rig.tfx import approval, rejection
from tfx_plugin.runs.store import Store

LIMIT = codex_account.usage_limit(int(time.time()) + 7200)


def test_a_worktree_that_was_never_filled_is_not_taken_for_deletions(tfx, home, tools, team):
    die = f'case "$*" in *--reset*) rm "$0"; kill -9 $PPID; exit;; esac\nexec {shutil.which("git", path=tools)} "$@"'
    home.write(home.bin / "git", f"#!/bin/sh\n{die}\n").chmod(0o755)
    lost = team({"a": [Write("a", "a\n")]})
    assert lost["status"] == "lost"
    assert "nothing left to merge" in tfx("merge")["error"]["message"]
    assert tfx("resume", lost["id"])["changed"] == ["a"]


def test_nothing_that_a_worker_wrote_goes_with_its_worktree(home, team):
    config = '[worktree]\ncopy = [".env*", "conf"]'
    ignored = {".gitignore": ".env\nout/\n*.key\n", ".env": "secret\n", "conf/[my].key": "key\n"}
    home.git("config", "filter.strip.clean", "sed /^output/d")
    home.commit({".gitattributes": "*.nb filter=strip\n", "cells.nb": "cell\n"})
    home.commit(ignored | {"conf/tracked": "", ".triflux/config.toml": config})
    script = "cat conf/*.key > conf/new; touch .env.example; echo more >> .env; mkdir out; echo report > out/report"

    run = team({"a": [Shell(f"{script}; echo output >> cells.nb")]})

    assert (run["changed"], (home.repo / "conf/new").read_text()) == ([".env.example", "conf/new"], "key\n")
    kept = Path(next(notice for notice in run["notices"] if ".env, out/report" in notice).split()[-1])
    assert [(kept / name).read_text() for name in (".env", "out/report")] == ["secret\nmore\n", "report\n"]
    assert (kept / "cells.nb").read_text() == "cell\noutput\n"


@pytest.mark.extended
def test_a_limit_mid_team_points_to_resume_which_pays_only_for_the_rest(tfx, home, team):
    members = {"a": [Write("a", "a\n")], "b": [Write("b", "b\n"), LIMIT]}
    run = team(members, "--cli", "codex", "--check", "test -f a -a -f b", b=["a"])
    assert run["error"]["message"].startswith("2-b did not finish") and "tfx resume" in run["error"]["fix"]

    resumed = tfx("resume")

    assert (resumed["status"], resumed["changed"], resumed["branches"]) == ("done", ["a", "b"], [])
    assert resumed.jobs("worker") == [None, "1-a", "2-b", "2-b"]


def test_a_team_is_parked_once_only_waiting_workers_are_left(tfx, team):
    def once_a_waits(_):
        until(lambda: "parked until" in tfx.text("logs").stdout)
        return "Made."

    run = team({"a": [LIMIT], "b": [once_a_waits]}, "--cli", "codex", "--wait-for-quota", "--async")
    until(lambda: tfx("status", run["id"])["status"] == "parked", seconds=30)
    assert tfx("cancel")["status"] == "cancelled"


@pytest.mark.extended
def test_ralph_sends_a_crashed_member_back_and_without_a_check_asks_a_verifier(models, team):
    models.codex.answers(Write("doc", "x\n"), "Documented.", when="document it")
    models.claude.answers(rejection("document it"), approval())
    run = team({"a": [Refuse(400), Write("a", "a\n")]}, "--retry", "ralph")
    assert (run["status"], run["changed"]) == ("done", ["a", "doc"]) and run.noticed("an opinion")


def test_a_check_that_needs_an_ignored_file_is_mended_without_another_job(tfx, home, team):
    home.commit({".gitignore": "tool\n"})
    home.write(home.repo / "tool", "#!/bin/sh\n").chmod(0o755)
    run = team({"a": [Write("a", "a\n")]}, "--check", "test ! -e a || ./tool", "--retry", "0")
    assert run["status"] == "failed" and f"tfx merge {run['id']}" in run["error"]["fix"]
    home.write(home.repo / ".triflux/config.toml", '[worktree]\ncopy = ["tool"]')
    merged = tfx("merge")
    assert (merged["verified"], merged["changed"], merged["jobs"]) == (True, ["a"], [])


def test_a_mend_that_rests_on_an_ignored_file_is_not_done(home, models, team):
    home.commit({".gitignore": "built\n"})
    models.codex.answers(Write("built", "x\n"), "Mended.", when="has been merged here")
    run = team({"a": [Write("a", "a\n")]}, "--check", "test -f built")
    assert (run["status"], run["verified"], run["changed"]) == ("needs_input", False, [])
    assert "passes only with the worker's edits to built" in run["error"]["message"]


@pytest.mark.extended
def test_a_resume_takes_account_of_an_undo_conflict_markers_and_a_merge(tfx, home, team):
    run = team({"a": [Write("calc.py", "A\n")], "b": [Write("calc.py", "B\n"), Refuse(400)]})
    undo = tfx("undo")
    assert f"tfx undo {undo['id']}" in tfx("resume", run["id"])["error"]["fix"]
    tfx("undo", undo["id"])
    assert tfx("merge", run["id"])["status"] == "conflict"
    assert tfx("resume", run["id"]).noticed("markers are left")
    Path(run["branches"][0]["worktree"], "calc.py").write_text("A and B\n")
    assert tfx("merge")["status"] == tfx("resume", run["id"])["status"] == "done"
    assert (home.repo / "calc.py").read_text() == "A and B\n"


@pytest.mark.extended
def test_a_conflict_can_be_resolved_when_the_rest_alone_fails_the_check(tfx, home, team):
    members = {"a": [Write("calc.py", "A\n")], "b": [Write("calc.py", "B\n"), Write("b", "b\n")]}
    run = team(members, "--check", "test -f b")
    assert (run["status"], run["changed"]) == ("conflict", []) and "nothing has landed" in run["error"]["message"]
    with Store() as store:  # As if b had been the first to get its worktree.
        record = store.get(run["id"])
        store.save(replace(record, branches=sorted(record.branches, key=lambda branch: branch.name, reverse=True)))
    assert tfx("merge")["status"] == "conflict"
    conflicted = home.state / f"worktrees/{run['id']}-2-b/calc.py"
    assert "<<<<<<<" in conflicted.read_text()
    conflicted.write_text("A and B\n")
    assert tfx("merge")["changed"] == ["b", "calc.py"]
    assert tfx("result", run["id"])["branches"] == []


@pytest.mark.extended
def test_edits_during_a_deep_teams_work_stay_the_users_whatever_their_names(tfx, home, models, team):
    odd = ["-rf", "new\nline", ":(top)*", os.fsdecode(b"caf\xe9")]
    for name in odd:
        home.write(home.repo / name, "staged\n")
    home.git("add", "--all")
    index = home.git("ls-files", "--stage")

    def edit_meanwhile(_):
        home.write(home.repo / "mine", "mine")
        return Shell('for f in ./*; do echo >> "$f"; done')

    home.uninstall("claude", "gemini")
    models.codex.answers(approval())
    run = team({"a": [edit_meanwhile]}, "--mode", "deep")

    assert (run["status"], set(run["changed"])) == ("done", {*odd, "calc.py", "test_calc.py"})
    tfx("undo")
    assert (home.git("ls-files", "--stage"), home.git("diff"), (home.repo / "mine").exists()) == (index, "", True)
