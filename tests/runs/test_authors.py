"""Whose writing is part of a change."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rig.home import until
from rig.replies import Hang, Shell, Write
from rig.tfx import CHECK, FIXED, fix
from tfx_plugin.runs import authors
from tfx_plugin.state import authorship

BASE = "a\nb\nc\nd\n"


def edit(home, vendor, text, began=None):
    path = home.repo / "f"
    before = authorship.content(str(path))
    home.write(path, text)
    authorship.note_edit(str(path), before, text.encode(), [vendor], began=time.time() if began is None else began)


def wrote(home, name="f", base="HEAD", head=None):
    return authors.wrote(home.repo, [name], base, head)[name]


@pytest.mark.parametrize(
    ("now", "counts"),
    [
        ("a\nnew\nb\nc\nd\n", True),
        ("a\nreworded\nb\nc\nd\nmine\n", True),
        ("a\r\nnew\r\nb\r\nc\r\nd\r\n", True),
        (BASE, False),
        (BASE + "mine\n", False),
    ],
)
def test_an_edit_counts_when_touched_up_and_not_when_reverted(home, now, counts):
    home.commit({"f": BASE})
    edit(home, "openai", "a\nnew\nb\nc\nd\n")
    home.write(home.repo / "f", now)
    assert wrote(home) == ({"openai"} if counts else set())


def test_each_commit_has_its_own_authors(home):
    for vendor, text in (("openai", BASE), ("google", "a\nB\nc\nd\n")):
        edit(home, vendor, text)
        home.commit({})
    home.write(home.repo / "f", "a\nmine\nc\nd\n")
    assert wrote(home) == set()
    assert wrote(home, base="HEAD~", head="HEAD") == {"google"}
    assert wrote(home, base=None, head="HEAD~") == {"openai"}


@pytest.mark.parametrize(("began", "expected"), [(None, {"google"}), (0, {"google", "anthropic"})])
def test_a_place_goes_to_its_latest_writer_unless_both_wrote_at_once(home, began, expected):
    home.commit({"f": BASE})
    edit(home, "anthropic", "a\nfirst try\nc\nd\n")
    home.git("restore", "f")
    edit(home, "google", "a\nsecond try\nc\nd\n", began)
    assert wrote(home) == expected


def test_whoever_added_a_line_that_is_still_there_is_an_author(home):
    for seed in range(30):
        rng, path = random.Random(seed), f"/{seed}"
        lines = base = rng.choices([b"}", b"", b"x"], k=8)
        for vendor in rng.choices("abc", k=6):
            at = rng.randrange(len(lines) + 1)
            edited = [*lines[:at], f"{vendor}{rng.random()}".encode(), *lines[at + rng.randrange(3) :]]
            authorship.note_edit(path, b"\n".join(lines), b"\n".join(edited), [vendor], began=time.time())
            lines = edited
        surviving = {chr(line[0]) for line in lines if line not in base}
        assert surviving <= authorship.authors(path, b"\n".join(base), b"\n".join(lines)), seed


def test_concurrent_writers_lose_nothing_and_the_records_are_bounded(home, monkeypatch):
    vendors = [f"v{number}" for number in range(16)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda vendor: authorship.note_edit("/f", None, b"x", [vendor], began=0), vendors))
    assert authorship.authors("/f", None, b"x") == set(vendors)

    monkeypatch.setattr(authorship, "RECORDS_PER_FOLDER", 1)
    for number in range(300):
        authorship.note_review(f"/{number}", "content", ["google"])
    authorship.note_edit("/big", None, "\n".join(map(str, range(50_000))).encode(), ["openai"], began=0)
    sizes = [file.stat().st_size for file in home.state.glob("authorship/*/*")]
    assert len(sizes) <= 256 and max(sizes) < 200_000
    assert authorship.authors("/big", None, b"all reworded") == {"openai"}


def test_a_lost_run_is_its_vendors_writing_and_an_undo_is_nobodys(tfx, home, models):
    models.codex.answers(fix(home), Shell("rm test_calc.py"), Hang())
    started = tfx("auto", "fix it", "--cli", "codex", "--async")
    until(lambda: not (home.repo / "test_calc.py").exists())
    os.kill(started["pid"], 9)
    assert tfx("wait")["status"] == "lost"
    assert wrote(home, "calc.py") == wrote(home, "test_calc.py") == {"openai"}
    home.commit({})
    assert tfx("undo")["changed"] and wrote(home, "calc.py") == set()


def test_a_race_is_its_winners_writing_and_a_merge_is_its_branchs(tfx, home, models):

    def once_claude_has_written(_):
        until(lambda: list(home.state.glob("worktrees/*/notes")))
        return Write("calc.py", FIXED)

    models.claude.answers(Shell("echo mine > notes"), Hang())
    models.codex.answers(once_claude_has_written, "Fixed.")
    race = tfx("auto", "fix it", "--race", "--agents", "codex,claude", "--check", CHECK)
    assert wrote(home, "calc.py") == {"openai"}
    assert tfx("merge", race["id"], "--branch", "claude")["changed"] == ["notes"]
    assert wrote(home, "notes") == {"anthropic"}


def test_a_renamed_file_keeps_its_authors_through_a_later_edit(home):
    home.commit({"other": "x"})
    edit(home, "openai", BASE)
    moved = (home.repo / "f").rename(home.repo / "g")
    assert wrote(home, "g") == {"openai"}
    home.write(moved, BASE + "more\n")
    authorship.note_edit(str(moved), BASE.encode(), moved.read_bytes(), ["google"], began=time.time())
    assert wrote(home, "g") == {"openai", "google"}


def test_the_host_is_presumed_only_for_a_change_with_no_author(home):
    home.commit({"f": BASE, "same": "x", "by-shell": "x"})
    edit(home, "openai", BASE + "more\n")
    home.write(home.repo / "by-shell", "y")
    found = authors.wrote(home.repo, ["f", "same", "by-shell"], "HEAD", None, "anthropic")
    assert found == {"f": {"openai"}, "same": set(), "by-shell": {"anthropic"}}
