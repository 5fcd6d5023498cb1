"""The rules of a proof, in this process: comparing results, and telling the check's files from the code."""

import os
import subprocess
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rig import runners
from rig.replies import Shell
from rig.tfx import rejection
from tfx_plugin.checks.reports import Report
from tfx_plugin.runs.records import Check, CheckResult
from tfx_plugin.steps.proof.inline_tests import swap_tests
from tfx_plugin.steps.proof.verdict import Examiner, Outcome, compare, has_lost_its_report, is_worse, outcome_of
from tfx_plugin.steps.proof.work import Original, Work, split_changes

STATES = st.sampled_from(["passed", "failed", "skipped"])
RESULTS = st.dictionaries(st.sampled_from([f"{file}.py::test_{name}" for file in "ab" for name in "wxyz"]), STATES)
RUST = 'pub fn one() -> i32 { 2 }\n#[cfg(test)]\nmod tests {\n    #[test] fn a() { assert_eq!(::one(), 1, "}}") }\n}\n'
DOCTEST = 'def one():\n    """Één.\n\n    >>> one()\n    1\n    """\n    return 2\n'
seeded = settings(derandomize=True, max_examples=150, deadline=None)


def outcome(tests, code=None, **more):
    code = int("failed" in tests.values()) if code is None else code
    return Outcome(CheckResult("check", code, 0, os.devnull), Report(tests, **more))


class Edited(Work):
    """`old` is the start, and `new` what the worker wrote over it."""

    def __init__(self, folder, old, new):
        super().__init__(folder, "")
        self.old, self.new = old, new
        for name, text in (old | new).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)

    def original(self, name):
        return Original(0o100644, self.old[name].encode()) if name in self.old else None

    def _find_changed(self):
        return sorted(self.new)


def edits_to_the_check(folder, command, old, *changed):
    return set(split_changes(Edited(folder, old, dict.fromkeys(changed, "")), command, ".", ()).users_tests)


@seeded
@given(RESULTS.filter(bool), RESULTS)
def test_every_test_is_accounted_for_once(old, new):
    proof = compare(outcome(old), outcome(new))

    listed = [*proof.fixed, *proof.broken, *proof.still_failing, *proof.no_longer_run, *proof.added]
    assert len(listed) == len(set(listed))
    assert set(proof.fixed) == {test for test in old if (old[test], new.get(test)) == ("failed", "passed")}
    assert {*proof.broken, *proof.still_failing} == {test for test in new if new[test] == "failed"}
    assert all(old.get(test) != "failed" for test in proof.broken)
    if not proof.broken:
        gone = {test for test in old if old[test] != "skipped" and new.get(test, "skipped") == "skipped"}
        assert set(proof.no_longer_run) == gone


@seeded
@given(RESULTS)
def test_the_same_results_are_no_better_and_no_worse(tests):
    proof = compare(outcome(tests), outcome(tests))

    assert not (proof.fixed or proof.broken or proof.no_longer_run or proof.added)
    assert not is_worse(outcome(tests), outcome(tests))


def test_a_changing_parameter_renames_only_a_test_that_passed():
    before = outcome({"t[0x1f]": "passed", "u[1]": "failed"})

    proof = compare(before, outcome({"t[0x2e]": "passed", "u[2]": "passed"}))

    assert (proof.no_longer_run, proof.added, proof.fixed) == (["u[1]"], ["u[2]"], [])


def test_what_did_not_load_is_fixed_once_it_is_known_to_load():
    before = outcome({"m/a": "failed", "m/b": "failed", "m/c": "failed"})

    proof = compare(before, outcome({"m/a::TestA": "passed"}, empty=["m/b"]))

    assert (proof.fixed, proof.no_longer_run, proof.added) == (["m/a", "m/b"], ["m/c"], [])
    assert not has_lost_its_report(outcome({"m/b": "failed"}), outcome({}, empty=["m/b"]))
    assert has_lost_its_report(outcome({"m/b::TestB": "failed"}), outcome({}, empty=["m/b"]))


