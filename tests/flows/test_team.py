import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig.home import until
from rig.replies import Hang, Refuse, Shell, Write
from rig.tfx import BROKEN, CHECK, FIXED, split_into
from tfx_plugin.steps.team import subtasks_of


def git_state(home):
    return home.git("rev-parse", "HEAD"), home.git("ls-files", "--stage"), home.git("stash", "list")


def branches(home):
    return home.git("for-each-ref", "--format=%(refname:short)", "refs/heads/tfx").split()


def test_three_workers_build_on_the_tree_as_it_is_and_land_as_one_undoable_change(tfx, home, team):
    home.git("switch", "--quiet", "--create", "feature")
    home.commit({"local.txt": "local\n"})
    home.write(home.repo / "dirty 한글.txt", "dirty\n")
    (home.repo / "calc.py").chmod(0o600)
    before = git_state(home)
    members = {"a": [Shell("cat local.txt dirty* > a")], "b": [Write("calc.py", FIXED)], "c": [Shell("cp a c")]}

    run = team(members, "--check", f"{CHECK} && test -f c", c=["a"])

    assert (run["status"], run["verified"], run["changed"]) == ("done", True, ["a", "c", "calc.py"])
    assert (home.repo / "c").read_text() == "local\ndirty\n"
    assert (home.repo / "calc.py").stat().st_mode & 0o777 == 0o600
    assert "Made b." in run["answer"] and [worker["status"] for worker in run["workers"]] == ["completed"] * 3
    assert (git_state(home), branches(home), run["branch"]) == (before, [], None)
    assert len(home.git("worktree", "list").splitlines()) == 1
    tfx("undo")
    assert home.git("status", "--porcelain", "-z") == "?? dirty 한글.txt\0"


def test_a_conflict_is_kept_and_finished_later(tfx, home, team):
    run = team({"a": [Write("calc.py", "A\n")], "b": [Write("calc.py", "B\n"), Write("b", "b\n")]})
    assert (run["status"], branches(home)) == ("conflict", [run["branch"]])
    assert (home.repo / "calc.py").read_text() == "A\n"
    assert tfx("gc", "--older-than", "0")["removed"] == []
    conflicted = Path(run["branches"][0]["worktree"], "calc.py")

    assert str(conflicted.parent) in tfx("merge", run["id"])["error"]["fix"]
    assert "<<<<<<<" in conflicted.read_text()
    assert "markers are left" in tfx("merge", run["id"])["error"]["message"]
    conflicted.write_text("A and B\n")
    merged = tfx("merge")

    assert (merged["status"], merged["changed"], branches(home)) == ("done", ["b", "calc.py"], [])
    assert (home.repo / "calc.py").read_text() == "A and B\n"
    tfx("gc", "--older-than", "0")
    assert home.git("for-each-ref", "refs/triflux") == ""


@pytest.mark.extended
def test_a_failed_worker_keeps_its_branch_and_resumes_alone(tfx, home, team):
    members = {"a": [Write("a", "a\n")], "b": [Write("b", "half\n"), Refuse(400)], "c": [Shell("cp b c")]}
    run = team(members, c=["b"])
    assert (run["status"], run.exit_code, run["changed"]) == ("partial", 3, ["a"])
    assert home.git("show", f"{run['branch']}:b") == "half\n"

    resumed = tfx("resume")

    assert (resumed["status"], resumed["changed"], branches(home)) == ("done", ["a", "b", "c"], [])
    assert resumed.jobs("worker").count("1-a") == 1


def test_nothing_lands_until_the_merged_whole_passes(tfx, home, models, team):
    members = {"a": [Write("a", "a\n")], "b": [Write("b", "b\n")]}
    failed = team(members, "--check", CHECK, "--retry", "0")
    assert (failed["status"], failed["verified"], home.git("status", "--porcelain")) == ("failed", False, "")
    assert tfx("merge")["status"] == "failed" and home.git("status", "--porcelain") == ""

    models.codex.answers(Write("calc.py", FIXED), "Mended.", when="has been merged here")
    assert team(members, "--check", CHECK)["changed"] == ["a", "b", "calc.py"]


def test_the_users_edits_during_the_run_are_neither_lost_nor_undone(tfx, home, team):
    def edit_meanwhile(_):
        home.write(home.repo / "calc.py", "# mine\n\n" + BROKEN)
        return Write("calc.py", FIXED)

    assert team({"a": [edit_meanwhile]}, "--check", CHECK)["verified"]
    assert (home.repo / "calc.py").read_text() == "# mine\n\n" + FIXED
    tfx("undo")
    assert (home.repo / "calc.py").read_text() == "# mine\n\n" + BROKEN


