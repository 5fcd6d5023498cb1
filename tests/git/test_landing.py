"""Landing is exact in any repository, and the user's untracked files stay out of git."""

import os
import random
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rig.landing import Team, files_in, is_in_git
from tfx_plugin.git import checkout, commits
from tfx_plugin.state.errors import TfxError
from tfx_plugin.steps.proof.work import CommitWork

LINES = "".join(f"line {number}\n" for number in range(9))


def sh(folder, script):
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)


def land(root, *scripts):
    team = Team(root)
    for script in scripts:
        sh(team.worker().path, script)
    return team.land()


def strip_outputs(home):
    home.git("config", "filter.strip.clean", "sed /^output/d")
    home.commit({".gitattributes": "*.nb filter=strip\n"})


def test_untracked_files_are_seen_and_only_those_that_change_enter_git(home):
    for name, text in {"diary.txt": "my secret\n", "draft": LINES, "old": "old\n"}.items():
        home.write(home.repo / name, text)
    team = Team(home.repo)
    sh(team.worker().path, "wc -l < diary.txt > count; sed -i 's/line 0/first/' draft; rm old")
    sh(team.worker().path, "sed -i 's/line 8/last/' draft; git add --intent-to-add diary.txt")
    sh(home.repo, "sed -i 's/line 4/mine/' draft")

    assert team.land() == []

    assert (home.repo / "draft").read_text().splitlines()[::4] == ["first", "mine", "last"]
    assert (home.repo / "count").read_text().strip() == "1" and not (home.repo / "old").exists()
    assert not is_in_git(home, "my secret") and not is_in_git(home, "diary.txt")


def test_work_that_builds_on_two_edits_to_an_untracked_file_merges_with_both(home):
    draft, _ = (home.write(home.repo / name, LINES) for name in ("draft", "other"))
    team = Team(home.repo)
    sh(team.worker().path, "sed -i 's/line 0/a/' draft other")
    sh(team.worker().path, "sed -i 's/line 8/b/' draft")
    both = commits.merge(home.repo, *(each.commit("Work") for each in team.worktrees), "Merge").commit
    sh(team.worker(both).path, "sed -i 's/line 4/c/' draft")

    assert (team.land(), draft.read_text().splitlines()[::4]) == ([], ["a", "c", "b"])


def test_a_conflict_in_an_untracked_file_can_be_resolved_in_the_worktree(home):
    for name in ("draft", "other"):
        home.write(home.repo / name, "one\n")
    team = Team(home.repo)
    first, second = team.worker(), team.worker()
    sh(first.path, "echo a > draft; echo a > other")
    sh(second.path, "echo b > draft")
    assert team.land() == ["draft"]

    second.begin_merge(commits.merge(home.repo, team.base_ref.tip(), first.tip(), "Merge").commit)
    assert second.unresolved() == ["draft"]
    sh(second.path, "echo both > draft")

    assert team.land() == []
    assert [(home.repo / name).read_text() for name in ("draft", "other")] == ["both\n", "a\n"]


@pytest.mark.parametrize(("mine", "theirs"), [("echo 2 > draft", "rm draft"), ("rm draft", "echo 2 > draft"),
                                              ("echo mine > new", "echo theirs > new"),
                                              ("mkdir new; echo mine > new/a", "echo theirs > new"),
                                              ("ln -s .. new", "mkdir new; echo theirs > new/a")])  # fmt: skip
def test_what_the_user_did_to_an_untracked_file_meanwhile_is_not_overwritten(home, mine, theirs):
    home.write(home.repo / "draft", "1\n")
    team = Team(home.repo)
    sh(team.worker().path, f"{theirs}; echo more >> calc.py")
    sh(home.repo, mine)
    before = files_in(home.repo)

    assert team.land() and files_in(home.repo) == before and not is_in_git(home, "mine")


def test_an_untracked_test_is_the_users_own_to_the_proof(home):
    for name in ("test_a.py", "test_b.py", "test_c.py"):
        home.write(home.repo / name, "assert False\n")
    team = Team(home.repo)
    worktree = team.worker()
    sh(worktree.path, "echo pass > test_a.py; rm test_b.py; touch new")

    for _ in ("before the commit", "after it"):
        work = CommitWork(worktree.path, team.base, worktree.git_options, worktree.provided, worktree.originals)
        assert work.changed == ["new", "test_a.py", "test_b.py"]
        assert work.original("test_a.py").content == work.original("test_b.py").content == b"assert False\n"
        assert commits.differing(home.repo, team.base, worktree.commit("Work")) == work.changed