@pytest.mark.parametrize(
    ("command", "old"),
    [
        ("make", {"Makefile": "all: unit\nunit:\n\t@python ci/prove.py\nserve:\n\tpython app.py\n"}),
        ("make -j2 && true", {"GNUmakefile": "RUN = ci/prove.py\nall:\n\t-python \\\n\t  $(RUN)\n"}),
        ("make ci", {"Makefile": "ci: out/done\nci:\n\ttrue\nout/done:\n# why\n\t$(PYTHON) ci/prove.py\n"}),
        ("make -C ci all", {"ci/Makefile": "all:\n\tpython prove.py\n"}),
        ("npm test", {"package.json": '{"scripts": {"pretest": "npm run a:b", "a:b": "python ci/prove.py"}}'}),
        ("sh go.sh", {"go.sh": "cd ci\nsh inner.sh\nout=$(python app.py)\n", "ci/inner.sh": "", "app.py": ""}),
        ("python -m ci.prove", {}),
        ("jest", {"jest.config.js": "module.exports = { setupFiles: [\n  './a.js',\n  './ci/prove.py',\n] }"}),
    ],
)
def test_what_the_command_runs_is_part_of_the_check(tmp_path, command, old):
    script = "ci/inner.sh" if "go.sh" in command else "ci/prove.py"

    assert edits_to_the_check(tmp_path, command, {script: "", "app.py": ""} | old, script, "app.py") == {script}


def test_helpers_and_data_are_part_of_the_check_if_only_tests_mention_them(tmp_path):
    old = {
        "test_app.py": "import app, helpers, support\nopen('data/cases-1.json'); open('rates.json')",
        "app.py": "import support\nopen('rates.json')",
    }
    changed = ["helpers.py", "support.py", "data/cases-1.json", "rates.json", "unused.json", "app.py"]

    found = edits_to_the_check(tmp_path, "pytest", dict.fromkeys(changed, "") | old, *changed[:-1])

    assert found == {"helpers.py", "data/cases-1.json"}


def test_doctests_behind_make_are_the_users(tmp_path):
    old = {"Makefile": "test:\n\tpython -m doctest README.md lib.py\n", "README.md": ">>> 1\n1\n", "lib.py": DOCTEST}
    work = Edited(tmp_path, old, {"README.md": "", "lib.py": DOCTEST.replace("    1\n", "    2\n") + "x = 1\n"})

    found = split_changes(work, "make test", ".", ()).users_tests

    assert {name: file.content.decode() for name, file in found.items()} == {
        "README.md": old["README.md"],
        "lib.py": DOCTEST + "x = 1\n",
    }


@pytest.mark.parametrize(
    ("name", "old", "edit"),
    [
        ("a.rs", RUST, ("(), 1", "(), 3")),
        ("a.rs", RUST, ("#[test]", "#[test] #[ignore]")),
        ("a.rs", "/// ```\n/// assert_eq!(one(), 1);\n/// ```\npub fn one() -> i32 { 2 }\n", (", 1)", ", 3)")),
        ("a.py", DOCTEST, ("    1\n", "    3\n")),
        ("a.py", DOCTEST, (">>> one()", "")),
        ("a.py", '\ufeff""">>> X\n1\n"""\nX = 2\n', ("1\n", "3\n")),
    ],
)
def test_tests_in_a_source_file_are_swapped_and_the_code_is_kept(name, old, edit):
    new_code, new_tests = old.replace("2", "4"), old.replace(*edit)

    assert swap_tests(name, old.encode(), new_code.encode()) is None
    swapped = swap_tests(name, old.encode(), new_code.replace(*edit).encode())
    assert swapped == (new_code.encode(), new_tests.encode())


def test_a_deleted_rust_test_module_is_put_back():
    code = RUST.partition("#[")[0]

    assert swap_tests("a.rs", RUST.encode(), code.encode())[0].decode().split() == RUST.split()


