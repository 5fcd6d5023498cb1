import os
import shutil

import pytest

from tfx_plugin.state.errors import TfxError

ODD_NAMES = ["a b", "line\nbreak", "한글/파일.txt", os.fsdecode(b"\xff\xfe"), "*", "[a]?", ":(top)x", '-"\\']


def test_undo_restores_every_byte_and_mode_and_never_writes_the_repository(home, project):
    root = project.root
    home.commit({"edited": "one\n", "run.sh": "true\n", "file": "f", "folder/inner": "i", "crlf.txt": "a\n"})
    home.git("config", "core.autocrlf", "true")
    home.git("config", "filter.loud.clean", "touch filter-ran; tr a-z A-Z")
    home.git("config", "core.fsmonitor", "touch monitor-ran")
    project.write({".gitattributes": "* text ident filter=loud\n", "edited": "uncommitted\n"})
    project.write({"crlf.txt": "a\r\n$Id: x $\n", "binary": bytes(range(256)), "private/key": "secret"})
    project.write(dict.fromkeys(ODD_NAMES, "odd"))
    (root / "run.sh").chmod(0o755)
    (root / "private/key").chmod(0o600)
    (root / "private").chmod(0o700)
    (root / "link").symlink_to("edited")
    (root / "empty").mkdir()
    (root / "was-empty").mkdir()
    untouched = project.picture()
    assert project.start() == untouched

    rewritten = ["edited", "crlf.txt", "binary", "new/deep/file", "was-empty/file", *ODD_NAMES]
    project.write(dict.fromkeys(rewritten, "worker"))
    (root / "run.sh").chmod(0o644)
    for name in ("private", "folder", "empty"):
        shutil.rmtree(root / name)
    for name in ("file", "link"):
        (root / name).unlink()
    project.write({"folder": "now a file", "file/inner": "now a folder", "link": "now a file"})
    others = ["run.sh", "private/key", "folder", "folder/inner", "file", "file/inner", "link"]

    assert project.finish() == sorted(rewritten + others)
    assert project.undo() == sorted(rewritten + others)
    assert project.picture() == untouched
    assert project.undo() == []


def test_later_edits_stop_the_undo_only_where_the_run_wrote(project):
    project.write({"a": "1", "b": "1", "c": "1", "other": "1"})
    project.start()
    project.write({"a": "2", "b": "2", "c": "2"})
    project.finish()
    project.write({"b": "mine", "c": "1", "other": "mine"})
    mine = project.picture()

    with pytest.raises(TfxError, match=r"later work: b$"):
        project.undo()
    assert project.picture() == mine

    project.write({"b": "2"})
    assert project.undo() == ["a", "b"]
    assert (project.root / "other").read_text() == "mine"


@pytest.mark.parametrize("later", ["x/gone", "x/gone/mine", "x/gone/mine.log", "x/gone/.git/HEAD", "x"])
@pytest.mark.parametrize("rule", ["", "gone\nx\n"])
def test_undo_overwrites_nothing_that_took_a_deleted_file_s_place(project, later, rule):
    project.write({"x/gone": "1", "a": "1", ".gitignore": "*.log\n"})
    project.start()
    shutil.rmtree(project.root / "x")
    project.write({"a": "2", ".git/info/exclude": rule})
    project.finish()
    project.write({later: "mine"})
    mine = project.picture()

    with pytest.raises(TfxError, match="later work: x"):
        project.undo()
    assert project.picture() == mine


def test_undo_does_not_write_through_a_link_that_replaced_a_folder(home, project):
    project.write({"folder/file": "1", "other/empty/.keep": ""})
    (project.root / "other/empty/.keep").unlink()
    original = project.start()
    shutil.rmtree(project.root / "folder")
    shutil.rmtree(project.root / "other")
    outside = home.write("outside/file", "theirs").parent
    (project.root / "folder").symlink_to(outside)
    project.finish()
    (project.root / "other").symlink_to(outside)

    project.undo()

    (project.root / "other").unlink()
    assert project.picture()["folder/file"] == original["folder/file"]
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"file": "theirs"}


def test_a_worker_that_rewrites_the_ignore_rules_costs_no_file(home, project):
    project.write({".gitignore": ".env\nbuild/\n*.log\n", ".env": "key", "build/out": "o", "logs/a.log": "l"})
    project.write({"notes": "n", "docs/same": "s", "docs/deep/edited": "e"})
    original = project.start()
    project.write({".gitignore": "notes\ndocs/\n", "docs/deep/edited": "worker", "logs/new.py": ""})

    assert project.finish() == [".gitignore", "docs/deep/edited", "logs/new.py"]
    assert project.before.skipped == project.after.skipped == ()
    project.undo()
    assert project.picture() == original


def test_an_ignored_file_that_the_worker_moved_into_view_is_not_deleted(project):
    project.write({".gitignore": "/old/.env\n/old/data\n", "old/.env": "key", "old/data/a": "", "old/b": ""})
    project.start()
    (project.root / "old").rename(project.root / "new")

    assert project.finish() == project.undo() == ["new/b", "old/b"]
    assert project.after.skipped == ("new/.env", "new/data/")
    assert (project.root / "new/.env").read_text() == "key"


def test_a_damaged_snapshot_changes_nothing(home, project):
    project.write({"a": "first", "b": "second"})
    project.start()
    project.write({"a": "2", "b": "2"})
    project.finish()
    [kept] = [path for path in home.state.glob("snapshots/*/contents/*") if path.read_bytes() == b"second"]
    kept.write_bytes(b"sec0nd")

    with pytest.raises(TfxError, match="damaged"):
        project.undo()
    assert (project.root / "a").read_text() == "2"