def test_squashed_work_on_an_untracked_file_still_lands(home):
    draft = home.write(home.repo / "draft", "1\n")
    team = Team(home.repo)
    scratch, kept = team.worker(), team.worker()
    sh(scratch.path, "echo 2 >> draft")
    kept.fast_forward(commits.squash(home.repo, scratch.commit("Work"), team.base, "One commit"))
    team.worktrees.remove(scratch)

    assert (team.land(), draft.read_text()) == ([], "1\n2\n")


def test_what_was_ignored_at_the_start_stays_out_of_commits(home):
    home.commit({".gitignore": "dev.db\nuploads/\n"})
    for name in ("dev.db", "uploads/a"):
        home.write(home.repo / name, "mine")
    worktree = Team(home.repo).worker()
    sh(worktree.path, "echo new > .gitignore; mkdir uploads; touch dev.db uploads/b; git add dev.db")

    assert commits.differing(home.repo, "HEAD", worktree.commit("Work")) == [".gitignore"]


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
def test_work_outside_a_sparse_checkout_lands(home, index):
    home.commit({"in/a": "a\n", "out/b": "b\n", "out/c": "c\n"})
    home.git("sparse-checkout", "set", "--cone", index, "in")
    team = Team(home.repo)
    worker = team.worker()
    sh(worker.path, "echo more >> in/a; mkdir out far; echo new > out/new; echo new > far/new; echo B > out/b")
    assert files_in(team.worker(worker.commit("Work")).path) == (wanted := files_in(worker.path))

    assert (team.land(), files_in(home.repo)) == ([], wanted)
    assert home.git("status", "--porcelain").split() == ["M", "in/a", "M", "out/b", "??", "far/", "??", "out/new"]


def test_only_the_workers_edit_reaches_a_file_that_git_sees_through_a_filter(home):
    strip_outputs(home)
    home.git("config", "core.autocrlf", "input")
    home.git("config", "core.safecrlf", "false")
    (home.repo / "dos.txt").write_bytes(b"a\r\nb\r\nc\n")
    home.commit({"cells.nb": "cell 1\noutput 1\ncell 2\noutput 2\n"})
    home.git("add", "dos.txt")
    home.write(home.repo / "untracked.nb", "cell 1\noutput 1\n")

    script = r"sed -i s/b/B/ dos.txt; sed -i 's/cell 2/two/' cells.nb; printf 'x\r\n' > new.bat"
    assert land(home.repo, f"{script}; sed -i s/cell/one/ untracked.nb") == []

    assert [(home.repo / name).read_bytes() for name in ("dos.txt", "cells.nb", "new.bat", "untracked.nb")] == [
        b"a\r\nB\r\nc\n", b"cell 1\noutput 1\ntwo\noutput 2\n", b"x\r\n", b"one 1\noutput 1\n",
    ]  # fmt: skip
    assert not is_in_git(home, "output 1")


def test_an_edit_that_git_is_told_to_overlook_is_kept_or_stops_the_landing(home):
    home.commit({"settings": LINES})
    home.git("update-index", "--assume-unchanged", "settings")
    sh(home.repo, "sed -i 's/line 1/local/' settings")

    assert land(home.repo, "sed -i 's/line 1/theirs/' settings") == ["settings"]
    assert land(home.repo, "rm settings") == ["settings"]
    assert land(home.repo, "sed -i 's/line 2/theirs/' settings") == []
    assert (home.repo / "settings").read_text().splitlines()[1:3] == ["local", "theirs"]


@pytest.mark.parametrize("kind", ["shallow", "linked", "submodule", "unborn", "tfx"])
def test_work_lands_in_any_kind_of_checkout(home, kind):
    home.commit({"second": "commit\n"})
    root = home.root / "other"
    if kind == "shallow":
        home.git("clone", "--quiet", "--depth=1", home.repo.as_uri(), root)
    elif kind == "linked":
        home.git("worktree", "add", "--quiet", root)
    elif kind == "tfx":
        home.git("worktree", "add", "--quiet", "-b", "tfx", root)
    else:
        home.git("init", "--quiet", root)
    if kind == "submodule":
        home.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", home.repo, "inner", cwd=root)
        root /= "inner"
    home.write(root / "draft", "1\n")

    assert land(root, "echo 2 >> draft; echo x > calc.py", "touch new") == []

    assert [(root / name).read_text() for name in ("draft", "calc.py", "new")] == ["1\n2\n", "x\n", ""]


def test_a_worker_sees_the_users_edits_in_a_submodule_and_its_own_there_are_not_dropped(home):
    home.commit({"edited": "1\n", "deleted": "1\n"})
    home.git("init", "--quiet", root := home.root / "outer")
    home.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", home.repo, "inner", cwd=root)
    sh(root / "inner", "echo 2 > edited; rm deleted; echo 3 > new")

    assert land(root, "cat inner/* > seen") == [] and (root / "seen").read_text() == "2\n3\n"

    worktree = Team(root).worker()
    sh(worktree.path / "inner", "echo 1 > edited; touch other")
    worktree.commit("Work")
    assert worktree.uncommitted() == ["inner/edited", "inner/other"]


