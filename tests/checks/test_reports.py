"""Reports as the code under test may leave them."""

import contextlib
import json
import os
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfx_plugin.checks import reports, runner_logs
from tfx_plugin.checks.cases import Unreadable

JUNIT = """<testsuites><testsuite name="s">
<testcase classname="a.B" name="good"/>
<testcase classname="a.B" name="bad"><failure message="41">at B</failure></testcase>
<testcase name="later"><skipped/></testcase><testcase name="crash"><error/></testcase></testsuite></testsuites>"""
GO_LOG = "=== RUN   TestA\n--- PASS: TestA (0.00s)\nPASS\nok  \tm\t0.1s\n"
LOG_LINES = [
    *GO_LOG.splitlines(),
    "--- FAIL: TestA (0.00s)",
    "FAIL\tm [build failed]",
    "# m",
    '{"Action":"run","Package":"m","Test":[]}',
    '{"Action":"fail","Package":"m"}',
    "running 1 test",
    "test a ... ok",
    "test src/lib.rs - (line 1) ... FAILED",
    "---- a stdout ----",
    "failures:",
    "test result: ok. 1 passed; 0 failed; 0 ignored;",
    "  Running x",
    "error: could not compile `m`",
]


@pytest.fixture
def tree(tmp_path):
    (tmp_path / "folder/results").mkdir(parents=True)
    (tmp_path / "tree").mkdir()
    return tmp_path / "tree"


def read(tree, log="", command="x", junit=None):
    (tree.parent / "log").write_text(log)
    return reports.read(
        tree.parent / "folder", tree.parent / "log", tree, command=command, junit=junit, started=time.time() - 100
    )


def write_results(tree, *changes):
    lines = [{"file": str(tree / "a.py"), "name": "t", "outcome": "passed", "detail": ""} | each for each in changes]
    (tree.parent / "folder/results/1").write_text("".join(json.dumps(line) + "\n" for line in [*lines, "end"]))


def test_only_fresh_junit_files_in_the_tree_count(tree):
    for path in (tree / "old.xml", tree.parent / "outside.xml"):
        path.write_text(JUNIT)
    os.utime(tree / "old.xml", (0, 0))
    (tree / "link").symlink_to(tree.parent)
    assert [read(tree, junit=pattern) for pattern in ("*.xml", "link/*.xml", "../*.xml")] == [None] * 3

    (tree / "new.xml").write_text(JUNIT)
    report = read(tree, junit="**/*.xml")

    assert report.tests == {"a.B::good": "passed", "a.B::bad": "failed", "s::later": "skipped", "s::crash": "failed"}
    assert report.details["a.B::bad"] == "41\nat B"


@pytest.mark.parametrize("name", ["tree/out.xml", "folder/pytest.xml", "folder/results/1"])
@pytest.mark.parametrize(
    "damage",
    [
        os.mkfifo,
        lambda path: path.symlink_to("log"),
        lambda path: path.touch(),
        lambda path: path.touch() or os.truncate(path, reports.MAX_BYTES + 1),
        lambda path: path.write_text(JUNIT[:-20]),
        lambda path: path.write_text('<!DOCTYPE a [<!ENTITY b "c">]>' + JUNIT),
        lambda path: path.write_text("<html/>"),
        lambda path: path.write_bytes(b"[" * 100_000 + b"\n" + reports.END),
        lambda path: path.write_bytes(b'{"name": 1}\n\xff\n' + reports.END),
    ],
)
def test_a_damaged_report_has_a_problem_and_no_tests(tree, name, damage):
    damage(tree.parent / name)

    report = read(tree, GO_LOG, junit="*.xml")

    assert report.problem and report.tests == {}


def test_details_are_few_and_short(tree):
    write_results(tree, *[{"outcome": "failed", "detail": "first\ud800" + "x" * 5000 + "last"}] * 60)

    report = read(tree)

    assert (len(report.tests), len(report.details)) == (60, 50)
    detail = report.details["a.py::t #2"]
    assert len(detail) == 2000 and detail.startswith("first?") and detail.endswith("last")


def test_ids_are_the_same_where_a_sandbox_shows_the_tree_at_another_path(tree):
    (tree / "tests").mkdir()
    (tree / "tests/a.py").touch()
    write_results(tree, {"file": "/else/where/tests/a.py", "name": "t[/else/where/x]"})

    assert read(tree) == reports.Report({"tests/a.py::t[./x]": "passed"}, files=["tests/a.py"])


@pytest.mark.parametrize(
    ("command", "is_read"),
    [
        ("go test -run 'A|B' || true", True),
        ("go test 2>&1 | tee log", True),
        ("go test | tee log | grep -v x", False),
        ("bash -o pipefail -c 'go test |& tail'", False),
    ],
)
def test_a_filtered_log_is_not_read(tree, command, is_read):
    assert read(tree, GO_LOG, command) == (reports.Report({"m::TestA": "passed"}) if is_read else None)


def test_a_log_that_is_cut_short_or_huge(tree, monkeypatch):
    assert "cut short" in read(tree, GO_LOG.partition("ok")[0]).problem
    monkeypatch.setattr(reports, "MAX_BYTES", 1000)
    assert "larger" in read(tree, GO_LOG * 100).problem
    assert read(tree, "words\n" * 1000) is None


def test_an_unknown_runner_calls_one_file(tree):
    called = set()
    sys.setprofile(lambda frame, *_: called.add(frame.f_code.co_filename))
    try:
        reports.prepare("./check", os.environ, tree)
        report = read(tree, "all is well\n")
    finally:
        sys.setprofile(None)

    assert report is None
    assert {file for file in called if "tfx_plugin" in file} == {reports.__file__}


@given(st.lists(st.sampled_from(LOG_LINES) | st.text("a .:-", max_size=10), max_size=30))
def test_no_log_passes_a_test_without_saying_so(lines):
    for parse in (runner_logs.go_cases, lambda lines: runner_logs.cargo_cases(lines, reports.REPORTERS)):
        with contextlib.suppress(Unreadable):
            passed = [case for case in parse(lines) or [] if case.outcome == "passed"]
            assert len(passed) <= lines.count("--- PASS: TestA (0.00s)") + lines.count("test a ... ok")
