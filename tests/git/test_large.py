"""The shortcuts that a large tree gets, tried on small ones: git as the finder of changes, and packs."""

import os
import random
import shutil
import threading
import time

import pytest

from tfx_plugin import snapshots
from tfx_plugin.snapshots import large, tree
from tfx_plugin.state.errors import TfxError

ODD = os.fsdecode(b"odd \xff\n")
FILES = {
    ".gitignore": "*.log\n", "a/one": "1", "a/two": "2", "a/empty": "", "a/deep/three": "3", "b/four": "4",
    "b/old.log": "ignored", f"{ODD}/{ODD}": "odd", "steady/file": "steady",
}  # fmt: skip


def keeping_its_time(path):
    status = path.stat()
    path.write_bytes(b"x" * status.st_size)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def swap(first, second):
    first.rename(spare := first.with_name("spare"))
    second.rename(first)
    spare.rename(second)


def hidden_from_git(home, root):
    home.git("update-index", "--assume-unchanged", "a/one", cwd=root)
    home.git("update-index", "--skip-worktree", "a/two", cwd=root)
    for name in ("a/one", "a/two"):
        keeping_its_time(root / name)


EDITS = [
    (["a/one"], lambda _, root: keeping_its_time(root / "a/one")),
    ([f"{ODD}/{ODD}"], lambda _, root: keeping_its_time(root / ODD / ODD)),
    (["a/one", "a/two"], hidden_from_git),
    (["a/one", "a/two"], lambda _, root: swap(root / "a/one", root / "a/two")),
    (["a/empty"], lambda _, root: (root / "a/empty").write_text("filled")),
    (["a/two"], lambda _, root: (root / "a/two").chmod(0o600)),
    (["a/deep/new"], lambda _, root: (root / "a/deep/new").write_text("")),
    (["a/deep/three"], lambda _, root: shutil.rmtree(root / "a/deep")),
    (["a/deep/three", "b/deep/three"], lambda _, root: (root / "a/deep").rename(root / "b/deep")),
    ([], lambda _, root: (root / "a/deep/hollow").mkdir()),
    ([".gitignore"], lambda _, root: (root / ".gitignore").write_text("one\ndeep/\n")),
]


@pytest.fixture
def as_large(monkeypatch):
    monkeypatch.setattr(snapshots, "LARGE_INDEX_BYTES", 0)
    monkeypatch.setattr(large, "MIN_FILES", len(FILES) - 1)
    monkeypatch.setattr(tree, "MAX_LOOSE", 1)


@pytest.fixture
def visited(monkeypatch):
    """The folders that a scan has looked into."""
    folders, visit = [], tree.Scan._visit
    monkeypatch.setattr(tree.Scan, "_visit", lambda scan, folder: folders.append(folder) or visit(scan, folder))
    return folders


def test_a_scan_that_passes_over_folders_misses_nothing(home, project_at, monkeypatch, as_large, visited):
    """One test, since files take a second to settle."""
    monkeypatch.setattr(tree, "SETTLING_NS", 1_050_000_000)
    home.commit(FILES)
    (home.repo / "a/link").symlink_to("one")
    for setting in ("core.trustCtime false", "core.checkStat minimal", "core.fileMode false", "core.ignoreStat true"):
        home.git("config", "--global", *setting.split())
    copies = [shutil.copytree(home.repo, home.root / f"copy{n}", symlinks=True) for n in range(len(EDITS) + 2)]
    ruled, damaged, *projects = map(project_at, copies)
    time.sleep(1.1)

    for project, (changed, edit) in zip(projects, EDITS, strict=True):
        project.start()
        original = project.start()
        visited.clear()
        edit(home, project.root)
        assert project.finish() == changed
        assert "steady/" not in visited
        project.undo()
        assert project.picture() | {".git/index": None} == original | {".git/index": None}

    ruled.start()
    home.git("rm", "--cached", "a/one", cwd=ruled.root)
    ruled.write({".git/info/exclude": "one\nlink\n"})
    home.git("add", "--force", "b/old.log", cwd=ruled.root)
    ruled.start()
    assert list(ruled.snapshots.contents(ruled.before.id, ["a/one", "a/link", "a/two", "b/old.log"])) == [
        None, None, b"2", b"ignored"
    ]  # fmt: skip

    damaged.start()
    for index in home.state.glob("snapshots/*/known/index"):
        os.truncate(index, 100)
        index.with_name("config.lock").touch()
    monkeypatch.setattr(large, "MIN_FILES", 1)
    keeping_its_time(damaged.root / "a/one")
    assert damaged.finish() == ["a/one"]
    visited.clear()
    assert damaged.finish() == ["a/one"] and "steady/" not in visited


