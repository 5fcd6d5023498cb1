import json
import os
import shutil
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rig.home import PROJECT
from tfx_plugin.git.command import find_root
from tfx_plugin.snapshots import tree
from tfx_plugin.state.errors import Misuse, TfxError


def assert_round_trip(project, edits, unnoticed=()):
    original = project.start()
    project.write(dict.fromkeys([*edits, *unnoticed], "worker"))
    assert project.finish() == sorted(edits)
    project.undo()
    for name in unnoticed:
        (project.root / name).unlink()
    assert project.picture() == original


def test_ignored_files_and_caches_count_only_when_tracked(home, project):
    home.commit({"node_modules/vendored.js": "1", "build/tracked": "1"})
    project.write({".gitignore": "build/\n*.log\n", "new/__pycache__/old.pyc": "", "new/a.py": ""})
    assert_round_trip(
        project,
        ["node_modules/vendored.js", "build/tracked", "new/a.py"],
        ["node_modules/other.js", "build/out", "new/__pycache__/a.pyc", "new/a.log", ".DS_Store"],
    )


def test_submodules_and_nested_repositories_follow_their_own_rules(home, project):
    home.commit({"a": "1", ".gitignore": "*.log\n"})
    home.git("clone", "--quiet", ".", home.root / "library")
    home.git("-c", "protocol.file.allow=always", "submodule", "add", home.root / "library", "sub")
    home.git("init", "--quiet", "deep/nested")
    project.write({"deep/nested/.gitignore": "*.tmp\n", "deep/x.log": "", "broken/.git": "gitdir: nowhere\n"})
    assert_round_trip(
        project,
        ["sub/a", "sub/new", "deep/nested/new", "broken/new"],
        ["sub/x.log", "deep/nested/x.tmp"],
    )


def test_a_sparse_linked_worktree(home, project_at):
    home.commit({"in/a": "1", "out/b": "1"})
    linked = home.root / "linked"
    home.git("worktree", "add", "--quiet", linked)
    home.git("sparse-checkout", "set", "--sparse-index", "in", cwd=linked)
    repository = project_at(home.repo).picture()

    assert find_root(linked / "in") == linked
    assert_round_trip(project_at(linked), ["in/a", "out/new"])
    assert project_at(home.repo).picture() == repository


def test_a_merge_in_progress_a_held_index_and_a_hook_s_variables(home, project, monkeypatch):
    home.commit({"a": "base"})
    home.git("switch", "--quiet", "--create", "side")
    home.commit({"a": "side"})
    home.git("switch", "--quiet", "main")
    home.commit({"a": "main"})
    assert home.run("git", "merge", "side").returncode == 1
    project.write({".git/index.lock": ""})
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"):
        monkeypatch.setenv(name, str(home.root / "elsewhere"))
    assert_round_trip(project, ["a"])


def test_a_plain_folder_keeps_its_ignore_rules_and_leaves_our_state_out(home, project_at):
    project = project_at(home.path / ".local")
    project.write({".gitignore": "*.log\n", "a": "1"})
    project.start()
    project.write({"a": "2", "b": "2", "c.log": "2"})
    assert project.finish() == ["a", "b"]
    assert project.undo() == ["a", "b"]
    assert (project.root / "a").read_text() == "1"


@pytest.mark.parametrize("limit", ["MAX_PLAIN_FILES", "MAX_PLAIN_BYTES"])
def test_only_a_plain_folder_is_refused_for_its_size(home, project, monkeypatch, limit):
    monkeypatch.setattr(tree, limit, 2)
    project.write({"a": "1", "b": "1", "c": "1"})
    project.start()
    shutil.rmtree(project.root / ".git")
    with pytest.raises(Misuse, match="too large"):
        project.start()


def test_the_home_folder_is_not_copied(home, project_at):
    with pytest.raises(Misuse, match="home folder"):
        project_at(home.path).start()
    assert not home.state.exists()


def test_the_root_is_the_nearest_working_tree_below_the_home_folder(home):
    (home.repo / "a/.git").mkdir(parents=True)
    (home.root / "alias").symlink_to(home.repo / "a")
    assert find_root(home.root / "alias") == home.repo
    home.git("init", "--quiet", home.path)
    assert find_root(home.path / ".codex") == home.path / ".codex"