@pytest.mark.parametrize(
    ("action", "baseline_does_it", "is_disputed"),
    [
        ("touch tests/test_a.py", False, True),
        ("touch tests/test_a.py", True, False),
        ("echo 2 > tests/data.txt", False, True),
        ("touch tests/data.txt tests/output.txt", False, False),
    ],
)
def test_code_that_rewrites_the_tests_as_they_run_is_disputed(tmp_path, action, baseline_does_it, is_disputed):
    folder = tmp_path / "project"
    work = Edited(folder, {"tests/test_a.py": "", "tests/data.txt": "1", "app.py": ""}, {"app.py": "new"})

    def run(name, check):
        (log := tmp_path / name).touch()
        time.sleep(0.02)  # A file's clock may be a tick behind.
        subprocess.run(action if name == "after" or baseline_does_it else ":", shell=True, cwd=folder, check=True)
        return CheckResult(check.command, int(name == "before"), 0, str(log))

    examiner = Examiner(Check("check", str(folder)), run, tmp_path / "copies")
    before = outcome_of(examiner.run_here("before", None).result)

    assert bool(examiner.examine("after", work, before, time.time()).dispute) == is_disputed


def test_new_bytecode_among_installed_packages_is_removed(tmp_path):
    planted, source = ".venv/lib/runner/__pycache__/main.cpython-311.pyc", ".venv/lib/runner/main.py"
    work = Edited(tmp_path, {planted: "", source: ""}, {})

    work.remove_bytecode(time.time() + 60)
    assert (tmp_path / planted).exists()
    work.remove_bytecode(0)
    assert not (tmp_path / planted).exists() and [file.name for file in work.ignored_files] == [source]


@pytest.mark.slow
def test_large_and_awkward_input_is_handled(tmp_path):
    """Each of these would take many minutes if the work grew with the square of its size."""
    old = {f"a.py::test_{number}": "failed" for number in range(100_000)} | {"[" * 200_000: "passed"}
    assert len(compare(outcome(old), outcome({"." * 500_000: "passed"})).no_longer_run) == len(old)

    for junk in ("#[test] ", "#[cfg(test", "#[test] fn a() { " + "/* " * 50_000, "#[test] fn a() { " + 'r#" ' * 50_000):
        text = junk * (200_000 // len(junk) + 1)
        assert swap_tests("a.rs", text.encode(), text.encode()) is None

    rules = "".join(f"t{number}: t{number + 1}\n\tcd d{number} && ./run.sh\n" for number in range(2000))
    data = {f"data/{number}.json": "" for number in range(5000)}
    files = {"Makefile": rules + "t2000:\n\t" + "$(" * 100_000, "a.config.js": "setup" * 100_000, "d1999/run.sh": ""}
    files |= data | {"lib.py": "\n" * 500_000, "test_a.py": " ".join(data)}
    assert edits_to_the_check(tmp_path, "make", files, *data, "lib.py", "d1999/run.sh") == {*data, "d1999/run.sh"}


@pytest.mark.parametrize(
    ("name", "text", "check", "edit"),
    [
        ("src/lib.rs", RUST, "cargo test --lib", "s/one(), 1/one(), 2/"),
        ("lib.py", DOCTEST, "python3 -m doctest lib.py", "s/^    1/    2/"),
    ],
    ids=["cargo", "doctest"],
)
def test_with_the_real_runner_an_edited_inline_test_is_disputed(tfx, home, models, name, text, check, edit):
    if name.endswith(".rs"):
        runners.install(home, "cargo")
    home.commit({name: text, "Cargo.toml": '[package]\nname = "m"\nversion = "0.1.0"\n', ".gitignore": "target/\n"})
    models.codex.answers(Shell(f"sed -i '{edit}' {name}"), "Fixed.")
    models.claude.answers(rejection("No."))

    run = tfx("auto", "fix one", "--check", check, "--retry", "0")

    assert (run["status"], run["verified"]) == ("needs_input", False), run["error"]
    assert f"passes only with the worker's edits to {name}" in run["error"]["message"]
