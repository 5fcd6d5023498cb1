import io
import os
import shutil

import pytest

from tfx_plugin.snapshots import tree
from tfx_plugin.state.errors import TfxError


def test_the_diff_is_a_patch_that_git_applies_whatever_the_user_s_settings(home, project):
    home.write(".config/git/attributes", "* -diff\n")
    home.git("config", "--global", "diff.noprefix", "true")
    home.git("config", "--global", "color.ui", "always")
    project.write({"한글.py": "old\n", "gone": "x\n", 'odd "\n\\': "1\n", "run.sh": "true\n"})
    original = project.start()
    project.write({"한글.py": "new\n", "added/file": "y\n", 'odd "\n\\': "2\n"})
    (project.root / "gone").unlink()
    (project.root / "run.sh").chmod(0o755)
    (project.root / "link").symlink_to("run.sh")
    project.finish()

    patch = io.BytesIO()
    project.snapshots.write_diff(project.before.id, project.after.id, patch)

    assert "--- a/한글.py\n+++ b/한글.py\n@@ -1 +1 @@\n-old\n+new\n" in patch.getvalue().decode()
    assert home.run("git", "apply", "--reverse", stdin=patch.getvalue()).returncode == 0
    assert project.picture() == original


@pytest.mark.parametrize("stored", [True, False])
def test_no_link_leads_out_of_an_export(home, project, stored):
    project.write({"src/a": "real", ".gitignore": ".env\n", ".env": "key"})
    links = {"inside": "src/a", "absolute": project.root / "src", "out": "../repo/src/a", "here": "."}
    links |= {"indirect": "here/../repo/src/a", "loop": "loop"}
    for name, target in links.items():
        (project.root / name).symlink_to(target)
    original = project.start()
    copy = home.root / "copy"

    if stored:
        project.snapshots.export(project.before.id, copy)
    else:
        project.snapshots.export_present(copy)

    assert set(os.listdir(copy)) == {".gitignore", "src", *links}
    assert (copy / "inside").read_text() == (copy / "absolute/a").read_text() == "real"
    for name in ("inside", "absolute/a", "out", "indirect"):
        (copy / name).write_text("reader")
    assert project.picture() == original


def test_forget_frees_what_only_those_runs_needed(home, project, monkeypatch):
    def kept():
        return {path.read_bytes() for path in home.state.glob("snapshots/*/contents/*")}

    monkeypatch.setattr(tree, "SETTLING_NS", 0)
    project.write({"shared": "shared", "a": "first"})
    first = project.snapshots.take("k3f/before")
    project.write({"a": "second"})
    second = project.snapshots.take("k3/before")

    project.snapshots.forget(["k3"])
    assert kept() & {b"shared", b"first", b"second"} == {b"shared", b"first"}
    with pytest.raises(TfxError, match="gone"):
        project.snapshots.changed(first.id, second.id)
    assert project.snapshots.take("again") == second
    assert b"second" in kept()

    shutil.rmtree(project.root)
    project.snapshots.forget(["k3f/", "again"])
    assert kept() == set()