@pytest.mark.parametrize("settling", [tree.SETTLING_NS, 0], ids=["young", "indexed"])
def test_an_edit_that_keeps_size_and_time_is_seen(project, monkeypatch, settling):
    monkeypatch.setattr(tree, "SETTLING_NS", settling)
    project.write({"a": "1", "b": "1"})
    os.utime(project.root / "a", (1e9, 1e9))
    time.sleep(0.02)  # A tick of the kernel's clock.
    project.start()
    project.write({"a": "2"})
    os.utime(project.root / "a", (1e9, 1e9))
    assert project.finish() == ["a"]


def test_special_and_huge_files_are_skipped_and_never_added_or_deleted(project, monkeypatch):
    monkeypatch.setattr(tree, "SETTLING_NS", 0)
    monkeypatch.chdir(project.root)
    project.write({"grows": "1", "shrinks": "1", "pipe": "1"})
    os.truncate("shrinks", tree.MAX_FILE_BYTES + 1)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("socket")
    project.before = project.snapshots.take("run/before")
    assert project.snapshots.take("again") == project.before
    os.truncate("shrinks", 1)
    os.truncate("grows", tree.MAX_FILE_BYTES + 1)
    os.unlink("pipe")
    os.mkfifo("pipe")

    assert project.finish() == []
    assert project.before.skipped == ("shrinks", "socket")
    assert project.after.skipped == ("grows", "pipe")


def test_what_cannot_be_read_is_skipped_and_never_deleted(home, project):
    project.write({"file": "1", "folder/inner": "1", "unsearchable/inner": "1", "fine": "1"})
    project.start()
    for name, mode in {"file": 0, "folder": 0, "unsearchable": 0o400}.items():
        (project.root / name).chmod(mode)
    script = (
        "import json, pathlib, sys; from tfx_plugin.snapshots import Snapshots\n"
        "snapshots = Snapshots(pathlib.Path()); after = snapshots.take('after', since=sys.argv[1])\n"
        "print(json.dumps([after.skipped, snapshots.changed(sys.argv[1], after.id)]))"
    )
    # Root reads anything until it gives up that right.
    humble = [] if os.getuid() else ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    done = home.run(*humble, sys.executable, "-c", script, project.before.id, env={"PYTHONPATH": str(PROJECT)})
    for name in ("folder", "unsearchable"):
        (project.root / name).chmod(0o700)

    assert done.stderr == ""
    assert json.loads(done.stdout) == [["file", "folder/", "unsearchable/inner"], []]


def test_takes_at_once_while_files_come_and_go(project):
    project.write({f"steady/{number}": str(number) for number in range(20)})
    project.start()
    with ThreadPoolExecutor(4) as pool:
        takes = [pool.submit(project.snapshots.take, f"run/{number}") for number in range(20)]
        while not all(take.done() for take in takes):
            project.write({f"busy/{number % 3}/{number}": "x" for number in range(20)})
            shutil.rmtree(project.root / "busy")
    for take in takes:
        assert take.result().skipped == ()
        assert all(path.startswith("busy/") for path in project.snapshots.changed(project.before.id, take.result().id))


def test_what_a_killed_process_left_does_no_harm(home, project):
    project.write({"a": "1"})
    project.start()
    [folder] = home.state.glob("snapshots/*")
    for name in ("index.json", "lock", "contents/incoming", "names/half.tmp"):
        (folder / name).write_text('{"cut sho')
    project.snapshots.forget(["other"])
    assert_round_trip(project, ["a"])


def test_a_broken_repository_a_missing_git_and_an_unusable_state_folder_are_explained(home, project):
    project.write({".git/index": "damaged"})
    with pytest.raises(TfxError, match=r"git failed.*index"):
        project.start()
    os.environ["PATH"] = str(home.bin)
    with pytest.raises(TfxError, match="git is not on PATH"):
        project.start()
    shutil.rmtree(home.state)
    home.state.touch()
    with pytest.raises(TfxError, match="could not take a snapshot"):
        project.start()