def test_an_ignored_file_of_the_users_is_never_overwritten(home, team):
    home.commit({".gitignore": "secret\n"})
    home.write(home.repo / "secret", "mine")
    run = team({"a": [Shell(": > .gitignore; echo theirs > secret")]})
    assert (run["changed"], (home.repo / "secret").read_text()) == ([".gitignore"], "mine")
    kept = Path(next(notice for notice in run["notices"] if "git ignores secret" in notice).split()[-1])
    assert (kept / "secret").read_text() == "theirs\n"


def test_worktrees_get_ignored_files_a_setup_an_index_and_submodules(tfx, home, team):
    library = home.write(home.root / "library/lib.txt", "lib\n").parent
    for args in (("init", "--quiet"), ("add", "."), ("commit", "-qm", "lib")):
        home.git(*args, cwd=library)
    home.git("-c", "protocol.file.allow=always", "submodule", "add", library, "lib")
    config = '[worktree]\ncopy = [".env*"]\nsetup = "echo $TFX_WORKER_INDEX > port"'
    home.commit({".gitignore": ".env\nport\n", ".env": "secret\n", ".triflux/config.toml": config})
    members = {name: [Shell(f"cat .env port lib/lib.txt > {name}")] for name in "ab"}
    assert "tfx approve" in team(members)["error"]["fix"]
    tfx("approve")

    assert team(members, "--check", "test -f .env")["changed"] == ["a", "b"]
    assert (home.repo / "b").read_text() == "secret\n2\nlib\n"
    inside = team({"c": [Shell("echo more >> lib/lib.txt")]})
    assert inside["status"] == "failed" and inside.noticed("lib/lib.txt") and inside["branch"]


def test_a_lost_workers_uncommitted_file_survives_the_temp_folder_and_gc(tfx, home, models, team):
    started = team({"a": [Write("a", "precious\n"), Hang()]}, "--async")
    until(lambda: len(models.codex.requests) == 3)
    os.kill(started["pid"], 9)
    lost = tfx("wait")
    shutil.rmtree(home.root / "tmp")
    (home.root / "tmp").mkdir()
    assert tfx("gc", "--older-than", "0")["kept"] == lost["branches"]
    assert tfx("merge")["changed"] == ["a"]


@pytest.mark.extended
def test_an_overload_halves_the_concurrency_and_successes_win_it_back(team):
    run = team({"a": [Refuse(500), Refuse(500)], "b": [], "c": [], "d": []})
    assert run["status"] == "done" and run["concurrency"] < 4


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ("I would start with the tests.", "no JSON"),
        (split_into("a", "b", a=["b"], b=["a"]), "cycle"),
        (split_into(*"abc"), "most is 2"),
    ],
)
@pytest.mark.extended
def test_a_plan_that_cannot_run_gets_one_repair_and_starts_no_worker(tfx, home, models, answer, cause):
    models.codex.answers(answer)
    run = tfx("auto", "build it", "--parallel", "2")
    assert run.jobs("role") == ["planner"] * 2 and cause in run["error"]["message"]
    assert cause in models.codex.requests[-1].prompt and branches(home) == []
    assert models.codex.requests[0].body["text"]["format"]["schema"]["additionalProperties"] is False


@given(
    st.dictionaries(st.text(min_size=1, max_size=4), st.lists(st.integers(0, 5), max_size=2), min_size=1, max_size=6)
)
def test_any_plan_is_refused_or_ordered_with_safe_names(graph):
    ids = list(graph)
    entries = [
        {"id": key, "prompt": "x", "depends_on": [ids[n % len(ids)] for n in needs]} for key, needs in graph.items()
    ]
    try:
        subtasks = subtasks_of({"subtasks": entries}, 6)
    except ValueError as fault:
        assert "cycle" in str(fault)
        return
    names = [task.id for task in subtasks]
    assert len(set(names)) == len(graph) and all(name.replace("-", "").isalnum() and name.isascii() for name in names)
    assert all(set(task.depends_on) <= set(names[:place]) for place, task in enumerate(subtasks))


def test_what_a_worker_committed_itself_is_kept_and_named_when_nothing_lands(home, team):
    run = team(
        {"a": [Shell("git commit --allow-empty -m mine")]}, "--access", "full", "--check", "false", "--retry", "0"
    )

    branch = f"tfx/{run['id']}/1-a"
    assert (run["status"], branch in [kept["name"] for kept in run["branches"]]) == ("failed", True)
    assert home.git("log", "-1", "--format=%s", branch) == "mine\n"