@pytest.mark.parametrize("fault", ["fails", "writes something else", "touches another file"])
def test_a_landing_that_goes_wrong_is_taken_back_and_its_work_is_kept(home, monkeypatch, fault):
    home.commit({"calc.py": "", "test_calc.py": ""})
    team, move = Team(home.repo), checkout._move
    sh((worktree := team.worker()).path, "echo x > calc.py; mkdir d; echo x > d/new")
    before = files_in(home.repo)

    def faulty(source, target):
        if target.name == "new" and fault == "fails":
            raise OSError("no room")
        move(source, target)
        if target.name == "new":
            target.write_text("y") if fault == "writes something else" else os.utime(home.repo / "test_calc.py", (1, 1))

    monkeypatch.setattr(checkout, "_move", faulty)
    if fault == "fails":
        with pytest.raises(TfxError, match="no room"):
            team.land()
    else:
        assert team.land() in (["d/new"], ["test_calc.py"])

    assert files_in(home.repo) == before and not team.base_ref.has(worktree.tip())


def put(rng, top, name):
    path = top / name
    for part in (*reversed(path.relative_to(top).parents[:-1]), name):
        if (top / part).is_symlink() or (top / part).is_file():
            (top / part).unlink()
    shutil.rmtree(path, ignore_errors=True)
    kind = rng.choice(["file", "file", "program", "link", "gone"])
    if kind != "gone":
        path.parent.mkdir(parents=True, exist_ok=True)
    if kind == "link":
        path.symlink_to(rng.choice(["cells.nb", ".", "nowhere"]))
    elif kind != "gone":
        path.write_bytes(b"text %d\n" % rng.getrandbits(60))
        path.chmod(0o755 if kind == "program" else 0o644)


@pytest.mark.parametrize("seed", range(8))
def test_a_random_tree_ends_as_the_worker_left_it(home, seed):
    rng, names = random.Random(seed), ["a", "a/b", "d", "d/e", "d/f/g", "sp ace", "새\nfile", "x.nb", "-rf"]
    strip_outputs(home)
    home.git("config", "core.autocrlf", "input")
    for step in range(14):
        put(rng, home.repo, rng.choice(names))
        if step == 8:
            home.commit({"cells.nb": "cell\noutput\n", "dos": "a\r\nb\r\n", ".gitignore": "*.db\n"})
            home.git("add", "--all")
    home.write(home.repo / "dev.db", "ignored secret")
    home.write(home.repo / "notes", "untracked secret")
    before, index, team = files_in(home.repo), home.git("ls-files", "--stage"), Team(home.repo)
    worktree = team.worker().path
    seen = files_in(worktree)
    assert seen.keys() == before.keys() - {"dev.db"}
    for name in rng.choices(names, k=5):
        put(rng, worktree, name)
    sh(worktree, "sed -i s/cell/CELL/ cells.nb; sed -i s/b/B/ dos")
    hidden = {"cells.nb": (0o644, b"CELL\noutput\n"), "dos": (0o644, b"a\r\nB\r\n"), "dev.db": before["dev.db"]}
    wanted = files_in(worktree) | hidden

    assert team.land() == []

    assert (files_in(home.repo), home.git("ls-files", "--stage")) == (wanted, index)
    assert not is_in_git(home, " secret") and home.git("for-each-ref", "--format=%(refname)") == "refs/heads/main\n"


@pytest.mark.slow
@settings(max_examples=40)
@given(st.lists(st.tuples(st.booleans(), st.sampled_from(["keep", "edit", "add"])), min_size=1, max_size=8))
def test_edits_are_carried_over_around_hidden_lines(tmp_path_factory, rows):
    base = edited = mine = wanted = b""
    for number, (has_output, action) in enumerate(rows):
        line, output = b"line %d\n" % number, b"output %d\n" % number * has_output
        new = {"keep": line, "edit": b"new " + line, "add": b"before " + line + line}[action]
        base, edited, mine, wanted = base + line, edited + new, mine + line + output, wanted + new + output

    fitted = checkout._carry_over(base, edited, mine.replace(b"\n", b"\r\n"), tmp_path_factory.mktemp("diff"))

    wanted = wanted.replace(b"\n", b"\r\n")
    if b"before" in edited and b"new" in edited:
        # Where two lines become three, nothing says after which of them a hidden one belongs.
        assert fitted is None or sorted(fitted.splitlines(True)) == sorted(wanted.splitlines(True))
    else:
        assert fitted == wanted
