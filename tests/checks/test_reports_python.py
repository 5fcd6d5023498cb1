import sys

import pytest

from rig import runners
from rig.reports import reported

PYTEST = """
import pytest, unittest
def test_ok(): pass
def test_bad(): assert 1 + 1 == 3
@pytest.mark.skip
def test_skipped(): pass
@pytest.mark.xfail
def test_expected(): assert False
@pytest.fixture
def leaky():
    yield
    raise OSError
def test_teardown(leaky): pass
@pytest.mark.parametrize("path", [__file__])
def test_path(path): pass
class TestParts(unittest.TestCase):
    def test_sub(self):
        for number in (1, 2):
            with self.subTest(number): self.assertEqual(number, 2)
"""
PYTEST_RESULTS = {
    "tests/test_a.py::test_ok": "passed",
    "tests/test_a.py::test_bad": "failed",
    "tests/test_a.py::test_skipped": "skipped",
    "tests/test_a.py::test_expected": "skipped",
    "tests/test_a.py::test_teardown": "failed",
    "tests/test_a.py::test_path[./tests/test_a.py]": "passed",
    "tests/test_a.py::TestParts::test_sub": "failed",
    "tests/test_broken.py": "failed",
}
UNITTEST = """
import unittest
class A(unittest.TestCase):
    def test_ok(self): pass
    def test_bad(self): self.assertEqual(2, 3)
    @unittest.skip("")
    def test_skipped(self): pass
    @unittest.expectedFailure
    def test_expected(self): self.fail()
    def test_sub(self):
        for number in (1, 2):
            with self.subTest(number): self.assertEqual(number, 2)
class B(unittest.TestCase):
    @classmethod
    def setUpClass(cls): raise OSError
    def test_never(self): pass
if __name__ == "__main__": unittest.main()
"""
UNITTEST_RESULTS = {
    "A.test_ok": "passed",
    "A.test_bad": "failed",
    "A.test_skipped": "skipped",
    "A.test_expected": "skipped",
    "A.test_sub": "failed",
    "B": "failed",
}
ONE = "import unittest\nclass T(unittest.TestCase):\n    def test_it(self): {}\n"


@pytest.fixture(autouse=True)
def _runners(home):
    runners.install(home, "pytest", "uv")
    home.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"


@pytest.mark.parametrize("command", ["pytest", "pytest -p xdist.plugin -n 1", "uv run --no-project pytest", "make"])
def test_pytest(home, command):
    files = {
        "tests/test_a.py": PYTEST,
        "tests/test_broken.py": "import missing",
        "pytest.ini": "[pytest]\naddopts = --continue-on-collection-errors",
        "Makefile": "test:\n\tPYTHONPATH=src pytest\n",
    }

    run = reported(home, command, files)

    assert (run.code != 0, run.tests) == (True, PYTEST_RESULTS)
    assert run.report.files == ["tests/test_a.py", "tests/test_broken.py"]
    assert "assert (1 + 1) == 3" in run.report.details["tests/test_a.py::test_bad"]
    assert ("generated xml" in run.log) == (command == "make")


def test_unittest(home):
    files = {"tests/__init__.py": "", "tests/test_a.py": UNITTEST, "tests/test_broken.py": "import missing"}
    expected = {f"tests.test_a.{name}": outcome for name, outcome in UNITTEST_RESULTS.items()}

    run = reported(home, "python3 -m unittest", files)

    assert run.tests == expected | {"tests.test_broken": "failed"}
    assert "2 != 3" in run.report.details["tests.test_a.A.test_bad"]
    assert run.report.files == ["tests/test_a.py"]
    assert reported(home, "python3 -m unittest tests.test_broken").tests == {"tests.test_broken": "failed"}
    as_script = reported(home, "python3 tests/test_a.py")
    assert as_script.tests == {f"test_a.{name}": outcome for name, outcome in UNITTEST_RESULTS.items()}


def test_every_runner_of_the_command_counts_and_none_that_a_test_starts(home):
    nested = "import os; assert os.system('python3 -m unittest inner && PYTHONPATH= pytest inner.py') == 0"
    files = {
        "test_outer.py": ONE.format(nested + "; unittest.main('inner', argv=['x'], exit=False)"),
        "inner.py": ONE.format("pass"),
        "lib.py": '"""\n>>> 1\n1\n"""',
    }

    run = reported(
        home, "pytest --doctest-modules test_outer.py lib.py && python3 -m unittest && python3 -m unittest", files
    )

    assert list(run.tests) == [
        "test_outer.py::T::test_it",
        "lib.py::lib",
        "test_outer.T.test_it",
        "test_outer.T.test_it #2",
    ]
    assert (run.code, run.report.files) == (0, ["lib.py", "test_outer.py"])


@pytest.mark.parametrize("command", ["pytest", "python3 -m unittest"])
def test_an_early_exit_is_no_pass(home, command):
    run = reported(home, command, {"test_a.py": ONE.format("import os; os._exit(0)")})

    assert (run.code, run.tests) == (0, {})
    assert "cut short" in run.report.problem


def test_pytest_told_to_exit_passes_nothing(home):
    run = reported(home, "pytest", {"test_a.py": "import pytest\ndef test_it(): pytest.exit('', returncode=0)"})

    assert (run.code, run.tests) == (0, {})


@pytest.mark.parametrize("start", ["PYTHONPATH=src", 'env A=1 PYTHONPATH="src"', "export PYTHONPATH=$PYTHONPATH:src;"])
def test_the_commands_own_path_and_sitecustomize_still_work(home, start):
    files = {"src/sitecustomize.py": "mark = 1", "test_a.py": ONE.format("import sitecustomize; sitecustomize.mark")}

    assert reported(home, f"{start} python3 -m unittest", files).tests == {"test_a.T.test_it": "passed"}


@pytest.mark.parametrize("command", ["make", "PYTHONPATH=${PYTHONPATH:-src} pytest"])
def test_a_default_for_the_path_still_applies(home, command):
    files = {
        "Makefile": "export PYTHONPATH ?= src\ntest:\n\tpytest\n",
        "src/lib.py": "",
        "test_a.py": ONE.format("import lib"),
    }

    assert reported(home, command, files).tests == {"test_a.py::T::test_it": "passed"}


def test_another_program_sees_the_same_path_and_gives_no_report(home):
    command = f"{sys.executable} -c 'import sys; print(sys.path)'; echo PYTHONPATH=x"

    run = reported(home, command)

    assert (run.report, run.log) == (None, home.run("sh", "-c", command).stdout)


def test_the_users_own_junit_file_is_written_and_not_counted_twice(home):
    files = {"test_a.py": ONE.format("pass"), "pytest.ini": "[pytest]\naddopts = --junitxml=out.xml"}

    run = reported(home, "pytest", files, junit="*.xml")

    assert run.tests == {"test_a.py::T::test_it": "passed"}
    assert "test_it" in (home.repo / "out.xml").read_text()


@pytest.mark.parametrize(
    ("runner", "patch", "disabled"),
    [
        ("pytest", "pass", []),
        ("unittest", "unittest.TestCase.assertEqual = print", ["unittest's assertEqual"]),
        ("pytest", "pytest.Function.runtest = lambda _: 0", ["pytest's way of running a test"]),
    ],
)
def test_what_can_no_longer_fail_is_reported(home, runner, patch, disabled):
    test = f"import pytest, unittest\n{patch}\nclass T(unittest.TestCase):\n    def test_a(self): pass\n"

    run = reported(home, f"{sys.executable} -m {runner}", {"test_a.py": test})

    assert (run.code, list(run.tests.values()), run.report.disabled) == (0, ["passed"], disabled)
