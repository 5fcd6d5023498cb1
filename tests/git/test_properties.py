import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

names = st.sampled_from(["a", "b", "한 글", "*\n", os.fsdecode(b"\xff")])
paths = st.lists(names, min_size=1, max_size=3).map("/".join)
kinds = st.sampled_from([0o644, 0o600, 0o755, "link", "folder", "nothing"])
edits = st.lists(st.tuples(paths, kinds, st.binary(max_size=4)), max_size=10)
rules = st.lists(st.sampled_from(["a", "b/", "/b", "a/*", "!a", "!b", "*", "!*/", "**/a/b"]), max_size=3)


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def apply(root, changes):
    for name, kind, content in changes:
        for above in reversed(Path(name).parents[:-1]):
            if (root / above).is_symlink() or not (root / above).is_dir():
                remove(root / above)
                (root / above).mkdir()
        path = root / name
        remove(path)
        if kind == "link":
            path.symlink_to(f"target{content.hex()}")
        elif kind == "folder":
            path.mkdir()
        elif kind != "nothing":
            path.write_bytes(content)
            path.chmod(kind)


def git(root, *args):
    return os.fsdecode(subprocess.run(["git", *args], cwd=root, check=True, capture_output=True).stdout)


@pytest.mark.slow
@given(edits, edits)
def test_any_edits_are_undone_and_so_is_the_undo(project_at, first, second):
    with tempfile.TemporaryDirectory() as folder:
        project = project_at(Path(folder))
        apply(project.root, first)
        original = project.start()
        apply(project.root, second)
        edited = project.picture()

        assert project.finish() == project.undo()
        assert project.picture() == original

        project.before = project.now
        project.finish()
        project.undo()
        assert project.picture() == edited


@given(edits, rules, edits)
def test_a_snapshot_holds_the_files_that_git_does_not_ignore(project_at, tracked, ignore, untracked):
    with tempfile.TemporaryDirectory() as folder:
        project = project_at(Path(folder))
        git(folder, "init", "--template=")
        project.start()
        apply(project.root, tracked)
        git(folder, "add", "--all")
        apply(project.root, untracked)
        project.write({".gitignore": "\n".join(ignore)})

        listed = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")
        files = {path for path, (_, content) in project.picture().items() if content is not None}
        # Git does not say that a folder is ignored while its index has a file of that name.
        either_way = {path for path in files - set(listed) if path.startswith(tuple(f"{p}/" for p in listed))}
        assert set(project.finish()) - either_way == files.intersection(listed)