@pytest.mark.parametrize("helpers_fail", [False, True])
def test_a_scan_on_several_cores_finds_what_one_would(home, project, monkeypatch, visited, helpers_fail):
    home.commit(FILES | {f"wide/{n}/deep/file": str(n) for n in range(20)} | {"wide/7/new.log": "ignored"})
    for number in range(20):
        os.mkfifo(home.repo / f"wide/{number}/pipe")
    alone = project.snapshots.take("alone", whole=True)
    project.snapshots.forget(["alone"])
    folders = set(visited)
    visited.clear()
    for module, name, value in [
        (snapshots, "LARGE_INDEX_BYTES", 0), (tree, "MAX_LOOSE", 1), (large, "_FOLDERS_TO_SHARE", 10),
        (os, "cpu_count", lambda: 3), (threading, "active_count", lambda: 1),
    ]:  # fmt: skip
        monkeypatch.setattr(module, name, value)
    if helpers_fail:
        monkeypatch.setattr(tree.ContentStore, "for_helper", lambda *_: 1 / 0)

    assert snapshots.Snapshots(home.repo).take("together", whole=True) == alone

    assert (set(visited) == folders) == helpers_fail, "this process visits what no helper has"
    contents = snapshots.Snapshots(home.repo).contents(alone.id, [f"wide/{n}/deep/file" for n in range(20)])
    assert list(contents) == [b"%d" % n for n in range(20)]


def test_packed_contents_are_kept_once_and_freed_when_forgotten(home, project, project_at, as_large):
    def stored():
        return b"".join(path.read_bytes() for path in home.state.glob("snapshots/*/contents*/*"))

    chance, reader, versions = random.Random(0), project_at(project.root).snapshots, {}
    files = {f"file{n}": f"<0 {n}>".encode() for n in range(12)}
    for run in range(1, 16):
        files = files | {name: f"<{run} {name}>".encode() for name in chance.sample(sorted(files), 5)}
        project.write(files)
        versions[run] = project.snapshots.take(str(run)).id, files
        if run % 2 == 0:
            del versions[gone := chance.choice(sorted(versions))]
            project.snapshots.forget([str(gone)])

        for snapshot, held in versions.values():
            assert list(reader.contents(snapshot, held)) == list(held.values())
        wanted = {content for _, held in versions.values() for content in held.values()}
        assert all(stored().count(content) == 1 for content in wanted)
        assert not any(content in stored() for content in set(files.values()) - wanted)

    project.snapshots.forget(map(str, versions))
    assert stored() == b""


@pytest.mark.parametrize("damage", [lambda data: data.replace(b"old", b"0ld"), lambda data: data[:-9], lambda _: b""])
def test_a_damaged_pack_changes_nothing(home, project, as_large, project_at, damage):
    project.write({name: f"old {name}" for name in "abc"})
    project.start()
    [pack] = home.state.glob("snapshots/*/contents.packs/*")
    project.write(dict.fromkeys("abc", "new"))
    project.finish()
    pack.write_bytes(damage(pack.read_bytes()))
    project.snapshots = project_at(project.root).snapshots

    with pytest.raises(TfxError, match="damaged"):
        project.undo()
    assert {path.read_text() for path in project.root.glob("?")} == {"new"}
